"""Causes in the leader's drainer."""

from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Allocation, Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.causes.base import AT_ONCE, Case, cause
from drainproof.judging.rules.no_placement_on_ineligible import was_in_flight
from drainproof.judging.rules.pacing import Pacing
from drainproof.model import drainer, wakeups
from drainproof.model.timers import BATCH, SOON


@cause
def ended_without_the_drainer(case: Case) -> bool:
    """By itself, by hand, with its job, with its client, or for an earlier drain."""

    def with_its_job(life: Life, stop: Allocation) -> bool:
        return any(job.stopped or job is not life.job for job in life.jobs_until(stop.at))

    def unaided(life: Life) -> bool:
        if life.drained:
            return bool(case.drain and life.drained.at < case.drain.start.at)
        return not life.stopped or life.by_hand or bool(life.lost) or with_its_job(life, life.stopped)

    return any(map(unaided, case.lives))


@cause
def job_never_watched(case: Case) -> bool:
    """The drainer watches only the jobs that have a live allocation on the node as the drain begins."""
    if not case.drain:
        return False
    since = case.drain.start.at + case.timeline.allow(AT_ONCE)
    watched = wakeups.watched_jobs(case.timeline.lives_in(case.drain), since)
    return any(life.placed.job_key not in watched for life in case.lives)


@cause
def leader_changed_while_stopping(case: Case) -> bool:
    """A new leader starts afresh, and watches no job whose allocations have all been told to stop."""
    timeline = case.timeline
    for life in case.lives:
        if life.ended and (told := life.marked or life.stopped):
            faults = timeline.between(Fault, told.at - BATCH, life.ended.at)
            hit = {f.agent for f in faults if f.name in ("kill", "stop", "freeze", "cut-off")}
            notes = timeline.between(AgentNote, told.at, life.ended.at + timeline.allow(SOON))
            servers = hit.intersection(timeline.header.servers)
            no_quorum = 2 * len(servers) >= len(timeline.header.servers)
            if servers and (no_quorum or any("starting election" in note.text for note in notes)):
                return True
    return False


@cause
def job_purged(case: Case) -> bool:
    return any(life.ended and life.purged_before(life.ended.at) for life in case.lives)


@cause
def collected_during_shutdown_delay(case: Case) -> bool:
    """A stopped, pending allocation is collected: it is pending in a task's delay, and before a poststop."""
    collections = {fault.at for fault in case.timeline.all(Fault) if fault.name == "gc"}
    return any(
        life.stopped
        and life.last.status == "removed"
        and (life.last.at in collections or not life.purged_before(life.last.at))
        and any(state.status == "pending" for state in life.states if state.at >= life.stopped.at)
        and any(t.shutdown_delay or t.hook == "poststop" for g in life.groups for t in g.tasks.values())
        for life in case.suspects
    )


@cause
def collected_while_starting(case: Case) -> bool:
    """The same, where it was pending because its client had yet to report that a task had started."""
    return any(
        _was_collected(life) and all(state.status == "pending" for state in life.states[:-1])
        for life in case.lives
    )


@cause
def collected_after_a_job_change(case: Case) -> bool:
    """Batch work that was told to stop was deleted, without a purge, once its job had a later version."""
    return any(
        life.job_type == "batch"
        and _was_collected(life)
        and len({job.version for job in life.jobs_until(life.last.at)}) > 1
        for life in case.lives
    )


def _was_collected(life: Life) -> bool:
    """After its stop and before its end, and not by a purge."""
    return bool(life.stopped) and life.last.status == "removed" and not life.purged_before(life.last.at)


@cause
def pending_marks_counted(case: Case) -> bool:
    """The healthy allocations that were marked but not yet stopped account for the whole shortfall."""
    timeline = case.timeline
    for life in case.lives:
        if mark := life.drained:
            pacing = Pacing(timeline, _group_of(timeline, life))
            pending = [
                m for m in pacing.marks if m.healthy is not None and pacing.awaits_scheduler(m, mark.at)
            ]
            return pacing.serving(mark.at) + len(pending) >= pacing.needed(mark)
    return False


def _group_of(timeline: Timeline, life: Life) -> list[Life]:
    return [
        other for other in timeline.lives_of(life.placed.job_key) if other.placed.group == life.placed.group
    ]


@cause
def stop_taken_for_the_end(case: Case) -> bool:
    """The drain completed just after the last of its allocations had been told to stop."""
    timeline = case.timeline
    for drain in [case.drain] if case.drain else timeline.drains:
        states = [life.state_at(drain.ended_at) for life in drainer.awaited(timeline.lives_in(drain))]
        unfinished = [state for state in states if state and not state.ended]
        if drain.completed and unfinished and not any(state.live for state in unfinished):
            return True
    return False


@cause
def placed_after_the_drain_began(case: Case) -> bool:
    """By a plan that was checked before, and committed after, the drainer had listed the node's work."""
    if not (drain := case.drain):
        return False
    late = (life.placed for life in case.lives if life.placed.at > drain.start.at)
    return any(was_in_flight(case.timeline, placed, drain.start) for placed in late)
