from collections.abc import Iterator

from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.stops import EARLY


@rule(
    "health-waits",
    "a replacement counts as healthy only after its migrate block's min_healthy_time",
    traits={},
)
def health_waits(timeline: Timeline) -> Iterator[Observation]:
    """Except in a deployment, where the update block decides."""
    for new in timeline.lives.values():
        old = timeline.lives.get(new.placed.previous_id or "")
        wanted = min((group.min_healthy_time for group in new.groups), default=0)
        if (
            new.placed.found
            or not (old and old.drained and wanted and new.started_at)
            or any(s.in_deployment for s in new.states)
        ):
            continue
        health = new.first(lambda state: state.healthy)
        started_at = min(
            filter(None, (task.started_at for task in (health or new.last).tasks.values())), default=None
        )
        if (
            health
            and started_at
            and (took := health.at - started_at) + timeline.header.clock_skew < wanted - EARLY
        ):
            message = f"{timeline.label(health.id)} counted as healthy after {took:.1f} s of its {wanted:g} s"
            yield Violation(message, [new.placed, *new.notes[:1], health], lives=[new])
        else:
            yield HELD
