from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.listings import PROMPT, TRAITS, due_out, traits_of
from drainproof.judging.rules.stops import own_delay, running_at, undisturbed_stops


@rule(
    "deregisters-first",
    "a service leaves discovery as its shutdown_delay begins, not as it ends",
    traits=TRAITS,
)
def deregisters_first(timeline: Timeline) -> Iterator[Observation]:
    """For a service and a delay at the same level, group or task, if the delay is long enough to tell."""
    for life, stop in undisturbed_stops(timeline):
        for *_, service in life.services.values():
            task = life.owner_of(service)
            began, delay = _delay_began(life, stop, task), own_delay(life, task)
            if not began or delay <= timeline.allow(PROMPT):
                continue
            due = due_out(timeline, life, service, max(began + timeline.header.clock_skew, stop.at), PROMPT)
            if (listed_until := timeline.end.at if service.registered else service.at) > due:
                yield Violation(
                    f"the service {service.name} of {timeline.label(stop.id)} was still listed "
                    f"{listed_until - began:.1f} s into its shutdown_delay of {delay:g} s",
                    [stop, service, life.ended],
                    traits_of(life, service),
                    late=(began, due),
                    lives=[life],
                )
            elif not service.registered:
                yield HELD


def _delay_began(life: Life, stop: Allocation, task: str | None) -> float | None:
    """By the client's account."""
    told = {run.name: run.stopping_at for run in running_at(life, stop) if run.stopping_at}
    if task is None:  # the client turns to the tasks once the group's delay is over
        return min(told.values()) - own_delay(life, None) if told else None
    return told.get(task)
