"""Causes in the leader's drainer."""

from drainproof.history.drains import DrainSpan, due_at
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Allocation, Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.causes.base import Case, cause
from drainproof.judging.rules.base import BATCH
from drainproof.judging.rules.deadline_honoured import SOON
from drainproof.judging.rules.marks import is_forced, window
from drainproof.judging.rules.no_placement_on_ineligible import was_in_flight
from drainproof.judging.rules.pacing import Pacing

_AT_ONCE = 0.1


@cause
def ended_during_another_nodes_batch(case: Case) -> bool:
    """The drainer skips what happens between its deciding on paced marks and its committing them."""
    timeline = case.timeline
    return any(
        state is (other := timeline.lives[state.id]).drained
        and state.node_id != life.placed.node_id
        and other.job_type == "service"
        and not (other.goes_last or is_forced(timeline, state))
        for life in case.lives
        if life.ended
        for state in timeline.between(Allocation, life.ended.at, life.ended.at + BATCH + timeline.allow(0.5))
    )


@cause
def ended_without_the_drainer(case: Case) -> bool:
    """By itself, by hand, with its job or with its client."""

    def with_its_job(life: Life, stop: Allocation) -> bool:
        return any(job.stopped or job is not life.job for job in life.jobs_until(stop.at))

    return any(
        not life.drained
        and (not life.stopped or life.by_hand or life.lost or with_its_job(life, life.stopped))
        for life in case.lives
    )


@cause
def job_never_watched(case: Case) -> bool:
    """The drainer watches only the jobs that have a live allocation on the node as the drain begins."""
    if not case.drain:
        return False
    since = case.drain.start.at + case.timeline.allow(_AT_ONCE)
    lives = case.timeline.awaited(case.drain)
    watched = {life.placed.job_key for life in lives if (state := life.state_at(since)) and state.live}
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
    return any(
        life.stopped
        and life.last.status == "removed"
        and not life.purged_before(life.last.at)
        and any(state.status == "pending" for state in life.states if state.at >= life.stopped.at)
        and any(t.shutdown_delay or t.hook == "poststop" for g in life.groups for t in g.tasks.values())
        for life in case.suspects
    )


@cause
def later_deadline_pending(case: Case) -> bool:
    """Force is a deadline of zero, which the search for the next deadline can pass over for any other one.

    So nothing is forced, and another node's deadline is pending for as long as that lasts.
    """
    timeline, drain = case.timeline, case.drain
    if not drain or not (forced := [term for term in drain.terms() if term[1].force]):
        return False
    update, _, until = forced[0]
    until = min(until, timeline.end.at) - timeline.allow(SOON)
    batch = (life.drained for life in timeline.awaited(drain) if life.job_type != "service")
    if any(mark and update.at < mark.at < until for mark in batch):
        return False
    covered = update.at + timeline.allow(_AT_ONCE)
    others = (other for other in timeline.drains_during(update.at, until) if other is not drain)
    for start, end in sorted(span for other in others for span in _deadline_pending(other)):
        if start <= covered:
            covered = max(covered, end)
    return covered >= until


def _deadline_pending(drain: DrainSpan) -> list[tuple[float, float]]:
    return [
        (update.at, min(until, due_at(update))) for update, spec, until in drain.terms() if spec.deadline_at
    ]


@cause
def earlier_deadline_in_flight(case: Case) -> bool:
    """The drain before it came due, and ended in another way before the drainer had acted on that."""
    timeline, drain = case.timeline, case.drain
    if not drain:
        return False
    since = drain.ended_at - window(timeline) - 2 * BATCH
    return any(
        any(since < due_at(update) <= until for update, _, until in earlier.terms())
        and (len(earlier.updates) > 1 or not earlier.deadline_reached)
        for earlier in timeline.drains_between(drain.node_id, since, drain.start.at)
        if earlier is not drain
    )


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
        states = [life.state_at(drain.ended_at) for life in timeline.awaited(drain)]
        unfinished = [state for state in states if state and not state.ended]
        if drain.completed and unfinished and not any(state.live for state in unfinished):
            return True
    return False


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
    # The next change to one of its allocations wakes the drainer.
    changes = [state.at for life in timeline.lives_of(job) for state in life.states if state.at > began]
    marked_at = case.lives[0].marked.at if case.lives[0].marked else timeline.end.at
    return watched and marked_at <= min(changes, default=timeline.end.at) + timeline.allow(SOON)


@cause
def placed_after_the_drain_began(case: Case) -> bool:
    """By a plan that was checked before, and committed after, the drainer had listed the node's work."""
    if not (drain := case.drain):
        return False
    late = (life.placed for life in case.lives if life.placed.at > drain.start.at)
    return any(was_in_flight(case.timeline, placed, drain.start) for placed in late)
