"""Plays a schedule on a cluster, and keeps its time. It asserts nothing: the rules judge."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from drainproof.errors import JobRefused, NomadError
from drainproof.explore.events import Tally, tally_of
from drainproof.explore.schedule import Schedule, opening
from drainproof.explore.step import LONGEST_SETTLING, SERVERS, Step, Table
from drainproof.explore.workloads import KILL_TIMEOUT
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import demands
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.node import Node

# Longer than any rule allows for what Nomad does at once, so that lateness has shown by the end.
_PATIENCE = SOON + drainer.queue(1) + 0.5
_AT_REST = BATCH + 0.3  # a decision that the drainer has made shows by then
_TICK = 0.25  # any event of Nomad's ends it early
_PLUGIN_TICK = 0.02  # a CSI call is no event


@dataclass
class Trace:
    """What became of a schedule. Steps are given by their positions."""

    lines: list[str] = field(default_factory=list)  # the body of a scenario that does the same
    taken_at: dict[int, float] = field(default_factory=dict)  # the others were refused, or had nothing to do
    in_vain: set[int] = field(default_factory=set)  # their event never came
    job_ids: dict[int, str] = field(default_factory=dict)  # of the jobs that they ran


class Player:
    def __init__(
        self,
        cluster: Cluster,
        schedule: Schedule,
        abort: threading.Event,
        time_scale: float = 1.0,
        announce: Callable[[Step], None] = lambda _: None,
    ) -> None:
        self._announce, self._news = announce, cluster._context.recorder.changed
        self._cluster, self._steps = cluster, schedule.steps
        self._abort = abort
        self._time_scale = time_scale
        self._table = Table(cluster, schedule.plugin or "system", time_scale)
        self._held = self._table.held
        self._state: object = None
        self._changed_at = time.time()
        self._owed_at = 0.0

    def play(self, trace: Trace) -> None:
        """Fills the `trace` as it goes, so that it has what was done even if this raises."""
        try:
            self._take_steps(trace)
            self._pass_time(lambda: not self._held)
            give_up = time.time() + LONGEST_SETTLING * self._time_scale
            self._pass_time(lambda: self._is_settled() or time.time() > give_up)
            self._table.script.end()
        finally:
            trace.lines = self._table.script.lines

    def _take_steps(self, trace: Trace) -> None:
        table, jobs = self._table, opening(self._steps)
        # Starting a job on one node closes the others for a moment, which can silence a CSI controller.
        for position, step in sorted(enumerate(jobs), key=lambda pair: bool(pair[1].volume)):
            self._take(position, step, trace)
        for step in jobs:
            if step.job in table.jobs and step.count and (step.volume or not step.seconds):
                table.do(table.jobs[step.job][0].wait_healthy)
        # Each event serves one step, and those of the opening serve none.
        used = Counter({(s.when, s.of): tally.so_far() for s in self._steps if (tally := tally_of(s, table))})
        moment = time.time()
        for position, step in list(enumerate(self._steps))[len(jobs) :]:
            if step.when:
                if (tally := tally_of(step, table)) and self._await(tally, used[step.when, step.of]):
                    used[step.when, step.of] += 1
                else:
                    trace.in_vain.add(position)
                moment = time.time()
            moment += step.after
            self._pass_time(lambda: time.time() >= moment and SERVERS not in self._held, moment)  # noqa: B023
            self._take(position, step, trace)

    def _take(self, position: int, step: Step, trace: Trace) -> None:
        table, began, calls = self._table, time.time(), len(self._table.script)
        self._announce(step)
        with _unless_refused():
            step.play(table)
        if len(table.script) > calls:
            trace.taken_at[position], self._changed_at = began, time.time()
            if step.do == "run" and step.job in table.jobs:
                trace.job_ids[position] = table.jobs[step.job][0].id

    def _pass_time(self, done: Callable[[], object], alarm: float = math.inf) -> None:
        """Ends each fault as its time comes."""
        while not done():
            now, moments = time.time(), [alarm, *(until for until, _ in self._held.values())]
            tick = _PLUGIN_TICK if self._table.plugin else _TICK
            self._news.wait(min([tick, *(moment - now for moment in moments if moment > now)]))
            self._news.clear()
            if self._abort.is_set():
                raise KeyboardInterrupt
            for what, (until, end) in list(self._held.items()):
                if time.time() >= until and (what == SERVERS or SERVERS not in self._held):
                    del self._held[what]
                    with _unless_refused():
                        end()
                    self._changed_at = time.time()

    def _await(self, tally: Tally, used: int) -> bool:
        """Gives up once nothing has changed for longer than a task can take to stop."""

        def hopeless() -> bool:
            patience = KILL_TIMEOUT + 1 if self._in_motion() else _AT_REST
            quiet = (
                time.time() > max(self._quiet_since(), self._table.work_until) + patience * self._time_scale
            )
            return quiet and not self._held

        self._pass_time(lambda: tally.so_far() > used or hopeless())
        if came := tally.so_far() > used:
            self._table.script.saw(f"{tally.source()} > {used}")
        return came

    def _quiet_since(self) -> float:
        nodes = self._cluster.nodes
        allocations = [(a.id, a.desired, a.status, a.marked) for node in nodes for a in node.allocations()]
        if (state := ([node.draining for node in nodes], allocations)) != self._state:
            self._state, self._changed_at = state, time.time()
        return self._changed_at

    def _in_motion(self) -> bool:
        nodes = self._cluster.nodes
        moving = (not a.live or a.marked or a.status != "running" for n in nodes for a in n.allocations())
        return any(moving) or any(node.draining and not self._awaits_batch_work(node) for node in nodes)

    def _awaits_batch_work(self, node: Node) -> bool:
        """Then its drain may rightly go on for ever, and there is nothing to wait and see."""
        recorder = self._cluster._context.recorder
        types = {
            job.type
            for a in node.allocations()
            if (job := recorder.job(a.job_key)) and not drainer.goes_last(job)
        }
        due = time.time() < max(self._table.busy_until, self._table.work_until) + _PATIENCE * self._time_scale
        return bool(types) and "service" not in types and not due

    def _is_settled(self) -> bool:
        """Nothing changes any more. What is unfinished, or missing, has to stay so for longer."""
        since = self._quiet_since()
        if self._in_motion():
            since = max(since, self._table.busy_until, self._table.work_until)
        elif time.time() < since + _AT_REST:
            return False
        elif since != self._owed_at:  # once for each state, since it takes a timeline
            self._owed_at = since
            return not _is_owed(self._cluster._context.timeline())
        return time.time() > since + _PATIENCE * self._time_scale


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Nomad may refuse a step, such as making a draining node eligible. That is its right."""
    try:
        yield
    except (NomadError, JobRefused) as error:
        if isinstance(error, NomadError) and error.unreachable:
            raise


def _is_owed(timeline: Timeline) -> bool:
    """Work that has yet to return, a service that has yet to go, or a task that has yet to exit."""
    if demands.unmet(timeline):
        return True
    return any(
        any(events[-1].registered for events in life.services.values())
        or any(task.notes and not (task.exited_at or life.lost) for task in life.tasks.values())
        for life in timeline.lives.values()
        if life.ended
    )
