from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.model import drainer
from drainproof.model.timers import HEALTHY_DEADLINE, TAKEN_UP


@rule(
    "health-comes", "a replacement that runs is found healthy or unhealthy, so its drain can go on", traits={}
)
def health_comes(timeline: Timeline) -> Iterator[Observation]:
    """By its min_healthy_time if nothing else can hold that up, and otherwise by its healthy_deadline."""
    for new in timeline.lives.values():
        old = timeline.lives.get(new.placed.previous_id or "")
        running = new.first(lambda state: state.status == "running")
        if (
            not (old and old.drained and running and drainer.paces(new.job) and new.groups)
            or new.placed.found
        ):
            continue
        over = new.first(
            lambda state: state.healthy is not None or not state.live or state.status == "unknown"
        )
        # An update in place has its health found anew.
        since = max(running.at, new.jobs_until(over.at if over else timeline.end.at)[-1].at)
        due = timeline.due(since, _longest(new) + timeline.allow(TAKEN_UP), node_id=running.node_id)
        if (until := over.at if over else timeline.end.at) > due:
            message = (
                f"{timeline.label(running.id)} had run for {until - running.at:.1f} s with its health unset"
            )
            yield Violation(message, [running, over], late=(since, due), lives=[new])
        elif over and over.healthy is not None:
            yield HELD


def _longest(life: Life) -> float:
    """client/allochealth/tracker.go: watchTaskEvents"""
    plain = all(g.essence and not g.has_checks and len(g.tasks) == 1 for g in life.groups)
    steady = not any(s.in_deployment or any(t.restarts for t in s.tasks.values()) for s in life.states)
    if plain and steady:
        return max(group.min_healthy_time for group in life.groups)
    return max(group.healthy_deadline or HEALTHY_DEADLINE for group in life.groups)
