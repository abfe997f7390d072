"""Causes in the drainer's handling of deadlines and force."""

from drainproof.history.drains import DrainSpan, due_at
from drainproof.judging.causes.base import AT_ONCE, Case, cause
from drainproof.judging.rules.marks import window
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON


@cause
def later_deadline_pending(case: Case) -> bool:
    """Force is a deadline of zero, which the search for the next deadline can pass over for any other one.

    So nothing is forced, and another node's deadline is pending for as long as that lasts.
    """
    timeline, drain = case.timeline, case.drain
    if not drain or not (forced := [term for term in drain.terms() if term[1].force]):
        return False
    update, _, until = forced[0]
    until = min(until, timeline.end.at) - timeline.allow(SOON)
    batch = (life.drained for life in timeline.lives_in(drain) if drainer.lets_finish(life.job))
    if any(mark and update.at < mark.at < until for mark in batch):
        return False
    covered = update.at + timeline.allow(AT_ONCE)
    others = (other for other in timeline.drains_during(update.at, until) if other is not drain)
    for start, end in sorted(span for other in others for span in _deadline_pending(other)):
        if start <= covered:
            covered = max(covered, end)
    return covered >= until


def _deadline_pending(drain: DrainSpan) -> list[tuple[float, float]]:
    return [
        (update.at, min(until, due_at(update))) for update, spec, until in drain.terms() if spec.deadline_at
    ]


@cause
def earlier_deadline_in_flight(case: Case) -> bool:
    """The drain before it came due, and ended in another way before the drainer had acted on that."""
    timeline, drain = case.timeline, case.drain
    if not (drain and drain.deadline_reached):
        return False
    since = drain.ended_at - window(timeline) - 2 * BATCH
    return any(
        any(since < due_at(update) <= until for update, _, until in earlier.terms())
        and (len(earlier.updates) > 1 or not earlier.deadline_reached)
        for earlier in timeline.drains_between(drain.node_id, since, drain.start.at)
        if earlier is not drain
    )
