"""A history arranged for asking questions: by node, by allocation and by drain."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import TypeVar

from drainproof.history import drains, outages
from drainproof.history.drains import DrainSpan
from drainproof.history.file import History
from drainproof.history.lives import Life
from drainproof.history.records import (
    Allocation,
    Fault,
    JobKey,
    JobState,
    NodeState,
    Record,
    Service,
    Stall,
    TaskNote,
)

R = TypeVar("R", bound=Record)


class Timeline:
    def __init__(self, history: History) -> None:
        self.header = history.header
        self.end = history.end
        self.records = history.records
        self._by_kind: dict[type[Record], list[Record]] = defaultdict(list)
        for record in history.records:
            self._by_kind[type(record)].append(record)

        self.nodes: dict[str, list[NodeState]] = {}
        for node in self.all(NodeState):
            self.nodes.setdefault(node.id, []).append(node)
        self.job_states: dict[JobKey, list[JobState]] = {}
        for job in self.all(JobState):
            self.job_states.setdefault(job.job_key, []).append(job)
        self.jobs = {name: states for (_, name), states in self.job_states.items()}  # where ids are unique
        self.lives: dict[str, Life] = {}
        for state in self.all(Allocation):
            if state.id not in self.lives:
                self.lives[state.id] = Life(
                    job_states=self.job_states.get(state.job_key, []), clock_skew=self.header.clock_skew
                )
            self.lives[state.id].states.append(state)
        for note in self.all(TaskNote):
            if note.allocation_id in self.lives:
                self.lives[note.allocation_id].notes.append(note)
        for service in reversed(self.all(Service)):
            if service.allocation_id in self.lives and not service.registered:
                self.lives[service.allocation_id].deregistered = service

        self.drains = drains.find(self.all(NodeState))
        self.outages = outages.find(self.all(Fault), self.header)
        self._drains_of: dict[str, list[DrainSpan]] = defaultdict(list)
        for drain in self.drains:
            self._drains_of[drain.node_id].append(drain)
        self._lives_in: dict[int, list[Life]] = defaultdict(list)
        for life in self.lives.values():
            for drain in self._drains_during(life):
                self._lives_in[id(drain)].append(life)

    def all(self, kind: type[R]) -> list[R]:
        """The records of one kind, in order of time."""
        return self._by_kind.get(kind, [])  # type: ignore[return-value]

    def node_name(self, node_id: str) -> str:
        return self.nodes[node_id][0].name if node_id in self.nodes else node_id[:8]

    def node_at(self, node_id: str, moment: float) -> NodeState | None:
        states = self.nodes.get(node_id, [])
        position = bisect_right(states, moment, key=lambda state: state.at)
        return states[position - 1] if position else None

    def label(self, allocation_id: str) -> str:
        """Such as `web.app[0] (1a2b3c4d)`."""
        life = self.lives.get(allocation_id)
        return f"{life.placed.name} ({allocation_id[:8]})" if life else allocation_id[:8]

    def lives_in(self, drain: DrainSpan) -> list[Life]:
        """The allocations that were on the node at some time during the drain."""
        return self._lives_in.get(id(drain), [])

    def awaited(self, drain: DrainSpan) -> list[Life]:
        """Those of them that the drain has to wait for."""
        return [life for life in self.lives_in(drain) if not life.goes_last]

    def drains_between(self, node_id: str, start: float, end: float) -> list[DrainSpan]:
        """The node's drains that ran at some time between these moments."""
        spans = self._drains_of.get(node_id, [])
        first = bisect_left(spans, start, key=lambda span: span.ended_at)
        return spans[first : bisect_right(spans, end, key=lambda span: span.start.at)]

    def _drains_during(self, life: Life) -> list[DrainSpan]:
        # A task may still run, or start, after its allocation has been reported as ended.
        until = max(life.ended.at, life.last.at, life.last_alive_at or 0) if life.ended else float("inf")
        return self.drains_between(life.placed.node_id, life.placed.at, until)

    def allow(self, seconds: float) -> float:
        """An allowance for work that Nomad does at once, stretched by the run's time scale."""
        return seconds * self.header.time_scale

    def due(
        self, start: float, seconds: float, *, scheduler: bool = False, node_id: str | None = None
    ) -> float:
        """When something that takes `seconds` from `start` must be done, given the faults in its way.

        The servers are always in its way; the scheduler and a node's client only if named.
        """
        client = self.node_name(node_id) if node_id else None
        for outage in self.outages:
            applies = {"servers": True, "scheduler": scheduler, "client": outage.agent == client}[
                outage.scope
            ]
            if applies and outage.start <= start + seconds and outage.end > start:
                start = outage.end
        return start + seconds

    def stalled(self, start: float, end: float) -> float:
        """For how many seconds between these moments the machine starved the harness."""
        return sum(stall.seconds for stall in self.all(Stall) if start < stall.at < end + stall.seconds)
