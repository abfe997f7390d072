"""What a scenario's drains cost, in seconds."""

from collections.abc import Iterator

from msgspec import Struct

from drainproof.history import calls
from drainproof.history.lives import Life
from drainproof.history.records import Measurement, Requests
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.judging.availability import Availability


class Measured(Struct, frozen=True):
    name: str
    value: float
    unit: str = "s"


class Figures(Struct, frozen=True, kw_only=True):
    """Each is the longest of its kind, and None where there was nothing to measure."""

    drain: float | None = None  # from a drain's start to its completion
    outage: float | None = None  # for which a drained group served nobody
    overlap: float | None = None  # for which a replacement ran beside what it replaces
    measured: tuple[Measured, ...] = ()  # by the scenario itself, and by its callers
    groups: tuple[Availability, ...] = ()


def of(timeline: Timeline) -> Figures:
    def longest(seconds: Iterator[float]) -> float | None:
        return max((round(max(value, 0.0), 3) for value in seconds), default=None)

    groups = tuple(availability.of(timeline))
    return Figures(
        drain=longest(drain.ended_at - drain.start.at for drain in timeline.drains if drain.completed),
        outage=longest(group.outage for group in groups),
        groups=groups,
        overlap=longest(
            ran_until(old, timeline) - new.started_at
            for old, new in replacements(timeline)
            if old.marked and old.started_at and new.started_at and not old.lost
        ),
        measured=(
            *(Measured(m.name, m.value, m.unit) for m in timeline.all(Measurement)),
            *_of_callers(timeline),
        ),
    )


def _of_callers(timeline: Timeline) -> Iterator[Measured]:
    """By number, since a caller's name differs from run to run."""
    for number, made in enumerate(calls.by_caller(timeline.all(Requests)).values(), 1):
        whose = f" of caller {number}" if number > 1 else ""
        yield Measured(f"answered requests{whose}", made.answered, "")
        yield Measured(f"failed requests{whose}", made.failed, "")
        yield Measured(f"unanswered time{whose}", round(made.outage, 3))


def replacements(timeline: Timeline) -> Iterator[tuple[Life, Life]]:
    """Nomad does not always link the two, so the next namesake of an evicted allocation counts as well."""
    latest: dict[object, Life] = {}
    for new in timeline.lives.values():
        placed = new.placed
        per_node = new.job_type in ("system", "sysbatch")
        key = placed.job_key, placed.name, placed.node_id if per_node else ""
        namesake, latest[key] = latest.get(key), new
        if old := timeline.lives.get(placed.previous_id or ""):
            yield old, new
        elif namesake and namesake.marked and namesake.marked.at <= placed.at and not placed.canary:
            yield namesake, new


def ran_until(life: Life, timeline: Timeline) -> float:
    over = life.ended.at if life.ended else timeline.end.at
    return max(
        (task.exited_at or max(over, task.last_alive_at or 0) for task in life.tasks.values()), default=over
    )
