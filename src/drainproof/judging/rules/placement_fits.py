from collections.abc import Iterator

from drainproof.history.records import Fit, Misfit
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule


@rule(
    "placement-fits",
    "work is placed only where there is room for it, and where its distinct constraints allow it",
    needs_every_event=False,
    traits={"lacking": ()},
)
def placement_fits(timeline: Timeline) -> Iterator[Observation]:
    """By our own reckoning, for the allocations that are live at the end."""
    for misfit in {misfit.allocation_id: misfit for misfit in timeline.all(Misfit)}.values():
        if life := timeline.lives.get(misfit.allocation_id):
            yield Violation(
                f"{timeline.label(life.placed.id)} was placed on {timeline.node_name(life.placed.node_id)}, "
                f"where it does not fit beside the others: {misfit.lacking}",
                [life.placed, misfit],
                {"lacking": misfit.lacking},
                lives=[life],
            )
    if timeline.all(Fit) and any(life.last.live for life in timeline.lives.values()):
        yield HELD
