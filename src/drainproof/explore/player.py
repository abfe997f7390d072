"""Plays a schedule on a cluster, and keeps its time. It asserts nothing: the rules judge."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from drainproof.errors import BadInput, NomadError
from drainproof.explore.moves import SERVERS, Hold, Move, Moves
from drainproof.explore.schedule import ON_THE_LEADER, Schedule, Step, opening
from drainproof.explore.script import Script
from drainproof.explore.workloads import KILL_TIMEOUT
from drainproof.history import replacements
from drainproof.history.outages import SERVER_RECOVERY
from drainproof.history.timeline import Timeline
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.node import Node

# Longer than any rule allows for what Nomad does at once, so that lateness has shown by the end.
_PATIENCE = SOON + drainer.queue(1) + 0.5
_AT_REST = BATCH + 0.3  # a decision that the drainer has made shows by then
_LONGEST_SETTLING = 60.0
_TICK = 0.02


@dataclass
class Trace:
    """What became of a schedule. Steps are given by their positions."""

    lines: list[str] = field(default_factory=list)  # the body of a scenario that does the same
    taken_at: dict[int, float] = field(default_factory=dict)  # the others were refused, or had nothing to do
    in_vain: set[int] = field(default_factory=set)  # their event never came
    job_ids: dict[int, str] = field(default_factory=dict)  # of the jobs that they ran


class Player:
    def __init__(self, cluster: Cluster, abort: threading.Event, time_scale: float = 1.0) -> None:
        self._cluster = cluster
        self._abort = abort
        self._time_scale = time_scale
        self._script = Script(cluster)
        self._held: dict[str, tuple[float, Hold]] = {}  # faults that have not ended, and when they will
        self._busy_until = 0.0  # a deadline, or the recovery from a fault, is still to come
        self._work_until = 0.0  # work that ends by itself
        self._state: object = None
        self._changed_at = time.time()
        self._owed_at = 0.0
        self.trace = Trace(self._script.lines)

    def play(self, schedule: Schedule) -> None:
        moves, jobs = Moves(self._cluster, schedule, self._script), opening(schedule.steps)
        self._make(moves.introduce())
        # Starting a job on one node closes the others for a moment, which can silence a CSI controller.
        for position, step in sorted(enumerate(jobs), key=lambda pair: bool(pair[1].volume)):
            self._take(moves, position, step)
        for step in jobs:
            self._make(moves.get_healthy(step))
        # Each event serves one step, and those of the opening serve none.
        counts = {count for step in schedule.steps if step.when and (count := moves.count(step))}
        used = Counter({count: self._script.value(count) for count in counts})
        moment = time.time()
        for position, step in list(enumerate(schedule.steps))[len(jobs) :]:
            if step.when:
                count = moves.count(step)
                if count and self._await(f"{count} > {used[count]}"):
                    used[count] += 1
                else:
                    self.trace.in_vain.add(position)
                moment = time.time()
            moment += step.after
            self._pass_time(lambda: time.time() >= moment and SERVERS not in self._held)  # noqa: B023
            self._take(moves, position, step)
        self._pass_time(lambda: not self._held)
        give_up = time.time() + _LONGEST_SETTLING * self._time_scale
        self._pass_time(lambda: self._is_settled() or time.time() > give_up)
        self._script.end()

    def _take(self, moves: Moves, position: int, step: Step) -> None:
        began = time.time()
        if not self._make(moves.make(step, set(self._held)), step.seconds or 1):
            return
        self.trace.taken_at[position] = began
        if step.do == "run" and (job_id := moves.id_of(step)):
            self.trace.job_ids[position] = job_id
        self._changed_at = now = time.time()
        deadline = 0 if step.force else step.deadline or _LONGEST_SETTLING
        if step.do in ON_THE_LEADER:
            self._stay_busy((step.seconds or 0) + SERVER_RECOVERY * self._time_scale)
        elif step.do == "drain" and deadline < _LONGEST_SETTLING:
            self._stay_busy(deadline)
        elif step.do == "run" and (step.seconds or _LONGEST_SETTLING) < _LONGEST_SETTLING:
            self._work_until = max(self._work_until, now + (step.seconds or 0))

    def _make(self, move: Move, seconds: float = 0.0) -> bool:
        """Nomad may refuse a step, such as making a draining node eligible. That is its right."""
        made = False
        try:
            for part in move:
                if isinstance(part, Hold):
                    self._held[part.what] = time.time() + seconds, part
                else:
                    self._script.do(part)
                made = True
        except NomadError as error:
            if error.unreachable:
                raise
        except BadInput as error:
            if not str(error).startswith("Nomad refused"):
                raise
        return made

    def _pass_time(self, done: Callable[[], object]) -> None:
        """Ends each fault as its time comes."""
        while not done():
            if self._abort.wait(_TICK):
                raise KeyboardInterrupt
            for what, (until, hold) in list(self._held.items()):
                if time.time() >= until and (what == SERVERS or SERVERS not in self._held):
                    del self._held[what]
                    self._make(iter(hold.ending))
                    self._changed_at = time.time()

    def _await(self, condition: str) -> bool:
        """Gives up once nothing has changed for longer than a task can take to stop."""

        def hopeless() -> bool:
            patience = KILL_TIMEOUT + 1 if self._in_motion() else _AT_REST
            quiet = time.time() > max(self._quiet_since(), self._work_until) + patience * self._time_scale
            return quiet and not self._held

        self._pass_time(lambda: self._script.value(condition) or hopeless())
        if came := bool(self._script.value(condition)):
            self._script.saw(condition)
        return came

    def _stay_busy(self, seconds: float) -> None:
        self._busy_until = max(self._busy_until, time.time() + seconds)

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
        due = time.time() < max(self._busy_until, self._work_until) + _PATIENCE * self._time_scale
        return bool(types) and "service" not in types and not due

    def _is_settled(self) -> bool:
        """Nothing changes any more. What is unfinished, or missing, has to stay so for longer."""
        since = self._quiet_since()
        if self._in_motion():
            since = max(since, self._busy_until, self._work_until)
        elif time.time() < since + _AT_REST:
            return False
        elif since != self._owed_at:  # once for each state, since it takes a timeline
            self._owed_at = since
            return not _is_owed(self._cluster._context.timeline())
        return time.time() > since + _PATIENCE * self._time_scale


def _is_owed(timeline: Timeline) -> bool:
    """Work that has yet to return, a service that has yet to go, or a task that has yet to exit."""
    if replacements.unreplaced(timeline) and any(states[-1].open for states in timeline.nodes.values()):
        return True
    return any(
        any(events[-1].registered for events in life.services.values())
        or any(task.notes and not (task.exited_at or life.lost) for task in life.tasks.values())
        for life in timeline.lives.values()
        if life.ended
    )
