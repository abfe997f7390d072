"""A history arranged for asking questions: by node, by allocation and by drain."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from drainproof.history import actions, delays, drains, outages
from drainproof.history.drains import DrainSpan
from drainproof.history.file import History
from drainproof.history.lives import Life
from drainproof.history.records import (
    Action,
    Allocation,
    Checks,
    Fault,
    JobKey,
    JobState,
    NodeState,
    Process,
    Record,
    Requests,
    Service,
    Stall,
    TaskNote,
)
from drainproof.history.recoveries import Recoveries
from drainproof.history.spans import Spans

R = TypeVar("R", bound=Record)
A = TypeVar("A", bound=actions.Asked)


class Timeline:
    def __init__(self, history: History) -> None:
        self.header = history.header
        self.end = history.end
        self.records, self.delays = delays.undo(history.records, self.header.clock_skew)
        self._by_kind: dict[type[Record], list[Record]] = defaultdict(list)
        for record in self.records:
            self._by_kind[type(record)].append(record)

        self.nodes: dict[str, list[NodeState]] = {}
        self._ids: dict[str, set[str]] = defaultdict(set)
        for node in self.all(NodeState):
            self.nodes.setdefault(node.id, []).append(node)
            for name in node.name, f"{node.name}-{node.id[:8]}":
                self._ids[name].add(node.id)
        self.job_states: dict[JobKey, list[JobState]] = {}
        for job in self.all(JobState):
            self.job_states.setdefault(job.job_key, []).append(job)
        self.jobs = {name: states for (_, name), states in self.job_states.items()}  # where ids are unique
        self.lives = self._lives()
        self._lives_of: dict[JobKey, list[Life]] = defaultdict(list)
        by_node: dict[str, list[Life]] = defaultdict(list)
        for life in self.lives.values():
            self._lives_of[life.placed.job_key].append(life)
            by_node[life.placed.node_id].append(life)
        self._lives_on = {node: Spans(lives, Life.span) for node, lives in by_node.items()}
        # A client's report of a signal or a restart is lost if the servers delete the allocation first.
        for prod in (*self.asked(actions.SignalAllocation), *self.asked(actions.RestartAllocation)):
            if prodded := self.lives.get(prod.allocation_id):
                prodded.ever_prodded_by_hand = True
                prodded.prodded |= prodded.last.status == "removed"

        self.drains = drains.find(self.all(NodeState))
        self.outages = outages.find(self.all(Fault), self.header)
        self.outages_during = Spans(self.outages, lambda outage: (outage.start, outage.end)).during
        self._recoveries = Recoveries(self.records, self.lives.values(), self.node_name, self.allow(1))
        self.drains_during = Spans(self.drains, lambda drain: (drain.start.at, drain.ended_at)).during
        self._drains_of: dict[str, list[DrainSpan]] = defaultdict(list)
        for drain in self.drains:
            self._drains_of[drain.node_id].append(drain)
        self._lives_in: dict[int, list[Life]] = defaultdict(list)
        for life in self.lives.values():
            for drain in self._drains_met_by(life):
                self._lives_in[id(drain)].append(life)

    def _lives(self) -> dict[str, Life]:
        lives: dict[str, Life] = {}
        for state in self.all(Allocation):
            if state.id not in lives:
                job_states = self.job_states.get(state.job_key, [])
                lives[state.id] = Life(job_states=job_states, clock_skew=self.header.clock_skew)
            lives[state.id].add(state)
        for note in self.all(TaskNote):
            if note.allocation_id in lives:
                lives[note.allocation_id].notes.append(note)
        for service in self.all(Service):
            if service.allocation_id in lives:
                lives[service.allocation_id].services.setdefault(service.id, []).append(service)
        for checks in self.all(Checks):
            if checks.allocation_id in lives:
                lives[checks.allocation_id].checks.append(checks)
        for process in self.all(Process):
            if process.allocation_id in lives:
                lives[process.allocation_id].processes.append(process)
        for requests in self.all(Requests):
            if requests.allocation_id in lives:
                lives[requests.allocation_id].requests.append(requests)
        return lives

    def all(self, kind: type[R]) -> list[R]:
        """The records of one kind, in order of time."""
        return self._by_kind.get(kind, [])  # type: ignore[return-value]

    def between(self, kind: type[R], start: float, end: float) -> list[R]:
        return within(self.all(kind), start, end)

    def asked(self, kind: type[A], start: float = 0.0, end: float = float("inf")) -> list[A]:
        """What the scenario asked for in that time, of one kind."""
        return [action.asked for action in self.between(Action, start, end) if isinstance(action.asked, kind)]

    def node_name(self, node_id: str) -> str:
        return self.nodes[node_id][0].name if node_id in self.nodes else node_id[:8]

    def ids_of(self, node_name: str) -> set[str]:
        return self._ids.get(node_name, set())

    def node_at(self, node_id: str, moment: float) -> NodeState | None:
        states = self.nodes.get(node_id, [])
        position = bisect_right(states, moment, key=lambda state: state.at)
        return states[position - 1] if position else None

    def node_during(self, node_id: str, start: float, end: float) -> list[NodeState]:
        """The node's state at the first of these moments, and its changes until the second."""
        first = self.node_at(node_id, start)
        return [*filter(None, [first]), *within(self.nodes.get(node_id, []), start, end)]

    def label(self, allocation_id: str) -> str:
        """Such as `web.app[0] (1a2b3c4d)`."""
        life = self.lives.get(allocation_id)
        return f"{life.placed.name} ({allocation_id[:8]})" if life else allocation_id[:8]

    def lives_of(self, job: JobKey) -> list[Life]:
        return self._lives_of.get(job, [])

    def lives_on(self, node_id: str, moment: float) -> list[Life]:
        return self._lives_on[node_id].during(moment, moment) if node_id in self._lives_on else []

    def lives_in(self, drain: DrainSpan) -> list[Life]:
        """The allocations that were on the node at some time during the drain."""
        return self._lives_in.get(id(drain), [])

    def drains_between(self, node_id: str, start: float, end: float) -> list[DrainSpan]:
        """The node's drains that ran at some time between these moments."""
        spans = self._drains_of.get(node_id, [])
        first = bisect_left(spans, start, key=lambda span: span.ended_at)
        return spans[first : bisect_right(spans, end, key=lambda span: span.start.at)]

    def _drains_met_by(self, life: Life) -> list[DrainSpan]:
        # A task may still run, or start, after its allocation has been reported as ended.
        until = max(life.ended.at, life.last.at, life.last_alive_at or 0) if life.ended else float("inf")
        return self.drains_between(life.placed.node_id, life.placed.at, until)

    def allow(self, seconds: float) -> float:
        """An allowance for work that Nomad does at once, stretched by the run's time scale."""
        return seconds * self.header.time_scale

    def client_was_out(self, node_id: str, start: float, end: float) -> bool:
        return any(outage.agent == self.node_name(node_id) for outage in self.outages_during(start, end))

    def servers_were_out(self, start: float, end: float) -> bool:
        return any(outage.scope == "servers" for outage in self.outages_during(start, end))

    def due(
        self,
        start: float,
        seconds: float,
        *,
        scheduler: bool = False,
        node_id: str | None = None,
        agent: str | None = None,
    ) -> float:
        """When something that takes `seconds` from `start` must be done, given the faults in its way.

        The servers are always in its way; the scheduler, a node's client and another agent only if named.
        """
        named = agent, self.node_name(node_id) if node_id else None

        def over(outage: outages.Outage) -> float:
            if outage.scope == "client":
                return self._recoveries.of_client(outage) if outage.agent in named else 0
            if outage.scope == "scheduler":
                return outage.end if scheduler else 0
            if node_id:  # a client backs off, and nothing shows when it hears the servers again
                return outage.end
            return self._recoveries.of_scheduler(outage) if scheduler else self._recoveries.of_leader(outage)

        while (end := max(map(over, self.outages_during(start, start + seconds)), default=0)) > start:
            start = end
        return start + seconds

    def stalled(self, start: float, end: float) -> float:
        """For how many seconds between these moments the machine starved the harness."""
        stalls = self.all(Stall)
        after = bisect_right(stalls, end, key=lambda stall: stall.at)  # this one may have begun before `end`
        near = stalls[bisect_right(stalls, start, key=lambda stall: stall.at) : after + 1]
        return sum(stall.seconds for stall in near if stall.at < end + stall.seconds)


def within(records: Sequence[R], start: float, end: float) -> list[R]:
    """Of records in order of time, those after `start`, up to and including `end`."""
    first, last = (bisect_right(records, moment, key=lambda record: record.at) for moment in (start, end))
    return list(records[first:last])
