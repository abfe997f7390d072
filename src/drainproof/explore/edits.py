"""Takes steps out of a schedule, and leaves one that still makes sense."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from drainproof.explore.step import Step


def without(steps: Iterable[Step], cut: Collection[int]) -> list[Step]:
    """Also without what concerns a job that no step runs. The other steps keep their moments."""
    kept: list[Step] = []
    jobs: set[str | None] = {None}
    gap = no_gap = Step()  # the moment of the steps that were cut since the last one kept
    for position, step in enumerate(steps):
        if step.of not in jobs:
            step = replace(step, when=None, of=None)
        if not step.when and (gap.when or gap.after):
            step = replace(step, when=gap.when, of=gap.of, after=round(gap.after + step.after, 3))
        if position in cut or (step.job in jobs) == (step.do == "run"):
            gap = step
        else:
            kept.append(step)
            jobs.add(step.job)
            gap = no_gap
    return kept
