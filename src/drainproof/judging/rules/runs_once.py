from collections.abc import Iterator
from itertools import pairwise

from drainproof.history import replacements
from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule


@rule(
    "runs-once",
    "batch work that finished, or that a deadline stopped, is not run again",
    traits={"work": ("finished", "drained"), "job_type": JOB_TYPES},
)
def runs_once(timeline: Timeline) -> Iterator[Observation]:
    """Sysbatch work counts for each node, and returns to one that it was drained from before it finished.

    Except after its job was changed, stopped or registered again, and work that was stopped by hand.
    """
    for lives in replacements.namesakes(timeline):
        for old, new in pairwise([*lives, None]):
            if not old or not (work := _fate(old)):
                continue
            if new is None:
                yield HELD
            elif not (new.placed.found or _was_asked_for(old, new)):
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
    return "drained" if life.drained and life.stopped and life.job_type == "batch" else None


def _was_asked_for(old: Life, new: Life) -> bool:
    first, *later = old.jobs_until(new.placed.at)
    return any(job.stopped or job.version != first.version for job in later)
