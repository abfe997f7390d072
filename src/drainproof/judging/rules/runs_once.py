from collections.abc import Iterator
from itertools import pairwise

from drainproof.history import actions, replacements
from drainproof.history.lives import Life
from drainproof.history.records import Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule


@rule(
    "runs-once",
    "batch work that finished, or that a deadline stopped, is not run again",
    traits={"work": ("finished", "drained"), "job_type": JOB_TYPES},
)
def runs_once(timeline: Timeline) -> Iterator[Observation]:
    """Sysbatch work counts for each node, and returns to one that it was drained from before it finished.

    Except after its job was changed, stopped or registered again, work that was stopped by hand, and work
    that failed before it was told to stop.
    """
    for lives in replacements.namesakes(timeline):
        for old, new in pairwise([*lives, None]):
            if not old or not (work := _fate(old)):
                continue
            if new is None:
                yield HELD
            elif not (new.placed.found or _was_asked_for(timeline, old, new)):
                label = timeline.label
                yield Violation(
                    f"{label(new.placed.id)} ran the {work} work of {label(old.placed.id)} again",
                    [old.marked, old.ended, new.placed],
                    {"work": work, "job_type": old.job_type},
                    lives=[old, new],
                )


def _fate(life: Life) -> str | None:
    if life.job_type not in ("batch", "sysbatch") or life.by_hand or life.lost or not life.placed.live:
        return None
    if (
        life.ended
        and life.ended.status == "complete"
        and life.ended.desired == "run"
        and not life.ended.marked
    ):
        return "finished"
    if not (life.drained and life.stopped and life.job_type == "batch"):
        return None
    failed_first = life.ended and life.ended.status == "failed" and life.ended.at < life.stopped.at
    return None if failed_first else "drained"


def _was_asked_for(timeline: Timeline, old: Life, new: Life) -> bool:
    first, *later = old.jobs_until(new.placed.at)
    # Old releases collect a job without an event, and the next one of its name has version 0 again.
    runs = timeline.asked(actions.Run, old.last.at, new.placed.at)
    registered = any((run.namespace, run.job_id) == old.placed.job_key for run in runs)
    collected = any(fault.name == "gc" for fault in timeline.between(Fault, old.placed.at, new.placed.at))
    return (collected and registered) or any(job.stopped or job.version != first.version for job in later)
