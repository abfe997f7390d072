"""A history while it is being recorded: of a scenario, of a live cluster or of a rehearsal."""

from collections import defaultdict
from typing import Any, TypeVar

from msgspec.structs import replace

from drainproof.history.records import (
    Allocation,
    Deployment,
    Event,
    JobKey,
    JobState,
    NodeState,
    Record,
    Service,
)

E = TypeVar("E", bound=Event)


class Tape:
    """The records so far, and the latest state of each of Nomad's objects."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self._latest: dict[type[Event], dict[Any, Any]] = defaultdict(dict)
        self.nodes: dict[str, NodeState] = self.latest(NodeState)
        self.jobs: dict[JobKey, JobState] = self.latest(JobState)
        self.allocations: dict[str, Allocation] = self.latest(Allocation)
        self.deployments: dict[str, Deployment] = self.latest(Deployment)
        self.services: dict[str, Service] = self.latest(Service)

    def latest(self, kind: type[E]) -> dict[Any, E]:
        """In the order in which the objects appeared. Jobs go by their key, and the others by their id."""
        return self._latest[kind]

    def keep(self, event: Event) -> None:
        """Makes it its object's latest state, and records it if that has changed."""
        latest, key = self.latest(type(event)), event.job_key if isinstance(event, JobState) else event.id
        before, latest[key] = latest.get(key), event
        if isinstance(before, Allocation) and before.status == "removed":  # a listing overtook the stream
            self.records[self.records.index(before)] = event
        elif before is None or _content(event) != _content(before):
            self.records.append(event)

    def keep_removal(self, allocation: Allocation, at: float) -> None:
        """Nomad sends no event when it deletes an allocation, even one that still runs."""
        self.keep(replace(allocation, at=max(at, allocation.at + 1e-6), status="removed", found=False))


def _content(event: Event) -> Event:
    """Without what depends on when it was read, and whether from a listing or from the stream."""
    if isinstance(event, Allocation):
        event = replace(event, job_version=None)
    return replace(event, at=0, index=0, found=False)


def reaches(seen: NodeState | Allocation | None, state: NodeState | Allocation) -> bool:
    """Whether no event was missed, going by a `state` from the API.

    Some writes raise an object's index without an event, so the same state is as good.
    """
    return seen is not None and (seen.index >= state.index or _gist(seen) == _gist(state))


def _gist(state: NodeState | Allocation) -> tuple[object, ...]:
    if isinstance(state, NodeState):
        return state.status, state.eligible, state.drain, state.last_drain
    return state.desired, state.status, state.marked, state.healthy
