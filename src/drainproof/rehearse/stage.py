"""Runs the twin in the jobs' own time, and records it.

The clock may jump only while Nomad has nothing to do. So this knows what the drainer owes, but never acts in
its place: if Nomad does not pay, the rules say so.
"""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from msgspec.structs import replace

from drainproof.errors import Inconclusive
from drainproof.history.records import (
    Allocation,
    Event,
    JobKey,
    JobState,
    NodeState,
    Stall,
)
from drainproof.history.tape import Tape
from drainproof.model import drainer, wakeups
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.recording.follower import Follower, News, Skip
from drainproof.nomad.visiting.survey import Survey, in_parallel
from drainproof.rehearse.clients import Clients
from drainproof.rehearse.clock import Clock
from drainproof.rehearse.twin import ROOM, Twin

_TICK = 0.02
_UNBLOCKING = 0.25  # work that waited for room is woken out of our sight
_IN_FLIGHT = 0.5
_HUNG = 120.0
_OVERLOOKED = 0.25  # a drain that has been empty for so long may be one that Nomad has forgotten
_AT_ONCE = 32


class Stage(Tape):
    def __init__(self, twin: Twin, clients: Clients, abandoned: threading.Event) -> None:
        super().__init__()
        self._abandoned = abandoned
        self.clock, self.clients = Clock(), clients
        self._twin, self._survey = twin, Survey(twin.api.http)
        self._inbox: queue.Queue[News] = queue.Queue()
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._index, self._heard_at = 0, time.time()
        self._reported_index = 0
        self._calm = False  # since Nomad was last idle, nothing has happened that its scheduler would act on
        self._changed: dict[object, int] = {}  # the latest index that bore on each job and node
        self._forgiven: set[object] = set()
        self._terms: dict[str, DrainRequest] = {}  # of each drain
        self._deadlines: dict[str, float] = {}
        self._forced: set[str] = set()
        self._to_repeat: dict[str, float] = {}  # each with the real time since which it has been empty

    @contextmanager
    def recording(self, jobs: list[JobKey]) -> Iterator[None]:
        """Begins with what is there. The server's schedulers must be off."""
        survey = self._survey
        self._index = index = survey.index()
        found: list[Event] = [node.state for node in survey.nodes()]
        found += filter(None, in_parallel(survey.job, jobs))
        found += (listed.state for each in in_parallel(survey.allocations_of, jobs) for listed in each)
        now = time.time()
        self._take([replace(event, at=now, found=True) for event in found])
        follower = Follower(self._twin.endpoint, index, self._inbox.put)
        follower.start()
        try:
            with self._pool:
                yield
        finally:
            follower.stop()

    def drain(self, node_id: str, request: DrainRequest, *, repeat: bool = False) -> None:
        """`repeat` asks again if the node is empty and still draining, as an operator's loop may."""
        self._terms[node_id] = request
        if repeat:
            self._to_repeat[node_id] = math.inf
        if request.force:
            self._forced.add(node_id)
        elif request.deadline:
            self._deadlines[node_id] = self.clock.now() + request.deadline
        self._twin.api.drain(node_id, request)

    def forget(self, node_id: str) -> None:
        """Once its drain is over."""
        del self._terms[node_id]
        self._to_repeat.pop(node_id, None)

    def settle(self) -> None:
        """Until Nomad has nothing to do, without a jump."""
        self.run_until(lambda: True)

    def wait(self, seconds: float) -> None:
        over_at = self.clock.now() + seconds
        self.run_until(lambda: self.clock.now() >= over_at, alarm=over_at)

    def run_until(self, done: Callable[[], bool], alarm: float = math.inf) -> bool:
        """False if nothing more can happen."""
        self._heard_at, self._calm = time.time(), False
        while True:
            if self._abandoned.is_set():
                raise Inconclusive("the rehearsal was abandoned")
            self._listen()
            self._report()
            self._fire_deadlines(idle=False)
            self._repeat_drains()
            if not self._is_idle():
                if time.time() > self._heard_at + _HUNG:
                    raise Inconclusive(
                        f"the twin's scheduler did nothing for {_HUNG:g} s, but has work to do"
                    )
            elif done():
                return True
            elif not self._fire_deadlines(idle=True):
                moment = min(self.clients.next_report_at(self._terms), *self._coming_deadlines(), alarm)
                if moment == math.inf:
                    return False
                self.clock.jump_to(moment)

    def _listen(self, patience: float = 0) -> bool:
        heard = False
        while True:
            try:
                item = (
                    self._inbox.get(timeout=patience) if patience and not heard else self._inbox.get_nowait()
                )
            except queue.Empty:
                return heard
            heard = True
            if isinstance(item, Skip):
                raise Inconclusive(item.reason)
            if isinstance(item, Stall):
                self.records.append(replace(item, at=self.clock.of(item.at)))
            else:
                self._take([self.clock.stamp(event) for event in item])

    def _take(self, events: list[Event]) -> None:
        self._heard_at = time.time()
        for event in events:
            self._index = max(self._index, event.index)
            self._calm &= not wakeups.may_wake_scheduler(event)
            if getattr(event, "job_key", None) == ROOM:
                continue
            if isinstance(event, NodeState):
                if event.drain and event.id in self._deadlines:
                    event = replace(event, drain=replace(event.drain, deadline_at=self._deadlines[event.id]))
                self._changed[event.id] = event.index
            elif isinstance(event, Allocation):
                self._changed[event.job_key] = self._changed[event.node_id] = event.index
                self.clients.hear(event, event.at)
            elif isinstance(event, JobState) and (job := self.clients.specs.get(event.job_key)):
                # The twin's copy has no services.
                event = replace(event, groups=job.groups)
            self.keep(event)

    def _report(self) -> None:
        due = self.clients.reports(self.clock.now())
        indexes = self._pool.map(self._twin.rpc.report, due, due.values())
        self._reported_index = max([self._reported_index, *indexes])

    def _coming_deadlines(self) -> list[float]:
        return [self._deadlines[node] for node in self._terms if self._awaits_deadline(node)]

    def _awaits_deadline(self, node_id: str) -> bool:
        return bool(node_id in self._deadlines and node_id not in self._forced and self.nodes[node_id].drain)

    def _fire_deadlines(self, *, idle: bool) -> bool:
        """The server's clock is behind ours, so it is given a deadline that has come.

        While Nomad is busy, a drain that waits for nothing may be ending, and this would begin another.
        """
        due = [
            node
            for node in self._terms
            if self._awaits_deadline(node) and self._deadlines[node] <= self.clock.now()
            if idle or any(not (s.goes_last or s.stopping) for s in self.clients.staying_on(node))
        ]
        for node in due:
            self._forced.add(node)
            self._twin.api.drain(
                node, DrainRequest(deadline=1e-3, ignore_system=self._terms[node].ignore_system)
            )
        return bool(due)

    def _repeat_drains(self) -> None:
        for node_id, since in list(self._to_repeat.items()):
            if not self.nodes[node_id].drain or self._is_awaited(node_id):
                continue
            self._to_repeat[node_id] = min(since, time.time())
            if time.time() > since + _OVERLOOKED:
                del self._to_repeat[node_id]
                self._twin.api.drain(node_id, self._terms[node_id])

    def _is_awaited(self, node_id: str) -> bool:
        return any(drainer.waits_for(s.job, s.state) for s in self.clients.staying_on(node_id))

    def _is_idle(self) -> bool:
        if any(debt not in self._forgiven for debt in self._debts()):
            if not self._listen(_TICK) and time.time() > self._heard_at + drainer.overdue_after(force=False):
                self._forgiven.update(self._debts())
            return False
        if self._index < self._reported_index:
            if not self._listen(_IN_FLIGHT):
                self._reported_index, self._calm = 0, False
            return False
        if self._calm:
            return True
        quiet = _UNBLOCKING if self._twin.has_blocked_work() else _TICK
        if self._listen(max(self._heard_at + quiet - time.time(), _TICK / 4)) or self._twin.is_scheduling():
            return False
        if (index := self._survey.index()) > self._index:
            if not self._listen(_IN_FLIGHT):  # a plan that changes nothing has an index, but no event
                self._index = index
            return False
        self._calm = not self._listen()
        return self._calm

    def _debts(self) -> Iterator[object]:
        """What Nomad is about to do. One that was forgiven is owed again when something about it changes."""
        for node_id in self._terms:
            if self.nodes[node_id].drain and (node_id in self._forced or not self._is_awaited(node_id)):
                yield "completion", node_id, self._changed[node_id]
            for stand_in in self.clients.staying_on(node_id):
                state = stand_in.state
                paced = self.nodes[node_id].drain and self.clients.may_move(stand_in)
                if state.live and (state.marked or paced):
                    yield "move", state.job_key, self._changed[state.job_key]
