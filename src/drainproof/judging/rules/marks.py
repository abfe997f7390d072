"""Why an allocation was marked for migration. Several rules must agree on that."""

from drainproof.history.drains import DrainSpan
from drainproof.history.records import Allocation, DrainSpec, NodeState
from drainproof.history.timeline import Timeline
from drainproof.model.timers import BATCH


def window(timeline: Timeline) -> float:
    """How long before a mark the drainer may have decided on it."""
    return BATCH + timeline.allow(1.5)


def marking_drains(timeline: Timeline, mark: Allocation) -> list[DrainSpan]:
    """The drains that may have made this mark."""
    return timeline.drains_between(mark.node_id, mark.at - window(timeline), mark.at)


def is_forced(timeline: Timeline, mark: Allocation) -> bool:
    """Whether a deadline or force may have made this mark, perhaps just before the recording began."""
    skew = timeline.header.clock_skew
    return any(
        drain.forced_from(skew) <= mark.at
        or (drain.start.found and mark.at < drain.start.at + window(timeline))
        for drain in marking_drains(timeline, mark)
    )


def terms_before(timeline: Timeline, event: Allocation | NodeState) -> list[DrainSpec]:
    """The terms of the node's drain under which the drainer may have decided on this event."""
    node_id, since = event.node_id if isinstance(event, Allocation) else event.id, event.at - window(timeline)
    drains = timeline.drains_between(node_id, since, event.at)
    return [
        spec
        for drain in drains
        for update, spec, until in drain.terms()
        if update.at <= event.at and until >= since
    ]
