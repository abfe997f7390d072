from collections.abc import Iterator

from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.judging.rules.marks import window
from drainproof.model.timers import BATCH


@rule(
    "only-drained-nodes",
    "the drainer moves work only off a node that is draining",
    traits={"job_type": JOB_TYPES},
)
def only_drained_nodes(timeline: Timeline) -> Iterator[Observation]:
    """Except by a decision that it had made, and had yet to commit, when the drain ended.

    Not exercised by a history that cannot always tell its marks from those made by hand.
    """
    for life in () if timeline.header.hides_stops_by_hand else timeline.lives.values():
        if mark := life.drained:
            since = mark.at - window(timeline) - 2 * BATCH
            if timeline.drains_between(mark.node_id, since, mark.at):
                yield HELD
            elif mark is not life.placed and not (life.placed.found and life.placed.at > since):
                node = timeline.node_at(mark.node_id, mark.at)
                name = timeline.node_name(mark.node_id)
                message = f"{timeline.label(mark.id)} was marked for migration while {name} was not draining"
                yield Violation(
                    message, [node, mark], {"job_type": life.job_type}, (since, mark.at), lives=[life]
                )
