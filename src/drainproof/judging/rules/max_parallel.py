from collections.abc import Iterator

from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import FLAG, HELD, Observation, Violation, rule
from drainproof.judging.rules.marks import is_forced, marking_drains
from drainproof.judging.rules.pacing import Pacing, paced_groups


@rule(
    "max-parallel",
    "a group migrates no faster than its migrate block allows, over all nodes",
    traits={"earlier_mark_pending": FLAG},
)
def max_parallel(timeline: Timeline) -> Iterator[Observation]:
    """After each mark, `count - max_parallel` allocations are live, unmarked and have their health set.

    So with `max_parallel = 0` only a surplus is marked. Unhealthy counts as set. The drainer decides a
    second before it commits, so an allocation that ended or was forced out in between still counts. Except
    marks made by hand, by a deadline or by force.
    """
    for lives in paced_groups(timeline):
        yield from _judge(timeline, Pacing(timeline, lives))


def _judge(timeline: Timeline, pacing: Pacing) -> Iterator[Observation]:
    waves = {m.at: m for m in pacing.marks if marking_drains(timeline, m) and not is_forced(timeline, m)}
    for moment, mark in waves.items():
        serving, needed = pacing.serving(moment), pacing.needed(mark)
        if serving < needed:
            so_far = pacing.latest_marks(moment, 4)
            yield Violation(
                f"marking {timeline.label(mark.id)} left {serving} of its group in service, "
                f"where the migrate block keeps {needed}",
                [*(drain.start for drain in marking_drains(timeline, mark)), *so_far],
                {"earlier_mark_pending": any(pacing.awaits_scheduler(other, moment) for other in so_far)},
                lives=[timeline.lives[mark.id]],
            )
        elif needed:
            yield HELD
