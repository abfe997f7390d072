"""Shrinks all new findings at once, within one budget, and then measures how often each reproduces."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, repeat

from drainproof.explore.discoveries import Discoveries, Discovery
from drainproof.explore.runner import Attempt, Runner, each_of
from drainproof.explore.schedule import Schedule
from drainproof.explore.simplify import Simplifier

_FOR_RATES = 0.3  # of the budget


def shrink_all(runner: Runner, found: Discoveries, budget: float, tries: int) -> Iterator[Discovery]:
    """Yields each finding that is met on the way, or that has become simpler. New ones are shrunk too."""
    give_up = time.monotonic() + budget
    turns = deque((d, Simplifier(d.schedule, d.hints)) for d in found.new)

    def candidate() -> Schedule | None:
        for _ in range(len(turns)):
            turns.rotate(-1)
            if schedule := turns[-1][1].propose():
                return schedule
        return None

    with closing(runner.run(candidate, budget * (1 - _FOR_RATES))) as attempts:
        for attempt in attempts:
            changed = found.add(attempt)
            for discovery, simplifier in turns:
                simplifier.hear(attempt.schedule, shown=discovery.is_in(attempt))
            turns += [(d, Simplifier(d.schedule, d.hints)) for d in changed if d.is_new and d.sightings == 1]
            yield from changed
    yield from _measure(runner, found, give_up - time.monotonic(), tries)


def _measure(runner: Runner, found: Discoveries, budget: float, tries: int) -> Iterator[Discovery]:
    schedules = dict.fromkeys(discovery.schedule for discovery in found.new)
    runs: Counter[Schedule] = Counter()
    shown: Counter[int] = Counter()

    def count(attempt: Attempt) -> None:
        runs[attempt.schedule] += 1
        for discovery in found.new:
            if discovery.schedule == attempt.schedule:
                shown[id(discovery)] += discovery.is_in(attempt)
                discovery.note_rate(shown[id(discovery)], runs[attempt.schedule])

    with closing(runner.run(each_of(chain.from_iterable(repeat(schedules, tries))), budget)) as attempts:
        for attempt in attempts:
            yield from found.add(attempt)
            count(attempt)
