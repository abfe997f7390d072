from collections.abc import Iterator

from drainproof.history import replacements
from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule


@rule(
    "replacement-waits",
    "a replacement's task does not start while the one it replaces still runs",
    traits={"link": ("none", "direct", "indirect", "removed"), "job_type": JOB_TYPES},
)
def replacement_waits(timeline: Timeline) -> Iterator[Observation]:
    """An allocation that a drain evicts is replaced by any later one of the same name.

    Nomad does not always link the two, and that is when they overlap. Except canaries, allocations
    on a lost client, a job that was stopped, scaled or updated since the mark, and a stop by hand that
    Nomad does not link to a replacement.
    """
    for old, new in replacements.of_marked(timeline):
        if old.drained or new.placed.previous_id == old.placed.id:
            yield _judge(timeline, old, new)


def _judge(timeline: Timeline, old: Life, new: Life) -> Observation:
    started_at = new.started_at or 0
    # Without notes of its own, a task is known to run for as long as Nomad has not seen it end.
    unfinished = any(task.started_at and not (task.notes or task.exited_at) for task in old.tasks.values())
    ran_until = (
        timeline.end.at - timeline.allow(2) if unfinished and not old.ended else old.last_alive_at or 0
    )
    if ran_until <= started_at + timeline.header.clock_skew:
        return HELD
    previous = new.placed.previous_id
    link = "none" if previous is None else "direct" if previous == old.placed.id else "indirect"
    if old.last.status == "removed" and old.over_at <= started_at:
        link = "removed"
    return Violation(
        f"{timeline.label(new.placed.id)} started while {timeline.label(old.placed.id)}, which it replaces, "
        f"still ran: they overlapped for at least {ran_until - started_at:.1f} s",
        [old.stopped, new.placed, *new.notes[:1], *old.notes[-1:], old.ended],
        {"link": link, "job_type": old.job_type},
        lives=[old, new],
        at=started_at,
    )
