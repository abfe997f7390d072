import math
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Service
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.listings import PROMPT, TRAITS, due_out, traits_of
from drainproof.judging.rules.stops import judged_stops, running_at


@rule(
    "spares-callers",
    "a task that discovery lists, or listed within its shutdown_delay, is not stopped under its callers",
    traits=TRAITS,
)
def spares_callers(timeline: Timeline) -> Iterator[Observation]:
    """For each service that had answered requests. Callers that lag more than the delay are owed nothing."""
    for life, stop in judged_stops(timeline):
        for events in life.services.values():
            service = events[-1]
            requests = [record for record in life.requests if record.service_id == service.id]
            task = life.owner_of(service)
            signalled_at = _signalled_at(timeline, life, stop, task)
            if not (signalled_at and any(not r.error and r.at < signalled_at for r in requests)):
                continue
            withdrawn = _withdrawal(events)
            listed_until, delay = withdrawn.at if withdrawn else math.inf, life.delay_of(task)
            due = due_out(timeline, life, service, signalled_at - delay, PROMPT)
            owed = [
                r for r in requests if r.until + r.slowest >= signalled_at and r.at < listed_until + delay
            ]
            if (failed := [record for record in owed if record.error]) and listed_until > due:
                when = (
                    f"{signalled_at - listed_until:.1f} s into its shutdown_delay of {delay:g} s"
                    if listed_until < signalled_at
                    else "while discovery listed it"
                )
                yield Violation(
                    f"{timeline.label(stop.id)} was stopped {when}, and requests to {service.name} "
                    f"failed: {failed[0].error}",
                    [stop, withdrawn, *(note for note in life.notes if note.what == "signal"), failed[0]],
                    traits_of(life, service),
                    late=(signalled_at - delay, due),
                    lives=[life],
                )
            elif withdrawn:
                yield HELD


def _signalled_at(timeline: Timeline, life: Life, stop: Allocation, owner: str | None) -> float | None:
    """The latest that the stop can have signalled the first of the service's tasks, by our clock."""
    moments = [
        # A task that takes no notes may have crashed within its own delay.
        task.signalled_at or max(task.exited_at, task.stopping_at + life.delay_of(task.name))
        for task in running_at(life, stop)
        if owner in (None, task.name) and task.exited_at and task.stopping_at
        if task.stopping_at >= stop.modified_at - timeline.header.clock_skew
    ]
    return min(moments) + timeline.header.clock_skew if moments and not life.prodded else None


def _withdrawal(events: list[Service]) -> Service | None:
    """The event since which discovery has not offered it."""
    last_offer = max((position for position, event in enumerate(events) if event.offered), default=-1)
    return next(iter(events[last_offer + 1 :]), None)
