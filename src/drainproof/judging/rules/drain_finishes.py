from bisect import bisect_left
from collections.abc import Iterator

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import ENDINGS, HELD, Observation, Violation, rule
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON

_FATES = (
    "none", "sysbatch", "job-purged", "collected", "stopping-before-drain", "stopping-at-election",
    "ended-during-batch",
)  # fmt: skip


@rule(
    "drain-finishes",
    "a node with nothing left to wait for does not stay draining",
    traits={"last_allocation": (*_FATES, *ENDINGS)},
)
def drain_finishes(timeline: Timeline) -> Iterator[Observation]:
    """Whatever emptied the node. Except while the servers recover from a fault.

    Not exercised where the nodes run allocations that the history leaves out.
    """
    if timeline.header.foreign_work:
        return
    marks = sorted(life.marked.at for life in timeline.lives.values() if life.marked)
    for drain in timeline.drains:
        lives = drainer.awaited(timeline.lives_in(drain))
        ends = [(end.at, life) for life in lives if (end := _final_end(life))]
        if len(ends) < len(lives):
            continue
        empty_at, last = max([(drain.start.at, None), *ends], key=lambda end: end[0])
        due = timeline.due(empty_at, timeline.allow(SOON))
        if (until := min(drain.ended_at, timeline.end.at)) > due:
            yield Violation(
                f"{drain.start.name} was still draining {until - empty_at:.1f} s after it had become empty",
                [drain.start, _final_end(last) if last else None, drain.end],
                {"last_allocation": _fate(timeline, drain, last, marks)},
                late=(empty_at, due),
                drain=drain,
                lives=[last] if last else [],
            )
        elif drain.completed:
            yield HELD


def _final_end(life: Life) -> Allocation | None:
    """A lost allocation holds a drain again if its client comes back and reports it alive."""
    alive_at = max((state.at for state in life.states if not state.ended), default=0) if life.lost else 0
    return life.first(lambda state: state.ended and state.at > alive_at)


def _fate(timeline: Timeline, drain: DrainSpan, life: Life | None, marks: list[float]) -> str:
    """What was special about the allocation whose end the drainer overlooked."""
    if life is None or (end := _final_end(life)) is None:
        return "none"
    if life.job_type == "sysbatch":
        return "sysbatch"
    if life.purged_before(end.at):
        return "job-purged"
    if end.status == "removed":
        return "collected"
    if life.stopped and life.stopped.at < drain.start.at + timeline.allow(0.1) and end.status != "lost":
        return "stopping-before-drain"
    since = (life.marked or life.stopped or end).at - BATCH  # a later mark is the new leader's own
    outages = timeline.outages_during(life.stopped.at, end.at) if life.stopped else ()
    losses = {fault.at for fault in timeline.between(Fault, since, end.at) if fault.name != "start"}
    if any(outage.scope == "servers" and outage.start in losses for outage in outages):
        return "stopping-at-election"
    next_mark = bisect_left(marks, end.at)
    if next_mark < len(marks) and marks[next_mark] - end.at <= BATCH + timeline.allow(0.5):
        return "ended-during-batch"
    return end.status
