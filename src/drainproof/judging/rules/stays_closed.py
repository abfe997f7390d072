from collections.abc import Iterator

from drainproof.history.timeline import Timeline, within
from drainproof.judging.rules.base import HELD, Observation, Violation, rule


@rule(
    "stays-closed",
    "a node is ineligible while it drains, and still is when the drain completes",
    traits={"drain": ("running", "complete")},
)
def stays_closed(timeline: Timeline) -> Iterator[Observation]:
    """Only cancelling the drain reopens it in the same step."""
    for drain in timeline.drains:
        states = [drain.start, *within(timeline.nodes[drain.node_id], drain.start.at, drain.ended_at)]
        if state := next((s for s in states if s.eligible and (s.drain or drain.completed)), None):
            when = "while it was draining" if state.drain else "when its drain completed"
            traits = {"drain": "running" if state.drain else "complete"}
            yield Violation(f"{state.name} was eligible {when}", [drain.start, state], traits, drain=drain)
        else:
            yield HELD
