"""Causes in which a change does not wake the drainer's job watcher."""

from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.causes.base import Case, cause
from drainproof.judging.rules.marks import is_forced
from drainproof.model import drainer, wakeups
from drainproof.model.timers import BATCH, SOON


@cause
def ended_during_another_nodes_batch(case: Case) -> bool:
    """The drainer skips what happens between its deciding on paced marks and its committing them."""
    return any(mark.node_id != end.node_id for end, mark in _ends_and_marks(case))


@cause
def ended_during_its_own_nodes_batch(case: Case) -> bool:
    """The same, where that batch marks only what has ended meanwhile, and so has no more to report."""
    return any(mark.node_id == end.node_id and mark.ended for end, mark in _ends_and_marks(case))


@cause
def ended_during_an_idle_batch(case: Case) -> bool:
    """The same, where that batch had nothing left to mark."""
    return any(
        life.ended and _idle_batch_under_way(case.timeline, life.ended.at, life) for life in case.lives
    )


@cause
def allowed_during_a_batch(case: Case) -> bool:
    """The same for the change that made room under max_parallel."""
    timeline, jobs = case.timeline, {life.placed.job_key for life in case.lives}
    changes = [r for r in case.finding.evidence if isinstance(r, Allocation) and r.job_key in jobs]
    if not changes:
        return False
    moment = changes[0].at
    commits = [mark.at for mark in _marks_under_way(timeline, moment)]
    commits += [moment + BATCH] * _idle_batch_under_way(timeline, moment, case.lives[0])
    return bool(commits) and _marked_at_the_next_change(timeline, case.lives[0], max(commits))


@cause
def job_already_watched(case: Case) -> bool:
    """The drainer looks again only for a job that is new to it, and an earlier drain brought this one."""
    timeline, drain = case.timeline, case.drain
    if not (drain and case.lives and any(record is drain.start for record in case.finding.evidence)):
        return False
    began, job = drain.start.at, case.lives[0].placed.job_key
    watched = any(
        other is not drain and other.start.at < began
        for life in timeline.lives_of(job)
        if not (life.ended and life.ended.at < began)
        for other in timeline.drains_between(life.placed.node_id, life.placed.at, began)
    )
    return watched and _marked_at_the_next_change(timeline, case.lives[0], began)


def _ends_and_marks(case: Case) -> list[tuple[Allocation, Allocation]]:
    """The end of each of its allocations, with each mark that was under way then."""
    ends = filter(None, (life.ended for life in case.lives))
    return [(end, mark) for end in ends for mark in _marks_under_way(case.timeline, end.at)]


def _marks_under_way(timeline: Timeline, moment: float) -> list[Allocation]:
    """The paced marks that the drainer had decided on by then, and had yet to commit."""
    return [
        state
        for state in timeline.between(Allocation, moment, moment + BATCH + timeline.allow(0.5))
        if state is (life := timeline.lives[state.id]).drained
        if drainer.paces(life.job) and not is_forced(timeline, state)
    ]


def _idle_batch_under_way(timeline: Timeline, moment: float, victim: Life) -> bool:
    """A batch leaves no trace if its work has been purged, or if the deadline ahead of it has marked it."""
    for state in timeline.between(Allocation, moment - BATCH - timeline.allow(0.5), moment + BATCH):
        life = timeline.lives[state.id]
        if life is victim or not drainer.paces(life.job):
            continue
        if state is life.drained and state.at <= moment and is_forced(timeline, state):
            return True
        purged = (state.desired, state.status, state.marked) == ("run", "removed", False)
        if purged and timeline.drains_between(state.node_id, moment - BATCH, moment):
            return True
    return False


def _marked_at_the_next_change(timeline: Timeline, life: Life, since: float) -> bool:
    """Any change to one of its job's allocations wakes the drainer."""
    woken_at = wakeups.drainer_wakes_at(timeline.lives_of(life.placed.job_key), since)
    marked_at = life.marked.at if life.marked else timeline.end.at
    return marked_at <= (woken_at or timeline.end.at) + timeline.allow(SOON)
