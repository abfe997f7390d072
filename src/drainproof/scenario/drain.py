import time

from drainproof.errors import BrokenPromise, Inconclusive, WaitTimeout
from drainproof.history import actions, drains
from drainproof.history.drains import DrainSpan
from drainproof.history.records import Allocation, Fault, JobState, NodeState
from drainproof.model import drainer
from drainproof.model.timers import SOON
from drainproof.nomad.command_line import cli
from drainproof.nomad.visiting.inventory import Inventory
from drainproof.scenario.context import Context, Via
from drainproof.scenario.waits import DEFAULT_TIMEOUT, if_reachable, wait_for
from drainproof.support.durations import Duration

_MARGIN = 1.0  # a wait gives up this much later than the rule would


class Drain:
    """One drain of one node. Its times are seconds since the epoch."""

    def __init__(self, context: Context, node_name: str, node_id: str) -> None:
        self._context = context
        self._node_name = node_name
        self._node_id = node_id
        self._position = sum(span.end is not None for span in self._spans())

    def __repr__(self) -> str:
        return f"<drain of {self._node_name}>"

    def _spans(self) -> list[DrainSpan]:
        return drains.find(
            state for state in self._context.recorder.all(NodeState) if state.id == self._node_id
        )

    def _find(self) -> DrainSpan | None:
        return next(iter(self._spans()[self._position :]), None)

    @property
    def _span(self) -> DrainSpan:
        if span := self._find():
            return span
        raise BrokenPromise(f"{self._node_name} never began to drain", "drain-starts")

    @property
    def running(self) -> bool:
        return (span := self._find()) is not None and span.end is None

    @property
    def started_at(self) -> float:
        return self._span.start.at

    @property
    def deadline_at(self) -> float | None:
        return self._span.spec.deadline_at

    @property
    def completed_at(self) -> float | None:
        return self._span.ended_at if self._span.completed else None

    @property
    def deadline_reached(self) -> bool:
        """Whether its deadline or force ended it."""
        return self._span.deadline_reached

    def cancel(self, *, keep_ineligible: bool = False, via: Via = "api", token: str | None = None) -> None:
        """Ends the drain, and reopens the node unless `keep_ineligible`. The rest is as for `Node.drain`.

        Example: `drain.cancel(keep_ineligible=True, via="cli")`
        """
        self._context.act(actions.CancelDrain(self._node_name, bool(keep_ineligible), str(via)))
        self._context.change_node(
            self._node_id,
            via,
            token,
            lambda api: api.cancel_drain(self._node_id, keep_ineligible=keep_ineligible),
            cli.cancel_arguments(self._node_id, keep_ineligible=keep_ineligible),
        )

    def wait_started(self, timeout: Duration = 10) -> "Drain":
        """Waits until the node has begun to drain, and returns the drain."""
        wanted = f"{self._node_name} to begin draining"
        wait_for(wanted, self._find, timeout, seen=lambda: "no drain", name="drain-starts")
        return self

    def wait_complete(self, timeout: Duration = DEFAULT_TIMEOUT) -> "Drain":
        """Waits until Nomad reports the drain complete, and returns it.

        Raises `WaitTimeout` after `timeout`, or sooner if the drain is cancelled or provably stuck.

        Example: `assert node.drain(deadline=5).wait_complete().deadline_reached`
        """
        self.wait_started()
        wanted = f"the drain of {self._node_name} to complete"

        def completed() -> bool | None:
            span = self._span
            if span.cancelled:
                raise WaitTimeout(f"waited for {wanted}, but it was cancelled", "drain-completes")
            if not span.completed and self._hopeless(span):
                self._context.catch_up()  # the events may only be late
                if self.running and (broken := self._hopeless(self._span)):
                    raise WaitTimeout(
                        f"gave up waiting for {wanted}, and last saw {self._describe()}", broken
                    )
            return span.completed or None

        try:
            wait_for(wanted, completed, timeout, seen=self._describe, name="drain-completes")
        except WaitTimeout as error:
            if error.since and (strangers := self._strangers()):
                held = f"the drain of {self._node_name} is held by work that is not ours: {strangers}"
                raise Inconclusive(held) from error
            error.awaited_drain = self._node_name
            error.nothing_left = not self._span.cancelled and all(a.ended for a in self._awaited())
            raise
        return self

    def _strangers(self) -> str:
        """Other people's allocations, if they are all that the drain is waiting for."""
        if not self._context.header.foreign_work or self._awaited():
            return ""
        found = Inventory(self._context.api.http).work_on(self._node_id)
        held = (work.allocation for work in found if drainer.waits_for(work.job, work.allocation))
        return ", ".join(f"{a.name} ({a.id[:8]}) in the namespace {a.namespace}" for a in held)

    def _allocations(self) -> list[Allocation]:
        return [a for a in self._context.recorder.latest(Allocation).values() if a.node_id == self._node_id]

    def _awaited(self) -> list[Allocation]:
        jobs = self._context.recorder.latest(JobState)
        return [a for a in self._allocations() if drainer.waits_for(jobs.get(a.job_key), a)]

    def _hopeless(self, span: DrainSpan) -> str | None:
        """The promise that is broken for good, if any. After a fault of the servers only time can tell."""
        header = self._context.header
        if any(fault.agent in header.servers for fault in self._context.recorder.all(Fault)):
            return None

        def passed(since: float, seconds: float) -> bool:
            return time.time() > since + (seconds + _MARGIN) * header.time_scale

        allowed = drainer.overdue_after(force=span.spec.force) + drainer.queue()
        if passed(drains.due_at(span.updates[-1]) + header.clock_skew, allowed):
            return "deadline-honoured"
        empty_at = max([span.start.at, *(a.at for a in self._allocations() if a.ended)])
        if not (self._awaited() or header.foreign_work) and passed(empty_at, SOON):
            return "drain-finishes"
        return None

    def _describe(self) -> str:
        if not (remaining := self._awaited()):
            return "it draining with nothing left to wait for"
        api = self._context.api.impatient()
        lines = [f"it waiting for {len(remaining)} allocation(s):"]
        for allocation in remaining[:10]:
            lines.append(
                f"  {allocation!r}, {'marked' if allocation.marked else 'not yet marked'} for migration"
            )
        for job_id, namespace in {(allocation.job_id, allocation.namespace) for allocation in remaining}:
            reasons = if_reachable(lambda: api.placement_failures(job_id, namespace))  # noqa: B023
            lines += [f"  Nomad cannot place {job_id}: {reason}" for reason in reasons]
        return "\n".join(lines)
