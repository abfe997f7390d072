"""Fires a twist at its moment, beside a scenario that knows nothing of it.

The twist has a thread of its own, so the scenario goes on watching. But the two never act at once: the twist
starts only while the scenario waits, and the scenario's next step waits for the twist.
"""

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from drainproof.backends.base import Capability
from drainproof.errors import (
    BadInput,
    BrokenPromise,
    DrainproofError,
    Inconclusive,
    NomadError,
    Unsupported,
    WaitTimeout,
)
from drainproof.history import drains, outages
from drainproof.history.records import Allocation, Fault, JobState, NodeState, Twisted
from drainproof.model.timers import WATCH_RETRY
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.context import BY_TWIST, Context
from drainproof.scenario.interference import Interference
from drainproof.twisting import agents, moments
from drainproof.twisting.twist import Timed

_AFTERMATH = 3.0  # for Nomad to go wrong in, if the scenario ends sooner
_NOTABLE = 0.5  # a step that is held up for less meets the cluster as on a busy machine


def is_the_twists_doing(error: BaseException | None, *, held_up: bool, overtaken: bool) -> bool:
    """For a twist that has fired. A step was `overtaken` if Nomad went on while it was held up."""
    if isinstance(error, Inconclusive) and isinstance(error.__cause__, AssertionError):
        never_came = isinstance(error.__cause__, WaitTimeout)  # such a premise may be Nomad's fault
        return held_up or not never_came
    if isinstance(error, NomadError):
        return held_up and not error.unreachable
    return overtaken and isinstance(error, AssertionError)


class Director(Interference):
    def __init__(self, timed: Timed, context: Context, cluster: Cluster) -> None:
        self._twist, self._context, self._cluster = timed.twist, context, cluster
        self._moments = timed.twist.moments[timed.twist.moments.index(timed.moment) :]
        self._steps = timed.twist.play(cluster)
        self._thread: threading.Thread | None = None
        self._fired_at = self._ended_at = float("inf")
        self._error: BaseException | None = None
        self._unfired = "no drain came to any of its moments"
        self._held_up = ""
        self._overtaken = False  # what the step was meant for was seen to pass meanwhile

    def set_up(self) -> None:
        self._as_twist(partial(next, self._steps))
        self._raise_its_error()

    def before_drain(self, node_id: str) -> None:
        if "before" in self._moments and not self._thread:
            self._fire("before", node_id)
        self.before_step()

    def while_waiting(self) -> None:
        self._raise_its_error()
        self._fire_at_any(self._moments)

    def before_step(self) -> None:
        if self._thread and self.running:
            since, changing = time.time(), self._changing()
            seen = self._states(changing)
            self._thread.join()
            if (held := time.time() - since) > _NOTABLE and changing:
                self._held_up = f"it held up the scenario's next step for {held:.1f} s, while Nomad went on"
                self._overtaken = self._states(changing) != seen or self._deadline_passed(since)
        self._raise_its_error()

    @property
    def running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def time_lost(self, since: float) -> float:
        if not self._thread:
            return 0
        faults = (f for f in self._context.recorder.all(Fault) if self._fired_at <= f.at <= self._ended_at)
        back_off = WATCH_RETRY if any(fault.name == "start" for fault in faults) else 0
        over = time.time() if self.running else self._ended_at + back_off
        return max(0, over - max(since, self._fired_at))

    def conclude(self, error: BaseException | None) -> BaseException | None:
        """What ended the scenario, given what became of the twist. It fires now if it still can."""
        if self.running:
            self._held_up = self._held_up or "it was still under way when the scenario looked"
        if error is None and not self._error:
            self._fire_at_any(self._twist.moments[::-1])
        if self._thread:
            self._thread.join()
            time.sleep(max(0, self._ended_at + _AFTERMATH - time.time()) if error is None else 0)
        excused = is_the_twists_doing(error, held_up=bool(self._held_up), overtaken=self._overtaken)
        if self._thread and excused:
            why = self._held_up or "it has changed what the scenario counts on"
            return self._cannot_apply(f"{why}. So this proves nothing: {error}")
        return error or self._error or (None if self._thread else self._cannot_apply(self._unfired))

    def _fire_at_any(self, wanted: Sequence[str]) -> None:
        nodes, recorder = {node.id for node in self._cluster.nodes}, self._context.recorder
        drained = (state.id for state in recorder.all(NodeState) if state.id in nodes and state.last_drain)
        for node_id in dict.fromkeys(drained):
            come = set() if self._thread else moments.reached(recorder, node_id)
            if moment := next((moment for moment in wanted if moment in come), None):
                self._fire(moment, node_id)

    def _fire(self, moment: str, node_id: str) -> None:
        if obstacle := self._obstacle(moment):
            self._unfired = obstacle
            return
        node = next(node for node in self._cluster.nodes if node.id == node_id)
        self._fired_at = time.time()
        self._context.recorder.add(
            Twisted(at=self._fired_at, name=self._twist.name, moment=moment, node_id=node_id)
        )

        def finish() -> None:
            if any(fault.name == "start" for fault in self._context.recorder.all(Fault)):
                agents.wait_whole(self._cluster)  # the scenario need not have waited for what it started
            with suppress(StopIteration):
                self._steps.send(node)
                raise BadInput(f"the twist {self._twist.name} may have only one `yield`")
            self._context.catch_up()

        def run() -> None:
            self._as_twist(finish)
            self._ended_at = time.time()

        self._thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
        self._thread.start()

    def _obstacle(self, moment: str) -> str:
        if outages.under_way(self._context.recorder.all(Fault)):
            return "a fault of the scenario's own was under way at its moment"
        if Capability.FAULTS in self._twist.needs.needs:
            if any(command.running for command in self._context.commands):
                return "a `nomad` command of the scenario's was running at its moment"
            if self._context.callers and moment != "before":
                return "the scenario sends requests, and discovery stands still while an agent is away"
        return ""

    def _as_twist(self, steps: Callable[[], object]) -> None:
        token = BY_TWIST.set(True)
        try:
            steps()
        except Unsupported as reason:
            self._error = self._cannot_apply(str(reason))
        except (BadInput, BrokenPromise) as error:
            self._error = error
        except Exception as error:
            said = error if isinstance(error, DrainproofError | AssertionError) else repr(error)
            self._error = Inconclusive(f"the twist {self._twist.name} failed: {said}")
        finally:
            BY_TWIST.reset(token)

    def _raise_its_error(self) -> None:
        if self._error:
            raise self._error

    def _cannot_apply(self, reason: str) -> Unsupported:
        return Unsupported(f"the twist {self._twist.name} does not apply: {reason}")

    def _changing(self) -> set[str]:
        """What may change by itself. A change to any other node or allocation is the twist's doing."""
        recorder, jobs = self._context.recorder, self._context.recorder.latest(JobState)
        draining = {node.id for node in self._cluster.nodes if node.draining}

        def at_rest(a: Allocation) -> bool:
            kind = jobs[a.job_key].type
            settled = kind == "system" or (kind == "service" and a.healthy is not None)
            return a.ended or (settled and a.live and a.status == "running" and not draining)

        work = (a for a in recorder.latest(Allocation).values() if a.job_key in self._context.jobs)
        return draining | {a.id for a in work if not at_rest(a)}

    def _states(self, ids: set[str]) -> list[object]:
        """What a scenario may have looked at, to choose the time of its next step."""
        recorder = self._context.recorder
        work = (a for a in recorder.latest(Allocation).values() if a.id in ids)
        return [
            *((a.desired, a.status, a.marked, a.healthy, [t.state for t in a.tasks.values()]) for a in work),
            *(node.drain for node in recorder.latest(NodeState).values() if node.id in ids),
        ]

    def _deadline_passed(self, since: float) -> bool:
        nodes = self._context.recorder.latest(NodeState).values()
        return any(since < drains.due_at(node) < time.time() for node in nodes)
