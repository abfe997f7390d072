"""How many scenarios a machine gets through in a given time."""

import heapq
from collections.abc import Mapping, Sequence

CORE_SECONDS = 2.0  # what a scenario costs, mostly in starting its agents: see docs/reference/performance.md


def fitting(ranked: Mapping[str, Sequence[float]], budget: float, workers: int, cores: float) -> list[str]:
    """Takes the scenarios in their order, each with the seconds of its runs, if they would end in time.

    The first is always taken, since a run of nothing would tell nothing.
    """
    chosen: list[str] = []
    free_at, started = [0.0] * workers, 0
    for scenario, runs in ranked.items():
        then = list(free_at)
        for count, seconds in enumerate(runs, started):
            heapq.heapreplace(then, max(then[0], count * CORE_SECONDS / cores) + seconds)
        if not chosen or max(then) <= max(budget, *free_at):
            chosen.append(scenario)
            free_at, started = then, started + len(runs)
    return chosen
