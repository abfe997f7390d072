"""Bugs in which a change does not wake the drainer's job watcher."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import NEVER_MARKS, stays_draining
from drainproof.bugs.scene import AT_ONCE, Scene, cause
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Allocation, Evaluation, Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.marks import is_forced, marking_drains
from drainproof.model import drainer, wakeups
from drainproof.model.timers import BATCH, SOON


# handleJob looks only at batch groups and those with a migrate block.
@Bug("sysbatch-ends-mid-drain",
     "If a node's last allocation is a sysbatch one that ends by itself, the empty node stays draining.",
     stays_draining("sysbatch"),
     shown_by="test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[sysbatch]",
     red="1.11.3")  # fmt: skip
def ended_without_the_drainer(scene: Scene) -> bool:
    """By itself, by hand, with its job, with its client, or for an earlier drain."""

    def with_its_job(life: Life, stop: Allocation) -> bool:
        return any(job.stopped or job is not life.job for job in life.jobs_until(stop.at))

    def unaided(life: Life) -> bool:
        if life.drained:
            return bool(scene.drain and life.drained.at < scene.drain.start.at)
        return not life.stopped or life.by_hand or bool(life.lost) or with_its_job(life, life.stopped)

    return any(map(unaided, scene.lives))


# It came with the fix for 14348, as the next one did.
@Bug("stopping-before-drain",
     "If a node's last allocation was told to stop before the drain began, the empty node stays draining.",
     stays_draining("stopping-before-drain"),
     shown_by="test_dying_work.py::test_a_job_that_was_stopped_just_before_the_drain",
     introduced="1.3.14 1.4.9 1.5.4", red="1.11.3")  # fmt: skip
def job_never_watched(scene: Scene) -> bool:
    """The drainer watches only the jobs that have a live allocation on the node as the drain begins."""
    if not scene.drain:
        return False
    since = scene.drain.start.at + scene.timeline.allow(AT_ONCE)
    watched = wakeups.watched_jobs(scene.timeline.lives_in(scene.drain), since)
    return any(life.placed.job_key not in watched for life in scene.lives)


@Bug("stopping-at-election", "If a node's last allocation was already stopping when a new leader took over, "
     "the empty node stays draining.",
     stays_draining("stopping-at-election"),
     shown_by="test_server_faults.py::test_a_new_leader_notices_the_end_of_a_task_that_was_already_stopping",
     introduced="1.3.14 1.4.9 1.5.4", red="1.11.3")  # fmt: skip
def leader_changed_while_stopping(scene: Scene) -> bool:
    """A new leader starts afresh, and watches no job whose allocations have all been told to stop."""
    timeline = scene.timeline
    for life in scene.lives:
        if life.ended and (told := life.marked or life.stopped):
            faults = timeline.between(Fault, told.at - BATCH, life.ended.at)
            hit = {f.agent for f in faults if f.name in ("kill", "stop", "freeze", "cut-off")}
            notes = timeline.between(AgentNote, told.at, life.ended.at + timeline.allow(SOON))
            servers = hit.intersection(timeline.header.servers)
            no_quorum = 2 * len(servers) >= len(timeline.header.servers)
            if servers and (no_quorum or any("starting election" in note.text for note in notes)):
                return True
    return False


@Bug("purged-mid-drain", "If the job of a node's last allocation is purged, the empty node stays draining.",
     stays_draining("job-purged"), shown_by="test_dying_work.py::test_a_job_that_is_purged_during_the_drain",
     red="1.11.3")  # fmt: skip
def job_purged(scene: Scene) -> bool:
    return any(life.ended and life.purged_before(life.ended.at) for life in scene.given_up)


@Bug("overlapping-drains", "What happens while the drainer commits other marks goes unnoticed, so an empty "
     "node stays draining, or work stays put.",
     stays_draining("ended-during-batch") + stays_draining("complete") + stays_draining("failed")
     + NEVER_MARKS,
     shown_by="test_several_drains.py::test_a_drain_that_starts_as_another_finishes_does_not_strand_it",
     red="1.11.3", racy=True)  # fmt: skip
def change_fell_into_a_batch(scene: Scene) -> bool:
    """After a batch, the job watcher goes on from the batch's index, and so skips the changes before it."""
    if scene.has("fault", "not-marked"):
        return allowed_during_a_batch(scene)
    marked = ended_during_another_nodes_batch(scene) or ended_during_its_own_nodes_batch(scene)
    return marked or ended_during_an_idle_batch(scene)


@cause
def ended_during_another_nodes_batch(scene: Scene) -> bool:
    """The drainer skips what happens between its deciding on paced marks and its committing them."""
    return any(mark.node_id != end.node_id for end, mark in _ends_and_marks(scene))


@cause
def ended_during_its_own_nodes_batch(scene: Scene) -> bool:
    """The same, where that batch marks only what has ended meanwhile, and so has no more to report."""
    return any(mark.node_id == end.node_id and mark.ended for end, mark in _ends_and_marks(scene))


@cause
def ended_during_an_idle_batch(scene: Scene) -> bool:
    """The same, where that batch had nothing left to mark."""
    return any(
        life.ended and _idle_batch_under_way(scene.timeline, life.ended.at, life) for life in scene.lives
    )


@cause
def allowed_during_a_batch(scene: Scene) -> bool:
    """The same for the change that made room under max_parallel, and for the start of the drain itself."""
    timeline, jobs = scene.timeline, {life.placed.job_key for life in scene.lives}
    marks = [life.marked for life in scene.lives]
    changes = (r for r in scene.shown(Allocation) if r.job_key in jobs and r not in marks)
    if not (change := next(changes, scene.drain and scene.drain.start)):
        return False
    moment = change.at
    commits = [mark.at for mark in _marks_under_way(timeline, moment)]
    commits += [moment + BATCH] if _idle_batch_under_way(timeline, moment, scene.lives[0]) else []
    return bool(commits) and _marked_at_the_next_change(timeline, scene.lives[0], max(commits))


# In RegisterJobs. Before the fix for 14348, a drain was over as soon as its work was told to stop.
@Bug("second-drain-waits",
     "A second node's drain moves nothing of a job until one of that job's allocations next changes.",
     NEVER_MARKS, shown_by="test_pacing.py::test_a_second_drain_uses_the_allowance_that_the_first_has_left",
     introduced="1.3.14 1.4.9 1.5.4", red="1.11.3")  # fmt: skip
def job_already_watched(scene: Scene) -> bool:
    """The drainer looks again only for a job that is new to it, and an earlier drain brought this one."""
    timeline, drain = scene.timeline, scene.drain
    if not (drain and scene.lives and any(record is drain.start for record in scene.evidence)):
        return False
    began, job = drain.start.at, scene.lives[0].placed.job_key
    watched = any(
        other is not drain and other.start.at < began
        for life in timeline.lives_of(job)
        if not _seen_to_end(timeline, life, began)
        for other in timeline.drains_between(life.placed.node_id, life.placed.at, began)
    )
    return watched and _marked_at_the_next_change(timeline, scene.lives[0], began)


def _seen_to_end(timeline: Timeline, life: Life, by: float) -> bool:
    """The drainer misses an end that falls into a batch, until the job's next change."""
    if not (life.ended and life.ended.at < by):
        return False
    if not (marks := _marks_under_way(timeline, life.ended.at)):
        return True
    woken_at = wakeups.drainer_wakes_at(timeline.lives_of(life.placed.job_key), marks[-1].at)
    return bool(woken_at and woken_at < by)


def _ends_and_marks(scene: Scene) -> list[tuple[Allocation, Allocation]]:
    """The end of each of its allocations, with each mark that was under way then."""
    ends = filter(None, (life.ended for life in scene.lives))
    return [(end, mark) for end in ends for mark in _marks_under_way(scene.timeline, end.at)]


def _marks_under_way(timeline: Timeline, moment: float) -> list[Allocation]:
    """The paced marks that the drainer had decided on by then, and had yet to commit."""
    return [
        state
        for state in timeline.between(Allocation, moment, moment + BATCH + timeline.allow(0.5))
        if state is (life := timeline.lives[state.id]).drained
        if drainer.paces(life.job) and (not is_forced(timeline, state) or _was_paced(timeline, state))
    ]


def _was_paced(timeline: Timeline, mark: Allocation) -> bool:
    """The drainer decided on it before the drain was forced, or no deadline ended the drain with it."""
    decided_at = mark.at - BATCH + timeline.allow(AT_ONCE)
    return any(
        drain.start.at < decided_at < drain.forced_from()
        or not (drain.deadline_reached and drain.ended_at < mark.at + timeline.allow(0.5))
        for drain in marking_drains(timeline, mark)
    )


def evaluations_of_batches(timeline: Timeline, moment: float) -> list[Evaluation]:
    """A batch that was under way then makes one for each of its jobs, even if it marks nothing anew.

    The drainer commits one batch at a time, so it may have queued behind a forced one.
    """
    takes = BATCH + timeline.allow(0.5)
    states = timeline.between(Allocation, moment, moment + takes)
    ahead = [s.at for s in states if s is timeline.lives[s.id].drained and is_forced(timeline, s)]
    soon = timeline.between(Evaluation, moment, max([moment, *ahead]) + takes)
    return [each for each in soon if (each.trigger, each.status) == ("node-drain", "pending")]


def _idle_batch_under_way(timeline: Timeline, moment: float, victim: Life) -> bool:
    """It marks nothing if its work has been purged, stopped by hand, or marked by a deadline ahead of it."""
    marks = {life.drained.index for life in timeline.lives.values() if life.drained}
    if any(evaluation.index not in marks for evaluation in evaluations_of_batches(timeline, moment)):
        return True
    # Older histories have no evaluations.
    for state in timeline.between(Allocation, moment - BATCH - timeline.allow(0.5), moment + BATCH):
        life = timeline.lives[state.id]
        if life is victim or not drainer.paces(life.job):
            continue
        if state is life.drained and is_forced(timeline, state) and _paced_too_at(timeline, state) <= moment:
            return True
        purged = (state.desired, state.status, state.marked) == ("run", "removed", False)
        if purged and timeline.drains_between(state.node_id, moment - BATCH, moment):
            return True
    return False


def _paced_too_at(timeline: Timeline, mark: Allocation) -> float:
    """The job watcher decides on its own marks as any drain begins, and they queue behind the forced ones."""
    starts = (drain.start.at for drain in marking_drains(timeline, mark))
    return next((at for at in starts if at > mark.at - BATCH - timeline.allow(0.5)), mark.at)


def _marked_at_the_next_change(timeline: Timeline, life: Life, since: float) -> bool:
    """Any change to one of its job's allocations wakes the drainer."""
    woken_at = wakeups.drainer_wakes_at(timeline.lives_of(life.placed.job_key), since)
    marked_at = life.marked.at if life.marked else timeline.end.at
    return marked_at <= (woken_at or timeline.end.at) + timeline.allow(SOON)
