"""Records what happens from the start of a scenario to its end, or says where it could not."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from drainproof.errors import Inconclusive, NomadError
from drainproof.history.records import (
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
from drainproof.nomad.endpoint import Endpoint
from drainproof.nomad.follower import Follower

_TICK = 0.2
_STALL = 0.5
_COLLECTING = 0.5

E = TypeVar("E", bound=Event)
R = TypeVar("R", bound=Record)


class Recorder:
    """Also the scenario's view of the cluster: waits read what was recorded, and need not poll."""

    def __init__(self, locate: Callable[[], Endpoint], wanted: Callable[[Event], bool]) -> None:
        self.changed = threading.Event()
        self.gap: Gap | None = None
        self._locate = locate
        self._wanted = wanted
        self._records: list[Record] = []
        self._latest: dict[type[Event], dict[str, Event]] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._follower: Follower | None = None
        self._watching_removals = False
        self._listed_at = 0.0

    def start(self, nodes: list[NodeState]) -> None:
        """Begins with the nodes as they are, and goes on with every event after them."""
        for node in nodes:
            self.keep(node)
        try:
            self._follower = Follower(self._locate, max(n.index for n in nodes), self._take, self._give_up)
        except NomadError as error:
            raise Inconclusive(f"cannot record a history: {error}") from None
        self._follower.start()
        threading.Thread(target=note_stalls, args=(self.add, self._stopping), daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if self._follower:
            self._follower.stop()

    def reconnect(self) -> None:
        if self._follower:
            self._follower.reconnect()

    def add(self, record: Record) -> None:
        with self._lock:
            self._records.append(record)

    def records(self) -> list[Record]:
        with self._lock:
            return list(self._records)

    def all(self, kind: type[R]) -> list[R]:
        return [record for record in self.records() if isinstance(record, kind)]

    def latest(self, kind: type[E]) -> dict[str, E]:
        """The newest state of each object of that kind, in the order in which they appeared."""
        with self._lock:
            return dict(self._latest.get(kind, {}))  # type: ignore[arg-type]

    def job(self, key: JobKey) -> JobState | None:
        return self.latest(JobState).get(_key(*key))

    def lacks(self, states: Iterable[NodeState | Allocation]) -> list[Event]:
        """Those of these states, read from the API, that the recording has not reached."""
        seen: dict[str, NodeState | Allocation] = {**self.latest(NodeState), **self.latest(Allocation)}
        return [state for state in states if self._wanted(state) and not reaches(seen.get(state.id), state)]

    def watch_removals(self, listed: Callable[[], list[Allocation]]) -> None:
        """A purge or a collection deletes allocations without an event, even those that still run.

        So from the first of those on, what has not ended is compared with what Nomad lists.
        """

        def watch() -> None:
            while not self._stopping.wait(_COLLECTING):
                with suppress(NomadError):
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
                self.keep(replace(allocation, at=max(at, allocation.at + 1e-6), status="removed"))
                self.changed.set()

    def _removed_at(self, allocation: Allocation, listed_at: float) -> float | None:
        """The time of the purge, or else of the first collection, that it is not known to have outlived."""
        causes = [job.at for job in self.all(JobState) if job.purged and job.job_key == allocation.job_key]
        causes += [fault.at for fault in self.all(Fault) if fault.name == "gc"]
        # A collection takes a moment, in which the allocation may have had one more event, or been listed.
        causes = [at for at in causes if at > allocation.at - _COLLECTING]
        return next((at for at in causes if at > listed_at - _COLLECTING), max(causes, default=None))

    def note_gap(self, reason: str) -> None:
        if not self.gap:
            self.gap = Gap(at=time.time(), reason=reason)
            self.add(self.gap)
            self.changed.set()

    def _give_up(self, reason: str, _: int | None) -> None:
        self.note_gap(reason)
        self.stop()

    def _take(self, events: list[Event]) -> None:
        self.keep(*filter(self._wanted, events))
        self.changed.set()

    def keep(self, *events: Event) -> None:
        """Makes these their objects' latest states, and records those that differ from the last."""
        with self._lock:
            for event in events:
                latest = self._latest.setdefault(type(event), {})
                key = _key(*event.job_key) if isinstance(event, JobState) else event.id
                before = latest.get(key)
                latest[key] = event
                if before is None or replace(event, at=before.at, index=before.index) != before:
                    self._records.append(event)


def note_stalls(add: Callable[[Stall], None], stopping: threading.Event) -> None:
    """Notes when this process was starved, so that lateness is not blamed on Nomad."""
    before = time.time()
    while not stopping.wait(_TICK):
        now = time.time()
        if (lost := now - before - _TICK) > _STALL:
            add(Stall(at=now, seconds=round(lost, 3)))
        before = now


def _key(namespace: str, job_id: str) -> str:
    return f"{namespace}/{job_id}"  # a namespace's name has no slash


def reaches(seen: NodeState | Allocation | None, state: NodeState | Allocation) -> bool:
    """Some writes raise an object's index without an event, so the same state is as good."""
    return seen is not None and (seen.index >= state.index or _gist(seen) == _gist(state))


def _gist(state: NodeState | Allocation) -> tuple[object, ...]:
    if isinstance(state, NodeState):
        return state.status, state.eligible, state.drain, state.last_drain
    return state.desired, state.status, state.marked, state.healthy
