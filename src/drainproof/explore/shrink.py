"""Makes a schedule as short as it can be while it still shows the same finding."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec.structs import replace

from drainproof.explore.schedule import Schedule, Step

# Given some schedules, yields those that showed the finding, as they do.
Reproduce = Callable[[Iterable[Schedule]], Iterator[Schedule]]


def shrink(schedule: Schedule, reproduce: Reproduce, budget: float) -> Iterator[Schedule]:
    """Yields ever shorter schedules, until two rounds find none or `budget` seconds have passed.

    A round tries its cuts in parallel. The first round without success may have lost a race.
    """
    give_up, fruitless = time.monotonic() + budget, 0
    while fruitless < 2 and time.monotonic() < give_up:
        candidates = (candidate for candidate in _cuts(schedule) if time.monotonic() < give_up)
        survivors = list(reproduce(candidates))
        fruitless = 0 if survivors else fruitless + 1
        if survivors:
            # What each cut could do without, they can often all do without together.
            common = _without(schedule, {n for survivor in survivors for n in _missing(schedule, survivor)})
            shortest = min(survivors, key=lambda survivor: len(survivor.steps))
            worth_trying = common and len(common.steps) < len(shortest.steps)
            schedule = next(reproduce([common] * 2), shortest) if common and worth_trying else shortest
            yield schedule


def _cuts(schedule: Schedule) -> list[Schedule]:
    """Without one step, without all that concerns a node, or without its end. The shortest come first."""
    steps = schedule.steps
    everything = range(len(steps))
    cuts: list[Collection[int]] = [[position] for position in everything]
    cuts += [[n for n in everything if steps[n].node == node] for node in range(1, schedule.clients + 1)]
    cuts.append(everything[-2:])
    candidates = dict.fromkeys(candidate for cut in cuts if cut and (candidate := _without(schedule, cut)))
    return sorted(candidates, key=lambda candidate: len(candidate.steps))


def _without(schedule: Schedule, cut: Collection[int]) -> Schedule | None:
    """The other steps keep their moments. None if no drain is left."""
    gone = {step.job for n, step in enumerate(schedule.steps) if n in cut and step.do == "run"}
    steps: list[Step] = []
    pause = 0.0
    for position, step in enumerate(schedule.steps):
        pause += step.after
        if position not in cut and step.job not in gone:
            steps.append(replace(step, after=round(pause, 3)))
            pause = 0.0
    return replace(schedule, steps=tuple(steps)) if any(step.do == "drain" for step in steps) else None


def _missing(schedule: Schedule, shorter: Schedule) -> Iterator[int]:
    """The positions of the steps that `shorter` lacks."""
    kept = [replace(step, after=0) for step in shorter.steps]
    for position, step in enumerate(schedule.steps):
        if kept and kept[0] == replace(step, after=0):
            kept.pop(0)
        else:
            yield position
