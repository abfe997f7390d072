"""Chooses the next schedule by what the earlier ones showed."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from random import Random
from typing import NamedTuple

from drainproof.explore import twin
from drainproof.explore.corpus import Corpus, Entry
from drainproof.explore.generate import generate
from drainproof.explore.mutate import mutate
from drainproof.explore.schedule import Schedule

_FRESH = 0.25  # of all schedules at least, so that what the corpus lacks still gets its turn
_FEW = 20  # with no more parents than this, most are fresh
_CANDIDATES = 20
_PARENTS = 4
_MUTANTS = 5  # of each parent. To make one takes a thousandth of the time that it takes to play one
_FADING = 0.85  # the later a step, the less likely that the job's first allocations are still there

Aim = tuple[object, ...]


class Search:
    """Mutates schedules that showed rare behaviours, and plays the candidate that tries most that is new."""

    def __init__(
        self, corpus: Corpus, seed: int, *, faults: bool, blind: bool = False, uses_twins: bool = True
    ) -> None:
        self._corpus, self._faults, self._blind, self.uses_twins = corpus, faults, blind, uses_twins
        self._random = Random(seed)
        self._unplayed = [] if blind else list(filter(self._is_allowed, corpus.unplayed))
        tried = Counter(aim for entry in corpus.entries for aim in _aims(entry.schedule))
        about = _is_about_clients if uses_twins else bool
        self._twin = _Lane(twin.fit, bool, _drawn(seed, faults), tried)
        self._clients = _Lane(lambda s: s if about(s) else None, about, _drawn(seed, faults), tried.copy())

    def for_twin(self) -> Schedule:
        return self._next(self._twin)

    def for_clients(self) -> Schedule:
        return self._unplayed.pop() if self._unplayed else self._next(self._clients)

    def _next(self, lane: "_Lane") -> Schedule:
        parents = [
            entry
            for entry in self._corpus.entries
            if self._is_allowed(entry.schedule) and lane.breeds(entry.schedule)
        ]
        blindly = self._blind or self._random.random() < max(_FRESH, _FEW / (_FEW + len(parents)))
        schedule = None if blindly else self._best_mutant(parents, lane)
        fresh = filter(None, map(lane.fit, lane.fresh))
        schedule = schedule or max(islice(fresh, 1 if self._blind else _CANDIDATES), key=lane.promise)
        lane.tried.update(_aims(schedule).keys())
        return schedule

    def _is_allowed(self, schedule: Schedule) -> bool:
        return self._faults or not any(step.fault for step in schedule.steps)

    def _best_mutant(self, entries: list[Entry], lane: "_Lane") -> Schedule | None:
        random = self._random
        mutants = [
            (mutant, parent)
            for parent in random.choices(entries, list(map(self._worth, entries)), k=_PARENTS)
            for other in random.choices(entries, k=_MUTANTS)
            if (mutant := lane.fit(mutate(random, parent.schedule, other.schedule, faults=self._faults)))
        ]
        if not mutants:
            return None
        best, parent = max(mutants, key=lambda mutant: lane.promise(mutant[0]))
        parent.children += 1
        return best

    def _worth(self, entry: Entry) -> float:
        rarity = sum(1 / self._corpus.seen[behaviour] for behaviour in entry.behaviours)
        return (1 + rarity) ** 2 / (1 + entry.children)


class _Lane(NamedTuple):
    """Twins, or real clients."""

    fit: Callable[[Schedule], Schedule | None]  # as it is played there, if at all
    breeds: Callable[[Schedule], bool]  # whether it may be a parent there
    fresh: Iterator[Schedule]
    tried: Counter[Aim]

    def promise(self, schedule: Schedule) -> float:
        novelty = sum(weight / (1 + self.tried[aim]) ** 2 for aim, weight in _aims(schedule).items())
        return novelty / _cost(schedule)


def _drawn(seed: int, faults: bool) -> Iterator[Schedule]:
    return (generate(seed, number, faults=faults) for number in count())


def _is_about_clients(schedule: Schedule) -> bool:
    return bool(schedule.profile) or any(step.needs_clients or step.volume for step in schedule.steps)


def _aims(schedule: Schedule) -> dict[Aim, float]:
    """Which steps meet which kind of work in a row, each with how likely that is to come about."""
    aims: dict[Aim, float] = {}
    drained = {step.node for step in schedule.steps if step.drains}
    for position, job in enumerate(schedule.steps):
        nodes = {job.node} if job.node else set(range(1, schedule.clients + 1))
        if job.do != "run" or not nodes & drained:
            continue
        trait = next(
            (name for name in ("volume", "disk", "helper", "shutdown_delay") if getattr(job, name)), ""
        )
        lingers = job.stop_seconds + job.shutdown_delay + job.group_delay > 1
        last: object = None
        weight = 1.0 if job.node or job.type != "batch" else 0.5
        for step in schedule.steps[position + 1 :]:
            weight *= _FADING ** (step.after + (2 if step.when in ("ended", "complete", "healthy") else 0))
            if step.meets(job, nodes):
                this = step.do, step.force, step.when in ("marked", "told-to-stop")
                aims.setdefault((job.type, trait, last, this), weight)
                last = this
                ends_it = step.force or step.do in ("stop", "purge")
                weight *= 0.4 if ends_it and not lingers else _FADING
    return aims


def _cost(schedule: Schedule) -> float:
    """Roughly, in seconds of waiting. Most of it stands for CPU, which is what limits a search."""
    steps = sum(step.cost + step.after + bool(step.when) for step in schedule.steps)
    return 10 + schedule.clients + (4 if schedule.has_volumes else 0) + steps
