"""One history of a live cluster: its drains, the jobs that they touch, and the nodes that those run on."""

import time
from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace

from drainproof.budgets import Budgets
from drainproof.history.records import (
    Allocation,
    Deployment,
    Event,
    Gap,
    JobKey,
    JobState,
    NodeState,
    Service,
)
from drainproof.history.tape import Tape, reaches
from drainproof.live import budgeted
from drainproof.live.booting import Booting
from drainproof.live.upkeep import Upkeep
from drainproof.model.timers import BATCH, SOON
from drainproof.nomad.api.calls import Api
from drainproof.nomad.visiting.survey import ListedAllocation, Survey, in_parallel

_JUST_ENDED = SOON + BATCH  # the drainer may yet act on what it saw of such an allocation


class Recording(Tape):
    """It joins a node when that begins to drain, and with it the node's jobs.

    What it reads on joining is recorded as `found`, and so are the events that were on their way meanwhile.
    """

    def __init__(self, survey: Survey, named: Collection[str], index: int, budgets: Budgets) -> None:
        super().__init__()
        self.joined: set[str] = set()
        self.booting, self._upkeep = Booting(survey), Upkeep(survey)
        self._has_budget = partial(budgeted.has_one, budgets)
        self._survey, self._named = survey, named
        self._looked: dict[JobKey, int] = {}  # the index up to which its changes may have been read already
        self._found: dict[str, Allocation] = {}  # as each that ran already was first seen
        self._at, self._index = time.time(), index
        self.began_at = self._at
        listed = survey.nodes()
        self._fleet = {node.state.id: node.state for node in listed}
        for state in in_parallel(survey.node, [node.state.id for node in listed if node.draining]):
            self._fleet |= {state.id: state} if state else {}
        for state in list(self._fleet.values()):
            if state.id in named or (state.drain and not named):
                self._join(state.id)

    @property
    def is_idle(self) -> bool:
        """It has neither a drain, nor a gap that could hide one."""
        return not any(isinstance(r, Gap) or (isinstance(r, NodeState) and r.drain) for r in self.records)

    def take(self, events: list[Event]) -> None:
        """One frame."""
        self._index = max([self._index, *(event.index for event in events)])
        for event in events:
            if isinstance(event, NodeState):
                self._take_node(event)
            elif isinstance(event, Allocation):
                self._take_allocation(event)
            elif isinstance(event, JobState):
                self._take_job(event)
            elif isinstance(event, Deployment | Service) and (event.namespace, event.job_id) in self.jobs:
                self.keep(event)

    def _take_node(self, state: NodeState) -> None:
        before = self._fleet.get(state.id)
        if before and state.index <= before.index:
            return
        if state.drain and not (before and before.drain) and (state.id in self.nodes or not self._named):
            self._fleet.setdefault(state.id, replace(state, drain=None))
            self._at = max(self._at, state.at - 1e-3)
            self._join(state.id)
        self._fleet[state.id] = state
        if state.id in self.nodes:
            if before and before.drain and not state.drain:  # what was deleted must not seem to outlive it
                self._note_removals(a for a in self.allocations.values() if a.node_id == state.id)
            self.keep(state)

    def _take_job(self, state: JobState) -> None:
        if (before := self.jobs.get(state.job_key)) and state.index > before.index:
            self.keep(state)
            if state.purged:
                self._note_removals(a for a in self.allocations.values() if a.job_key == state.job_key)

    def _take_allocation(self, state: Allocation) -> None:
        if state.job_key not in self.jobs and state.node_id in self.joined and not state.ended:
            self._join_jobs([state.job_key])
        job, before = self.jobs.get(state.job_key), self.allocations.get(state.id)
        if not job or (before and state.index <= before.index) or (state.ended and not before):
            return
        if before or self._matters(state, job):
            unseen = not before and (state.status != "pending" or state.marked or not state.live)
            self._note_node(state.node_id)
            self.keep(replace(state, found=unseen or state.index <= self._looked[state.job_key]))

    def _matters(self, state: Allocation, job: JobState) -> bool:
        """Of a system job's allocations on other nodes, only its witnesses do, unless it has a budget."""
        return state.node_id in self._fleet and (
            state.node_id in self.joined or "sys" not in job.type or self._has_budget(job, state.group)
        )

    def _join(self, node_id: str) -> None:
        self.joined.add(node_id)
        since = self._survey.now() - _JUST_ENDED
        residents = [r for r in self._survey.residents(node_id) if _is_current(r.state, since)]
        self._join_jobs({r.state.job_key for r in residents})
        self._note_node(node_id)

    def _join_jobs(self, keys: Iterable[JobKey]) -> None:
        since, keys = self._survey.now() - _JUST_ENDED, sorted(keys)
        hosts = set()
        for key, (job, listed) in zip(keys, in_parallel(self._read_job, keys), strict=True):
            if not job:
                continue
            indexes = [self._looked.get(key, 0), job.index, *(a.state.index for a in listed)]
            wanted = [
                a
                for a in listed
                if a.state.id not in self.allocations and a.created_index <= self._index
                if _is_current(a.state, since) and self._matters(a.state, job)
            ]
            wanted += (a for a in self._witnesses(job, listed) if not self._has_budget(job, a.state.group))
            if wanted or key not in self.jobs:
                self._looked[key] = max(indexes)
                self._note_versions(self.jobs.get(key, job), wanted)
                hosts |= {a.state.node_id for a in wanted}
        for node_id in sorted(hosts):
            self._note_node(node_id)

    def _witnesses(self, job: JobState, listed: list[ListedAllocation]) -> list[ListedAllocation]:
        """One of each group of a system job that runs on a node that stays, to show that it still serves."""
        staying = {id for id, node in self._fleet.items() if not node.drain} - self.joined - {*self._named}
        elsewhere = [a for a in listed if a.state.node_id in staying] if job.type == "system" else []
        running = sorted(
            (a for a in elsewhere if a.state.live and a.state.status == "running"),
            key=lambda a: a.state.id in self.allocations,
        )
        return [a for a in {a.state.group: a for a in running}.values() if a.state.id not in self.allocations]

    def _read_job(self, key: JobKey) -> tuple[JobState | None, list[ListedAllocation]]:
        return self._survey.job(key), self._survey.allocations_of(key)

    def _note_versions(self, job: JobState, listed: list[ListedAllocation]) -> None:
        """Each allocation follows the version of the job that it runs, and the present version comes last."""
        for version in sorted({a.job_version for a in listed} - {job.version}):
            states = [a.state for a in listed if a.job_version == version]
            older = self._survey.resident(states[0].id, states[0].namespace)
            self._find(older.job if older else job, *states)
        self._find(job, *(a.state for a in listed if a.job_version == job.version))

    def _note_node(self, node_id: str) -> None:
        if node_id not in self.nodes:
            state = self.nodes[node_id] = self._fleet[node_id]
            if (
                state.drain and node_id not in self.joined
            ):  # or its drain would seem to have nothing to wait for
                self._join(node_id)
            self._at += 1e-6
            self.records.append(replace(state, at=self._at, found=True))

    def _find(self, *events: Event) -> None:
        for event in events:
            self.keep(replace(event, at=self._at + 1e-6, found=True))

    def keep(self, event: Event) -> None:
        """What was found has no time of its own, so nothing may come before it that we learnt later."""
        self._at = event.at if event.at >= self._at else self._at + 1e-6
        super().keep(event := replace(event, at=self._at))
        if isinstance(event, Allocation) and event.found and event.status == "running":
            self._found.setdefault(event.id, event)

    def note_checks(self) -> None:
        self.records += self.booting.news([a for a in self.allocations.values() if not a.found], self.jobs)
        self.records += self._upkeep.news(filter(self._is_counted_on, self._found.values()), self.allocations)

    def _is_counted_on(self, state: Allocation) -> bool:
        job = self.jobs[state.job_key]
        checked = state.group in job.groups and job.groups[state.group].has_checks
        return checked and self._has_budget(job, state.group)

    def note_deletions(self) -> None:
        """Nomad deletes jobs, allocations and services without an event. Only what is ending can be hit."""
        listed_at = time.time()
        self._note_removals(self.allocations.values())
        for service in list(self.services.values()):
            owner = self.allocations.get(service.allocation_id)
            if service.registered and owner and owner.ended:
                registered = Api(self._survey.http).services(service.name, service.namespace)
                if service.id not in {other.id for other in registered}:
                    self.keep(replace(service, at=self._at + 1e-6, registered=False))
        self._at = max(self._at, listed_at)  # whatever is missing next time was still there now

    def _note_removals(self, among: Iterable[Allocation]) -> None:
        stopping = [a for a in among if not a.ended and not self._is_wanted(a)]
        keys = sorted({a.job_key for a in stopping})
        for key, (job, listed) in zip(keys, in_parallel(self._read_job, keys), strict=True):
            if not job and not self.jobs[key].purged:
                self.keep(replace(self.jobs[key], at=self._at + 1e-6, stopped=True, purged=True, found=False))
            for state in stopping:
                if state.job_key == key and state.id not in {a.state.id for a in listed}:
                    self.keep_removal(state, self._at + 1e-6)

    def _is_wanted(self, state: Allocation) -> bool:
        return state.live and not self.jobs[state.job_key].stopped

    def has_missed(self, resumed_at: int) -> bool:
        """Whether anything of its own changed before that index, in events that it never got."""
        states: list[NodeState | Allocation] = [
            node.state
            for node in self._survey.nodes()
            if (known := self._fleet.get(node.state.id)) and known.last_drain != node.state.last_drain
            if node.state.id in self.nodes or not self._named
        ]
        states += filter(None, in_parallel(self._survey.node, self.nodes))
        for key, (job, listed) in zip(self.jobs, in_parallel(self._read_job, self.jobs), strict=True):
            new = (a.state for a in listed if a.state.index > self._index)
            states += [state for state in new if self._matters(state, job or self.jobs[key])]
        seen: dict[str, NodeState | Allocation] = {**self._fleet, **self.allocations}
        return any(s.index != resumed_at and not reaches(seen.get(s.id), s) for s in states)


def _is_current(state: Allocation, since: float) -> bool:
    return not state.ended or state.modified_at > since
