"""Bugs in what the scheduler stops and places."""

from dataclasses import replace

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import NEVER_STOPS, REPLACES_TWICE, breaks, fails, only, says, then, within
from drainproof.bugs.scene import AT_ONCE, Scene, cause
from drainproof.history.lives import Life
from drainproof.history.records import Allocation, CsiNote, Deployment, Evaluation, JobState, NodeState

_AWAITS_AN_EVALUATION = within("the-next-evaluation", breaks("work-returns", job_type="system"))


@Bug("16117", "A replacement that finds room only after the stop is not linked to the old "
     "allocation, and overlaps it.",
     breaks("replacement-waits", job_type="service", link="none")
     + only(breaks("replacement-waits", job_type="batch", link="none"),
            cause="room-for-a-new-version-came-late")
     + breaks("disk-follows", fault="missing", link="none")
     + then("replacement-waits", "*::test_a_replacement_that_finds_room_late_still_waits_for_the_old_task"),
     shown_by="test_capacity.py::test_a_replacement_that_finds_room_late_still_waits_for_the_old_task",
     link="issues/16117", red="1.11.3")  # fmt: skip
def room_came_after_the_stop(scene: Scene) -> bool:
    """The plan that stopped it could place nothing: the replacement's node was closed, full or not ready."""
    if len(scene.lives) != 2:
        return False
    timeline, (old, new) = scene.timeline, scene.lives
    if not (old.marked and old.stopped and old.stopped.at < new.placed.at):
        return False
    node, since = new.placed.node_id, old.marked.at
    states = timeline.node_during(node, since, new.placed.at)
    closed = not timeline.node_at(node, since) or not all(state.open for state in states)
    changes = timeline.between(Allocation, since, new.placed.at)
    full = any(state.node_id == node and not state.live for state in changes)
    return closed or full or _plugin_came_late(scene, new, since)


def _plugin_came_late(scene: Scene, life: Life, since: float) -> bool:
    """The CSI plugin that mounted its volume did not run yet."""
    mounts = (note for note in scene.timeline.all(CsiNote) if note.allocation_id == life.placed.id)
    plugins = filter(None, (scene.timeline.lives.get(note.plugin_allocation_id) for note in mounts))
    states = (plugin.state_at(since) for plugin in plugins if plugin.placed.at < life.placed.at)
    return any(not state or state.status == "pending" for state in states)


@cause
def room_for_a_new_version_came_late(scene: Scene) -> bool:
    """The same for batch work, which is owed a replacement only since its job has changed."""
    versions = {life.job.version for life in scene.lives if life.job}
    return len(versions) == 2 and room_came_after_the_stop(scene)


# The plan also notes the delayed reschedule on the failed allocation. evaluateNodePlan takes that for new
# work on an ineligible node, and rejects the node's part of the plan with its stops, but not the rest.
@Bug("failed-neighbour-blocks-the-stop", "If an allocation fails on a closed node, its job's others there "
     "are never told to stop, even if they are replaced.",
     NEVER_STOPS + REPLACES_TWICE
     + only(breaks("placed-for-a-reason", fault="too-many")
            + breaks("placed-for-a-reason", fault="same-name"), cause="surplus-of-a-rejected-stop")
     + only(breaks("disk-follows", fault="missing", link="direct"), cause="linked-to-a-rejected-stop")
     + only(breaks("unwanted-stops", since="surplus"), cause="scaled-down-beside-a-failure"),
     racy=True)  # fmt: skip
def stop_rejected_beside_a_failure(scene: Scene) -> bool:
    """The plan that was to move or replace it did not stop it, while a neighbour of its job had failed."""
    if not scene.lives:
        return False
    timeline, old = scene.timeline, scene.lives[0]
    lives, node_id = timeline.lives_of(old.placed.job_key), old.placed.node_id
    plans = [new.placed.at for new in lives if new.placed.previous_id == old.placed.id]
    planned_at = min([*plans, old.marked.at + timeline.allow(1)] if old.marked else plans, default=0)
    if not (node := timeline.node_at(node_id, planned_at)) or (node.open and not old.marked):
        return False
    if old.stopped and old.stopped.at <= planned_at:
        return False
    states = (life.state_at(planned_at) for life in lives if life.placed.node_id == node_id)
    return any(state and (state.desired, state.status) == ("run", "failed") for state in states)


@cause
def linked_to_a_rejected_stop(scene: Scene) -> bool:
    """The replacement names a neighbour that was left running like that, and so fetched the wrong disk."""
    named = scene.timeline.lives.get(scene.lives[-1].placed.previous_id or "")
    if not named or named is scene.lives[0]:
        return False
    return stop_rejected_beside_a_failure(replace(scene, lives=[named]))


@cause
def surplus_of_a_rejected_stop(scene: Scene) -> bool:
    """An allocation of its group was left running like that, until this placement at least."""
    new = scene.lives[-1].placed
    peers = (life for life in scene.timeline.lives_of(new.job_key) if life.placed.group == new.group)
    left = (life for life in peers if not life.stopped or life.stopped.at >= new.at)
    return any(stop_rejected_beside_a_failure(replace(scene, lives=[life])) for life in left)


@cause
def scaled_down_beside_a_failure(scene: Scene) -> bool:
    """When its count was lowered, the group had live work on a closed node where other work had failed."""
    timeline = scene.timeline
    planned_at = scene.shown(JobState)[-1].at + timeline.allow(1)
    states = list(filter(None, (life.state_at(planned_at) for life in scene.lives)))
    failed = {state.node_id for state in states if (state.desired, state.status) == ("run", "failed")}
    nodes = (timeline.node_at(state.node_id, planned_at) for state in states if state.live)
    return any(node and node.id in failed and not node.open for node in nodes)


# upsertAllocsImpl keeps some of what has changed since the plan's snapshot, but not the DesiredTransition.
@Bug("update-erases-the-mark", "An update in place that was planned before a drain marked the allocation "
     "takes that mark away.",
     breaks("states-add-up", fault="unmarked") + NEVER_STOPS, racy=True)  # fmt: skip
def updated_from_before_its_mark(scene: Scene) -> bool:
    """It lost its mark in the plan of an evaluation that is older than the mark."""
    life = scene.lives[0] if scene.lives else None
    if not (life and (mark := life.marked)):
        return False
    unmarked = life.first(lambda state: state.at > mark.at and not state.marked)
    older = {each.id for each in scene.timeline.all(Evaluation) if each.index < mark.index}
    return bool(unmarked and unmarked.evaluation_id in older - {mark.evaluation_id})


# updateByReschedulable leaves an allocation of a running deployment to the deployment's watcher, which no
# longer looks once the same evaluation has found the deployment successful. A drain's mark changes nothing.
@Bug("fails-as-its-deployment-succeeds", "An allocation that fails between getting healthy and the end of "
     "its deployment is not rescheduled.",
     breaks("work-returns", after="failure") + breaks("work-returns", after="drain", short_of="count"),
     racy=True)  # fmt: skip
def failed_just_before_success(scene: Scene) -> bool:
    """And its job has had no new evaluation since, which would have put that right."""
    timeline = scene.timeline
    for end in filter(None, (life.ended for life in scene.lives if not life.stopped)):
        later = (d for d in timeline.between(Deployment, end.at, timeline.end.at) if d.job_key == end.job_key)
        success = next((deployment for deployment in later if deployment.status != "running"), None)
        fell_ill = end.status == "failed" and end.healthy and end.in_deployment
        if fell_ill and success and success.status == "successful":
            ours = [
                evaluation for evaluation in timeline.all(Evaluation) if evaluation.job_key == end.job_key
            ]
            return {e.id for e in ours} == {
                e.id for e in ours if e.at <= success.at + timeline.allow(AT_ONCE)
            }
    return False


# It came with 27129, which notes the failed try in a tracker that has no events. For such a
# tracker, nextRescheduleTime counts no attempt as left.
@Bug("no-room-ends-rescheduling", "If a job's reschedule attempts are limited, and the first finds no room, "
     "the work is never rescheduled.",
     breaks("work-returns", after="failure") + then("failed-work-is-rescheduled"),
     shown_by="test_rescheduling.py::test_failed_work_that_found_no_room_goes_to_a_drained_node_that_reopens",
     introduced="1.10.7 1.11.1", red="1.11.3")  # fmt: skip
def first_reschedule_found_no_room(scene: Scene) -> bool:
    return any(
        life.last.found_no_room and not life.last.reschedules and policy and policy.attempts is not None
        for life in scene.lives
        for policy in [group.reschedule for group in life.groups]
    )


@Bug("27499", "A system job does not return to a drained node when the node is made eligible again.",
     _AWAITS_AN_EVALUATION
     + within("the-next-evaluation", breaks("unwanted-stops", job_type="system", since="node-down"))
     + fails("system-job-returns", "system-job-is-lost-with-its-node"),
     shown_by="test_system_jobs.py::test_a_system_job_returns_when_its_node_does", link="pull/27499",
     introduced="1.11.2", fixed="1.11.3", red="1.11.2", green="1.11.3")  # fmt: skip
def node_change_not_evaluated(scene: Scene) -> bool:
    """Nothing at all happened to a system job on a node after that node reopened or went down."""
    timeline = scene.timeline
    for life in scene.suspects:
        states = timeline.nodes.get(life.placed.node_id, [])
        if life.job_type == "system" and (change := _last_change(states)) and change.at > life.placed.at:
            later = timeline.between(Allocation, change.at, timeline.end.at)
            touched = any(
                (a.job_key, a.node_id) == (life.placed.job_key, change.id) and a.status != "complete"
                for a in later
            )
            if not touched and (change.open if life.drained else change.status == "down"):
                return True
    return False


def _last_change(states: list[NodeState]) -> NodeState | None:
    pairs = zip(states[::-1], states[-2::-1], strict=False)
    return next((new for new, old in pairs if (new.open, new.status) != (old.open, old.status)), None)


# For a marked allocation the system scheduler plans only a stop, and the reopening has had its evaluation.
@Bug("cancelled-force-stops-system-job", "If a forced drain is cancelled within a second, the node's system "
     "jobs are still stopped, and do not return.",
     _AWAITS_AN_EVALUATION + then("system-job-stays-or-returns"),
     shown_by="test_changing_a_drain.py::test_a_cancelled_forced_drain_leaves_the_node_its_system_job",
     red="1.11.3")  # fmt: skip
def stopped_on_a_reopened_node(scene: Scene) -> bool:
    """The scheduler acted on its mark only after the node had reopened, and nothing reopened it again."""
    for life in scene.lives:
        if life.drained and life.stopped:
            states = scene.timeline.node_during(life.placed.node_id, life.stopped.at, scene.timeline.end.at)
            if all(state.open for state in states):
                return True
    return False


@Bug("10446", "The room of a task that was told to stop is given to other work while the task still runs.",
     fails("room-is-held-until-exit"),
     shown_by="test_placement.py::test_room_is_not_given_away_while_a_drained_task_still_uses_it",
     link="pull/10446", fixed="1.4.0", red="1.3.14", green="1.4.9")  # fmt: skip
def placed_beside_a_dying_task(scene: Scene) -> bool:
    """Another job's allocation was placed on a node between an allocation's stop and its end there."""
    timeline = scene.timeline
    return any(
        new is timeline.lives[new.id].placed
        and new.node_id == old.placed.node_id
        and new.job_key != old.placed.job_key
        for old in scene.suspects
        if old.stopped and old.ended
        for new in timeline.between(Allocation, old.stopped.at, old.ended.at)
    )


@Bug("24297", "The scheduler leaves out a poststart task's resources, so drained work overfills a node.",
     breaks("placement-fits") + fails("poststart-task-needs-room"),
     shown_by="test_placement.py::test_a_replacement_needs_room_for_its_poststart_task", link="pull/24297",
     fixed="1.7.15 1.8.7 1.9.2", red="1.7.7", green="1.9.7")  # fmt: skip
def poststart_task_placed(scene: Scene) -> bool:
    return any(
        life.placed.previous_id
        and any(spec.hook == "poststart" for group in life.groups for spec in group.tasks.values())
        for life in scene.suspects
    )


@Bug("25923", "An allocation that fails after its client has reconnected is not rescheduled.",
     fails("reconnected-work-is-rescheduled") + breaks("work-returns", after="failure"),
     shown_by="test_disconnects.py::test_work_that_fails_after_its_client_has_reconnected_is_rescheduled",
     link="pull/25923", fixed="1.8.14 1.9.10 1.10.2", red="1.9.7", green="1.11.3")  # fmt: skip
def failed_after_reconnecting(scene: Scene) -> bool:
    """The failed allocation had been `unknown`, and nothing has taken its place."""
    replaced = {life.placed.previous_id for life in scene.timeline.lives.values()}
    return any(
        life.lost and life.last.status == "failed" and life.placed.id not in replaced
        for life in scene.suspects
    )


Bug("12319", "A reschedule that has to wait for room does not count against the job's attempts.",
    says("delayed-reschedule-counts", "assert 0 == 1*"),
    shown_by="test_rescheduling.py::test_a_reschedule_that_had_to_wait_for_a_drained_node_still_counts",
    link="pull/12319", fixed="1.6.12 1.7.9 1.8.1", red="1.7.7", green="1.9.7")  # fmt: skip

Bug("25528", "A job's plan leaves out changes to its migrate block.",
    says("plan-shows-migrate-block", "assert 'Migrate' in *"),
    shown_by="test_job_changes.py::test_a_plan_shows_a_change_to_the_pace_of_drains", link="pull/25528",
    fixed="1.8.12 1.9.8 1.10.0", red="1.9.7", green="1.11.3")  # fmt: skip

Bug("27852",
    "A job whose only allocation fails is dead for an instant, although it is about to be rescheduled.",
    says("waiting-job-is-not-dead", "*'running', 'dead', 'pending']*"),
    shown_by="test_rescheduling.py::test_a_job_is_never_dead_while_it_waits_to_be_rescheduled",
    link="pull/27852", fixed="1.11.5 2.0.1", red="1.11.3", green="2.0.5")  # fmt: skip


# updateByReschedulable reschedules before the time only in that very evaluation, and makes no second one.
@Bug("follow-up-cancelled", "If a failed allocation's follow-up evaluation is cancelled or fails, it may "
     "never be rescheduled.",
     breaks("work-returns", after="failure", short_of="count"), racy=True)  # fmt: skip
def its_follow_up_was_cancelled(scene: Scene) -> bool:
    """A failed allocation has no successor, and the evaluation that it names came to nothing."""
    timeline = scene.timeline
    cancelled = {e.id for e in timeline.all(Evaluation) if e.status in ("canceled", "failed")}
    lives = [life for job in scene.shown(JobState) for life in timeline.lives_of(job.job_key)]
    replaced = {life.placed.previous_id for life in lives}
    left = (life.last for life in lives if life.placed.id not in replaced)
    return any(state.status == "failed" and state.follow_up_id in cancelled for state in left)
