"""What a drain has to wait for. Several rules must agree on that."""

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline


def awaited(timeline: Timeline, drain: DrainSpan) -> list[Life]:
    """Every allocation on the node, except those of system jobs and CSI plugins."""
    return [life for life in timeline.lives_in(drain) if not life.goes_last]
