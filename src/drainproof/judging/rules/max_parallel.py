from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import BATCH, HELD, Observation, Violation, rule
from drainproof.judging.rules.marks import is_forced, marking_drains, window


@rule("max-parallel", "a group migrates no faster than its migrate block allows, over all nodes")
def max_parallel(timeline: Timeline) -> Iterator[Observation]:
    """After each mark, `count - max_parallel` allocations are live, unmarked and have their health set.

    Unhealthy counts as set. The drainer decides a second before it commits, so an allocation that
    ended in between still counts. Except marks made by a deadline or force.
    """
    groups: dict[object, list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        if life.job_type == "service" and not life.goes_last:
            groups[life.placed.job_key, life.placed.group].append(life)
    for lives in groups.values():
        yield from _judge_group(timeline, lives)


def _judge_group(timeline: Timeline, lives: list[Life]) -> Iterator[Observation]:
    stays = [stay for life in lives for stay in _counts_as_serving(timeline, life)]
    starts, ends = sorted(start for start, _ in stays), sorted(end for _, end in stays)
    marks = sorted((life.marked for life in lives if life.marked), key=lambda mark: mark.at)
    waves = {
        mark.at: mark for mark in marks if marking_drains(timeline, mark) and not is_forced(timeline, mark)
    }
    for moment, mark in waves.items():
        needed = _needed(timeline, mark)
        serving = bisect_right(starts, moment) - bisect_right(ends, moment)
        if serving >= needed:
            if needed:
                yield HELD
            continue
        so_far = [other for other in marks if other.at <= moment][-4:]
        yield Violation(
            f"marking {timeline.label(mark.id)} left {serving} of its group in service, "
            f"where the migrate block keeps {needed}",
            [*(drain.start for drain in marking_drains(timeline, mark)), *so_far],
            {"earlier_mark_pending": any(_awaits_scheduler(timeline, other, moment) for other in so_far)},
        )


def _counts_as_serving(timeline: Timeline, life: Life) -> Iterator[tuple[float, float]]:
    if health := life.first(lambda state: state.healthy is not None):
        gone = life.first(lambda state: not state.live)
        marked_at = life.marked.at if life.marked else float("inf")
        until = min(marked_at, timeline.due(gone.at, window(timeline)) if gone else float("inf"))
        if health.at < until:
            yield health.at, until


def _needed(timeline: Timeline, mark: Allocation) -> int:
    """The least that any version of the job asked for while the drainer was deciding."""
    versions = timeline.job_states[mark.job_key]
    first = bisect_right(versions, mark.at - window(timeline) - BATCH, key=lambda job: job.at) - 1
    groups = (job.groups.get(mark.group) for job in versions[max(first, 0) :] if job.at <= mark.at)
    return min((max(0, g.count - g.max_parallel) if g and g.max_parallel else 0 for g in groups), default=0)


def _awaits_scheduler(timeline: Timeline, mark: Allocation, moment: float) -> bool:
    """Whether the scheduler had yet to act on this mark when the drainer decided on the one at `moment`."""
    state = timeline.lives[mark.id].state_at(max(mark.at, moment - BATCH - timeline.allow(0.25)))
    return mark.at < moment and state is not None and state.live
