"""A draft as the twin played it, and what that cost each group."""

import math
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from drainproof.budgets import Budget
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.model import serving
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.planning.case import Case
from drainproof.planning.drafting import Draft
from drainproof.planning.stakes import Obstacle, Part
from drainproof.rehearse import findings, rehearsal, state
from drainproof.rehearse.costs import Cost
from drainproof.rehearse.play import Outcome, Plan, play
from drainproof.support.builds import Build

_ACCEPTABLE = ("disk-lost", "volume-stranded", "batch-cut-short")


class Standing(NamedTuple):
    """Of a group that the plan touches."""

    cost: Cost
    budget: Budget

    @property
    def key(self) -> GroupKey:
        return self.cost.job.key, self.cost.group.Name

    @property
    def serves(self) -> bool:
        return self.cost.job.Type in serving.JOB_TYPES

    @property
    def outage(self) -> float:
        return math.inf if self.cost.is_open_ended else self.cost.outage

    @property
    def worst_at(self) -> float:
        served = self.cost.served
        if served.gaps:
            return max(served.gaps, key=lambda gap: gap[1] - gap[0])[0]
        return next(at for at, level in served.changes if level == served.fewest)


class Harm(NamedTuple):
    obstacle: Obstacle
    nodes: list[str]  # in whose drains it happened


@dataclass(frozen=True)
class Proof:
    case: Case
    draft: Draft
    plan: Plan
    outcome: Outcome
    log: str

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.outcome.history)

    @cached_property
    def standings(self) -> list[Standing]:
        lives = availability.by_group(self.timeline)
        costs = (
            Cost(self.timeline, job, group, lives[job.key, group.Name], self.plan.times)
            for job in self.plan.jobs
            for group in job.TaskGroups
        )
        return [Standing(cost, self.case.budget(cost.job, cost.group)) for cost in costs if cost.is_touched]

    def wave_at(self, moment: float) -> int:
        """From 0. One that never ended is the last."""
        ends = [played.settled for played in self.outcome.played]
        return min(bisect_right(ends, moment), len(self.plan.steps) - 1)

    @cached_property
    def moves(self) -> list[int]:
        """In each wave."""
        moves = [0] * len(self.plan.steps)
        for standing in self.standings:
            for life in standing.cost.drained if standing.cost.job.Type == "service" else ():
                moves[self.wave_at(life.drained.at if life.drained else 0)] += 1
        return moves

    @cached_property
    def harms(self) -> list[Harm]:
        return [harm for each in self.standings for harm in self._harms(each)]

    def _harms(self, standing: Standing) -> Iterator[Harm]:
        yield from list(self._breaches(standing)) or self._shortfall(standing)
        yield from self._findings(standing)

    def _breaches(self, standing: Standing) -> Iterator[Harm]:
        """One for each wave that broke the budget."""
        cost, budget = standing
        changes = cost.served.changes if standing.serves and cost.served.first else []
        breaches: dict[int, Harm] = {}
        for n, (at, level) in enumerate(changes):
            if level < min(max(budget.min_available, 1), cost.served.first):
                outage = (changes[n + 1][0] if changes[n + 1 :] else math.inf) - at
                outage = 0.0 if level else math.inf if cost.is_open_ended else outage
                if text := budget.breach(level, outage):
                    wave = self.wave_at(at)
                    breaches.setdefault(wave, self._harm(standing, "budget", text, wave, level, outage))
        yield from breaches.values()

    def _shortfall(self, standing: Standing) -> Iterator[Harm]:
        """That the draft did not foresee."""
        unforeseen = standing.key in self.outcome.no_room.keys() - self.draft.stranded
        if unforeseen and (shortfall := standing.cost.shortfall):
            drain, missing = shortfall
            text = f"{missing} of its {standing.cost.group.Count} would have no node"
            yield self._harm(standing, "unplaceable", text, self.wave_at(drain.start.at))

    def _findings(self, standing: Standing) -> Iterator[Harm]:
        """Those that no budget covers."""
        cost = standing.cost
        late = [life for life, _ in cost.overstays()]
        if late or not standing.serves or state.is_kept_by(cost.group):
            for finding in findings.of(cost, self.outcome.no_room.get(standing.key, ""), standing.budget):
                kind = finding.name
                if kind == "holds-drain" or (
                    kind in _ACCEPTABLE and not self.case.accepts(standing.key, kind)
                ):
                    life = (late if kind == "holds-drain" else cost.drained)[0]
                    wave = self.wave_at(cost.drains_of(life)[0].start.at)
                    text = finding.message.partition(". ")[0]  # what follows is a cure that we have not tried
                    yield self._harm(standing, kind, text[0].lower() + text[1:], wave)

    def _harm(
        self,
        standing: Standing,
        kind: findings.Name,
        text: str,
        wave: int,
        fewest: int = 0,
        outage: float = 0.0,
    ) -> Harm:
        nodes = [node.ID for node in self.plan.steps[wave].nodes]
        its_own = [life.placed.node_id for life in standing.cost.lives if life.placed.node_id in nodes]
        if no_room := self.outcome.no_room.get(standing.key):
            text += f" ({no_room})"
        met = [life for life in standing.cost.drained if life.placed.node_id in nodes]
        part = Part(len(met), stranded=int(bool(no_room)))
        suspects = [life.placed.node_id for life in met] or its_own or nodes
        return Harm(Obstacle(standing.key, kind, text, part, fewest, outage), list(dict.fromkeys(suspects)))


def plan_of(case: Case, draft: Draft) -> Plan:
    return Plan(
        snapshot=case.snapshot,
        new=case.scaled,
        steps=draft.steps,
        request=DrainRequest(deadline=case.deadline if case.deadline < math.inf else None),
        times=case.times,
        repeats=True,
        gathers=True,
    )


def rehearse(case: Case, draft: Draft, build: Build, abandoned: threading.Event) -> Proof | None:
    """None if there is no wave."""
    if not draft.steps:
        return None
    with rehearsal.opened(build) as twin:
        outcome = play(twin, plan := plan_of(case, draft), abandoned)
        return Proof(case, draft, plan, outcome, "".join(twin.logs().values()))
