from collections.abc import Iterator

from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule


@rule(
    "lost-means-down", "an allocation is given up as lost only with its node", traits={"job_type": JOB_TYPES}
)
def lost_means_down(timeline: Timeline) -> Iterator[Observation]:
    """The other rules excuse much for a lost allocation, so that has to be true.

    Its node may be back by the time the scheduler acts.
    """
    for life in timeline.lives.values():
        if life.lost and not life.lost.found:
            states = timeline.node_during(life.placed.node_id, life.placed.at, life.lost.at)
            if any(state.status != "ready" for state in states):
                yield HELD
            elif states:
                message = f"{timeline.label(life.lost.id)} was given up while {states[-1].name} was ready"
                yield Violation(message, [states[-1], life.lost], {"job_type": life.job_type}, lives=[life])
