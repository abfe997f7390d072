"""Records what happens from the start of a scenario to its end, or says where it could not."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec.structs import replace

from drainproof.errors import Inconclusive, NomadError
from drainproof.history import actions
from drainproof.history.records import (
    Action,
    Allocation,
    Event,
    Fault,
    Gap,
    JobKey,
    JobState,
    NodeState,
    Record,
    Stall,
)
from drainproof.history.tape import Tape, reaches
from drainproof.model.timers import COLLECTING
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.recording.follower import Follower, News, Skip
from drainproof.nomad.recording.stream import TOPICS

_LISTING = 0.5
_EVENT_COMES = 0.5
_TOPICS = (*TOPICS, "Evaluation")

E = TypeVar("E", bound=Event)
R = TypeVar("R", bound=Record)


class Recorder:
    """Also the scenario's view of the cluster: waits read what was recorded, and need not poll."""

    def __init__(self, locate: Callable[[], Endpoint], wanted: Callable[[Event], bool]) -> None:
        self.changed = threading.Event()
        self.listeners: list[Callable[[Event], None]] = []  # each hears of every event, and must not block
        self.gap: Gap | None = None
        self._locate = locate
        self._wanted = wanted
        self._tape = Tape()
        self._lock = threading.Condition()
        self._stopping = threading.Event()
        self._follower: Follower | None = None
        self._watching_removals = False
        self._listed_at = 0.0
        self._versions: dict[tuple[str, str], int | None] = {}

    def start(self, nodes: list[NodeState]) -> None:
        """Begins with the nodes as they are, and goes on with every event after them."""
        for node in nodes:
            self.keep(node)
        try:
            self._follower = Follower(self._locate, max(n.index for n in nodes), self._hear, _TOPICS)
        except NomadError as error:
            raise Inconclusive(f"cannot record a history: {error}") from None
        self._follower.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._follower:
            self._follower.stop()

    def reconnect(self) -> None:
        if self._follower:
            self._follower.reconnect()

    def add(self, record: Record) -> None:
        with self._lock:
            self._tape.records.append(record)

    def records(self) -> list[Record]:
        with self._lock:
            return [self._with_version(r) if isinstance(r, Allocation) else r for r in self._tape.records]

    def all(self, kind: type[R]) -> list[R]:
        with self._lock:
            return [record for record in self._tape.records if isinstance(record, kind)]

    def learn_versions(self, listed: Iterable[Allocation]) -> None:
        """Only a listing has an allocation's job version. It holds until another evaluation updates it."""
        with self._lock:
            self._versions |= {(state.id, state.evaluation_id): state.job_version for state in listed}

    def _with_version(self, state: Allocation) -> Allocation:
        return replace(state, job_version=self._versions.get((state.id, state.evaluation_id)))

    def latest(self, kind: type[E]) -> dict[Any, E]:
        """A copy of `Tape.latest`."""
        with self._lock:
            return dict(self._tape.latest(kind))

    def job(self, key: JobKey) -> JobState | None:
        return self.latest(JobState).get(key)

    def lacks(self, states: Iterable[NodeState | Allocation]) -> list[Event]:
        """Those of these states, read from the API, that the recording has not reached."""
        seen: dict[str, NodeState | Allocation] = {**self.latest(NodeState), **self.latest(Allocation)}
        return [state for state in states if self._wanted(state) and not reaches(seen.get(state.id), state)]

    def reaches_soon(self, node_id: str, index: int) -> bool:
        """Whether the node's event of that index comes. It does not if Nomad has dropped the change."""

        def reached() -> bool:
            node = self._tape.nodes.get(node_id)
            return node is not None and node.index >= index

        with self._lock:
            return self._lock.wait_for(reached, _EVENT_COMES)

    def watch_removals(self, listed: Callable[[], list[Allocation]]) -> None:
        """A purge or a collection deletes allocations without an event, even those that still run.

        So from the first of those on, what has not ended is compared with what Nomad lists.
        """

        def watch() -> None:
            while not self._stopping.wait(_LISTING):
                with suppress(NomadError, FileNotFoundError):  # the certificates go with the cluster
                    self._note_removals(listed)

        self._note_removals(listed)
        if not self._watching_removals:
            self._watching_removals = True
            threading.Thread(target=watch, daemon=True).start()

    def _note_removals(self, listed: Callable[[], list[Allocation]]) -> None:
        unfinished = {
            allocation.id for allocation in self.latest(Allocation).values() if not allocation.ended
        }
        listed_before, self._listed_at = self._listed_at, time.time()
        missing = unfinished - {allocation.id for allocation in listed()} if unfinished else set()
        for allocation in self.latest(Allocation).values():
            gone = allocation.id in missing and not allocation.ended
            if gone and (at := self._removed_at(allocation, listed_before)):
                with self._lock:
                    self._tape.keep_removal(allocation, at)
                    self._pass_on(self._tape.allocations[allocation.id])
                self.changed.set()

    def _removed_at(self, allocation: Allocation, listed_at: float) -> float | None:
        """The time of the purge, or else of the first collection, that it is not known to have outlived."""
        causes = [job.at for job in self.all(JobState) if job.purged and job.job_key == allocation.job_key]
        asked = (action.asked for action in self.all(Action) if action.target == allocation.job_id)
        if not causes and isinstance([None, *asked][-1], actions.Purge):
            return None  # its answer is still on the way
        # Events from before a purge may reach us long after we asked for it.
        purged_at = job.at if (job := self.job(allocation.job_key)) and job.purged else None
        # A collection takes a while, in which the allocation may have had more events, or been listed.
        causes += [
            max(fault.at, listed_at) if fault.at > listed_at - COLLECTING else fault.at
            for fault in self.all(Fault)
            if fault.name == "gc"
        ]
        causes = [at for at in causes if at > allocation.at - COLLECTING]
        return next((at for at in causes if at > listed_at - _LISTING), max(causes, default=purged_at))

    def note_gap(self, reason: str) -> None:
        if not self.gap:
            self.gap = Gap(at=time.time(), reason=reason)
            self.add(self.gap)
            self.changed.set()

    def _hear(self, news: News) -> None:
        if isinstance(news, Skip):
            self.note_gap(news.reason)
            self.stop()
        elif isinstance(news, Stall):
            self.add(news)
        else:
            self.keep(*filter(self._wanted, news))
            self.changed.set()

    def keep(self, *events: Event) -> None:
        with self._lock:
            for event in events:
                self._tape.keep(event)
                self._pass_on(event)
            self._lock.notify_all()

    def _pass_on(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
