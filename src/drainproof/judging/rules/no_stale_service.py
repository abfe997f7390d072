from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.listings import TRAITS, due_out, traits_of
from drainproof.model.timers import CLIENT_ACTS


@rule(
    "no-stale-service",
    "discovery does not keep listing a task that has ended",
    traits=TRAITS,
)
def no_stale_service(timeline: Timeline) -> Iterator[Observation]:
    """Faults of the servers, of the client and of its Consul agent excuse lateness while they last."""
    for life in timeline.lives.values():
        for *_, service in life.services.values():
            task = life.owner_of(service)
            ended_at = _ended_at(life, task)
            if ended_at is None:
                continue
            due = due_out(timeline, life, service, ended_at, CLIENT_ACTS)
            if (listed_until := timeline.end.at if service.registered else service.at) > due:
                yield Violation(
                    f"the service {service.name} of {timeline.label(life.placed.id)} was still listed "
                    f"{listed_until - ended_at:.1f} s after its {'task' if task else 'allocation'} had ended",
                    [life.stopped, life.ended, service],
                    traits_of(life, service),
                    late=(ended_at, due),
                    lives=[life],
                )
            elif not service.registered:
                yield HELD


def _ended_at(life: Life, task: str | None) -> float | None:
    """By the servers' account. A lost allocation's tasks may well run on."""
    if life.lost or life.last.status == "removed":
        return None
    if task and task in life.last.tasks and life.last.tasks[task].state == "dead":
        alive = [
            state.at for state in life.states if task not in state.tasks or state.tasks[task].state != "dead"
        ]
        return next(state.at for state in life.states if state.at > max(alive, default=0))
    return life.ended.at if life.ended else None
