from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.stops import group_delay, running_at, undisturbed_stops

# For the client's request to be committed, and its event to arrive.
PROMPT = 1.5


@rule(
    "deregisters-first",
    "a service leaves discovery as its shutdown_delay begins, not as it ends",
    traits={"level": ("group", "task")},
)
def deregisters_first(timeline: Timeline) -> Iterator[Observation]:
    """For a service and a delay at the same level, group or task, if the delay is long enough to tell."""
    for life, stop in undisturbed_stops(timeline):
        for *_, service in life.services.values():
            task = life.owner_of(service)
            began, delay = _delay(life, stop, task)
            if not began or delay <= timeline.allow(PROMPT):
                continue
            due = timeline.due(max(began + timeline.header.clock_skew, stop.at), timeline.allow(PROMPT))
            if (listed_until := timeline.end.at if service.registered else service.at) > due:
                yield Violation(
                    f"the service {service.name} of {timeline.label(stop.id)} was still listed "
                    f"{listed_until - began:.1f} s into its shutdown_delay of {delay:g} s",
                    [stop, service, life.ended],
                    {"level": "task" if task else "group"},
                    late=(began, due),
                    lives=[life],
                )
            elif not service.registered:
                yield HELD


def _delay(life: Life, stop: Allocation, task: str | None) -> tuple[float | None, float]:
    """When the delay began, by the client's account, and its length."""
    told = {run.name: run.stopping_at for run in running_at(life, stop) if run.stopping_at}
    if task is None:  # the client turns to the tasks once the group's delay is over
        return (min(told.values()) - group_delay(life) if told else None), group_delay(life)
    delays = [group.tasks[task].shutdown_delay for group in life.groups if task in group.tasks]
    return told.get(task), 0 if life.skips_delay else min(delays, default=0)
