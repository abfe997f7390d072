from collections.abc import Iterator

from drainproof.history.records import Allocation, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule

# A plan is checked against the node, and committed a moment later.
IN_FLIGHT = 0.1


def was_in_flight(timeline: Timeline, placed: Allocation, closing: NodeState) -> bool:
    """By the server's stamp if that is earlier, since a busy server takes its time to commit a plan."""
    stamped_at = placed.modified_at + timeline.header.clock_skew if placed.modified_at else placed.at
    return min(placed.at, stamped_at) - closing.at <= timeline.allow(IN_FLIGHT)


@rule(
    "no-placement-on-ineligible",
    "nothing new is placed on a draining or ineligible node",
    traits={"node": ("draining", "ineligible"), "job_type": JOB_TYPES},
)
def no_placement_on_ineligible(timeline: Timeline) -> Iterator[Observation]:
    """Except by a plan that was already being committed when the node closed.

    A placement exercises the rule if some node was closed at the time.
    """
    closed: dict[str, NodeState] = {}
    for record in timeline.records:
        if isinstance(record, NodeState):
            if record.drain or not record.eligible:
                closed.setdefault(record.id, record)
            else:
                closed.pop(record.id, None)
        elif closed and (life := timeline.lives.get(getattr(record, "id", ""))) and record is life.placed:
            if life.placed.found:
                continue
            closing = closed.get(life.placed.node_id)
            if closing is None or was_in_flight(timeline, life.placed, closing):
                yield HELD
                continue
            node = timeline.node_at(closing.id, record.at) or closing
            state = "draining" if node.drain else "ineligible"
            yield Violation(
                f"{timeline.label(life.placed.id)} was placed on {node.name}, which was {state}",
                [closing, record],
                {"node": state, "job_type": life.job_type},
            )
