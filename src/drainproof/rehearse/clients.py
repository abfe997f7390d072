"""Plays every client of the twin: it hears what the server wants, and answers through stand-ins."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from drainproof.history.records import Allocation, Checks, JobKey
from drainproof.model import drainer
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.rpc import Report
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.rehearse.snapshot import Placed
from drainproof.rehearse.standins import Pacing, StandIn
from drainproof.rehearse.timing import Timing

Reports = dict[str, list[tuple[Allocation, Report]]]  # by node


class Clients:
    def __init__(
        self, jobs: Iterable[shapes.Job], live: Iterable[Placed], timings: Mapping[GroupKey, Timing]
    ) -> None:
        self.at_once = True  # until the drains begin
        self.jobs: dict[JobKey, shapes.Job] = {job.key: job for job in jobs}
        self.specs = {key: decode.shaped_job(job) for key, job in self.jobs.items()}
        self.on_node: dict[str, list[StandIn]] = defaultdict(list)
        self.in_group: dict[GroupKey, list[StandIn]] = defaultdict(list)
        self._timings = timings
        self._by_id: dict[str, StandIn] = {}
        self._active: list[StandIn] = []  # those that wait to begin, or have something left to report
        self._live = {(placed.job_key, placed.name, placed.node_id): placed for placed in live}

    def hear(self, state: Allocation, now: float) -> None:
        if not (stand_in := self._by_id.get(state.id) or self._create(state, now)):
            return
        stand_in.state = state
        if not (state.live or state.ended or stand_in.stopping):
            stand_in.stop(now)
            self._active.append(stand_in)

    def _create(self, state: Allocation, now: float) -> StandIn | None:
        job = self.jobs.get(state.job_key)
        if not (job and (group := job.group(state.group))):
            return None
        copy_of = self._live.get((job.key, state.name, state.node_id)) if state.found else None
        ailing = bool(copy_of and self._timings[job.key, group.Name].ails(copy_of))
        timing = self._timing_of(state)
        stand_in = self._by_id[state.id] = StandIn(state, self.specs[job.key], group, timing, ailing=ailing)
        self.on_node[state.node_id].append(stand_in)
        self.in_group[state.job_key, state.group].append(stand_in)
        if state.status == "running":
            stand_in.go_on(now)
        if not state.ended:
            self._active.append(stand_in)
        return stand_in

    def _timing_of(self, state: Allocation) -> Pacing:
        return self._timings[state.job_key, state.group]

    def reports(self, now: float) -> Reports:
        """What is due."""
        due = defaultdict(list)
        self._active = [s for s in dict.fromkeys(self._active) if s.script or not s.begun]
        for stand_in in self._active:
            if not (stand_in.begun or self._has_to_wait(stand_in)):
                stand_in.begin(now, at_once=self.at_once and not stand_in.state.found)
            if not self._holds_back(stand_in) and (report := stand_in.due(now)):
                due[stand_in.state.node_id].append((stand_in.state, report))
        return due

    def _holds_back(self, stand_in: StandIn) -> bool:
        return False

    def _has_to_wait(self, stand_in: StandIn) -> bool:
        """For the allocation that it replaces, for any that it preempts, and for its volumes."""
        state, volumes = stand_in.state, stand_in.exclusive_volumes
        before = self._by_id.get(state.previous_id or "")
        evicted = (s for s in self.on_node[state.node_id] if state.id in s.state.why_stopped)
        rivals = (
            (s for s in self._by_id.values() if s.begun and volumes & s.exclusive_volumes) if volumes else ()
        )
        return any(not other.state.ended for other in (*filter(None, [before]), *evicted, *rivals))

    def checks(self) -> Iterator[Checks]:
        return (checks for stand_in in self._by_id.values() for checks in stand_in.checks())

    def next_report_at(self, draining: Container[str]) -> float:
        return min((stand_in.script[0][0] for stand_in in self._active if stand_in.script), default=math.inf)

    def are_changing(self) -> bool:
        return any(stand_in.is_changing for stand_in in self._active)

    def staying_on(self, node_id: str) -> Iterator[StandIn]:
        return (stand_in for stand_in in self.on_node[node_id] if not stand_in.state.ended)

    def may_move(self, stand_in: StandIn) -> bool:
        job, state = stand_in.job, stand_in.state
        serving = sum(drainer.in_service(peer.state) for peer in self.in_group[state.job_key, state.group])
        return drainer.paces(job) and drainer.may_move(job.groups[state.group], serving)
