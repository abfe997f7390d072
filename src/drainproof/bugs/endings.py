"""Bugs in which the servers take an allocation for ended, or delete it, while its task still runs."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import TAKES_THE_VOLUME, breaks, fails, moves_on, only, stays_draining, then
from drainproof.bugs.scene import Scene, cause
from drainproof.bugs.wakeups import job_purged
from drainproof.history import actions
from drainproof.history.lives import Life
from drainproof.history.records import CsiNote, Fault
from drainproof.model.stopping import runs_afterwards


@Bug("poststop-after-completion",
     "A failed allocation counts as ended while its poststop task still runs, so a drain completes first.",
     moves_on("failed", poststop=True)
     + then("complete-means-stopped", "*::test_a_drain_waits_for_the_poststop_task_of_a_failed_allocation"),
     shown_by="test_task_lifecycle.py::test_a_drain_waits_for_the_poststop_task_of_a_failed_allocation",
     link="../nomad-autoscaler/issues/1337", red="1.11.3")  # fmt: skip
def failed_before_its_poststop(scene: Scene) -> bool:
    """getClientStatus says failed as soon as one task has. Only poststop tasks ran on."""
    for life in scene.given_up:
        specs = [life.spec_of(task.name) for task in life.tasks.values() if task.ran_after(scene.at)]
        if specs and life.ended and life.ended.status == "failed":
            return all(map(runs_afterwards, specs))
    return False


@Bug("max-run-duration", "At its max_run_duration an allocation counts as complete before its tasks stop, so "
     "a drain completes first.",
     moves_on("complete"), shown_by="test_dying_work.py::test_work_that_reaches_its_max_run_duration",
     introduced="2.0.3", red="2.0.5")  # fmt: skip
def ran_out_of_time(scene: Scene) -> bool:
    """The client reported it complete for its max_run_duration, and only then stopped its tasks."""
    return any(life.ended and life.ended.timed_out for life in scene.given_up)


# 1.7.7 is the oldest release that was seen to have these two.
@Bug("purged-task-outlives-drain",
     "A purge deletes a job's allocations at once, so a drain completes while their tasks still stop.",
     moves_on("removed")
     + then("complete-means-stopped", "*::test_a_job_that_was_purged_just_before_the_drain"),
     shown_by="test_dying_work.py::test_a_job_that_was_purged_just_before_the_drain", introduced="1.7.7",
     red="1.11.3")  # fmt: skip
# csiVolumeDenormalizeTxn makes a past claim of any whose allocation is gone, and that is released.
@Bug("purged-task-loses-volume",
     "After a purge, a collection or another release unmounts the volume of a task that is still stopping.",
     TAKES_THE_VOLUME + only(breaks("csi-order", fault="unmount-skipped"), cause="purged-as-it-mounted"),
     shown_by="test_csi_ordering.py::test_a_purge_leaves_a_stopping_task_its_volume",
     introduced="1.7.7", red="1.11.3")  # fmt: skip
def user_purged(scene: Scene) -> bool:
    """The allocation had been deleted with its job."""
    return job_purged(scene) and any(life.last.status == "removed" for life in scene.given_up)


@cause
def purged_as_it_mounted(scene: Scene) -> bool:
    """The same for the last allocation that the volume was mounted for, though its task had yet to start."""
    calls = scene.shown(CsiNote)
    detached_at = next((call.at for call in calls if call.call == "ControllerUnpublishVolume"), 0)
    users = [
        call.allocation_id for call in calls if call.call == "NodePublishVolume" and call.at < detached_at
    ]
    user = scene.timeline.lives.get(users[-1]) if users else None
    return bool(user and user.purged_before(detached_at) and not user.started_at)


# It came with 14775. The early replacement reads the volume before the old task has finished with it.
@Bug("csi-shutdown-delay-gc", "During a task's shutdown_delay its allocation counts as pending, so a "
     "collection deletes it and takes its volume.",
     moves_on("removed") + TAKES_THE_VOLUME + fails("data-follows")
     + then("csi-order", "*::test_garbage_collection_leaves_a_stopping_task_its_volume"),
     shown_by="test_csi_ordering.py::"
     "test_garbage_collection_leaves_a_stopping_task_its_volume[shutdown_delay]", introduced="1.5.0",
     red="1.11.3")  # fmt: skip
@Bug("collected-mid-drain", "If a collection deletes a node's last allocation while it is still stopping, "
     "the empty node stays draining.",
     stays_draining("collected") + only(stays_draining("collected"), cause="collected-otherwise"),
     shown_by="test_dying_work.py::test_an_allocation_that_is_collected_during_its_shutdown_delay",
     introduced="1.5.4", red="1.11.3")  # fmt: skip
def collected_during_shutdown_delay(scene: Scene) -> bool:
    """A stopped, pending allocation is collected: it is pending in a task's delay, and before a poststop."""
    collections = {fault.at for fault in scene.timeline.all(Fault) if fault.name == "gc"}
    # A collection takes a stopped job too, which looks like a purge.
    unasked = collections and not scene.was_asked(actions.Purge, "purge", 0, scene.at)
    return any(
        life.stopped
        and life.last.status == "removed"
        and (unasked or life.last.at in collections or not life.purged_before(life.last.at))
        and any(state.status == "pending" for state in life.states if state.at >= life.stopped.at)
        and any(t.shutdown_delay or runs_afterwards(t) for g in life.groups for t in g.tasks.values())
        for life in scene.given_up
    )


# allocGCEligible spares a stopped allocation only if its client has reported it as running.
@Bug("starting-task-collected",
     "An allocation that is stopped as it starts can be collected, and its task then loses its volume.",
     moves_on("removed") + TAKES_THE_VOLUME
     + only(breaks("replacement-waits", link="indirect")
            + breaks("disk-follows", fault="missing", link="direct"), cause="go-between-collected"),
     racy=True)  # fmt: skip
def collected_while_starting(scene: Scene) -> bool:
    """It was collected while pending, since its client had yet to report that a task had started."""
    return any(
        _was_collected(life) and all(state.status == "pending" for state in life.states[:-1])
        for life in scene.given_up
    )


@cause
def go_between_collected(scene: Scene) -> bool:
    """The same for an earlier replacement that still waited, so that the next one waited for nothing."""
    between = scene.timeline.lives.get(scene.lives[-1].placed.previous_id or "")
    return bool(between and _was_collected(between) and between.over_at <= scene.at)


# olderVersionTerminalAllocs takes an allocation that was told to stop for one that has ended.
@Bug("old-batch-work-collected-alive", "Once a batch job has changed, a collection deletes its work that is "
     "still stopping, so a drain completes first.",
     moves_on("removed") + TAKES_THE_VOLUME, racy=True)  # fmt: skip
def collected_after_a_job_change(scene: Scene) -> bool:
    """Batch work that was told to stop was deleted, without a purge, once its job had a later version."""
    return any(
        life.job_type == "batch"
        and _was_collected(life)
        and len({job.version for job in life.jobs_until(life.last.at)}) > 1
        for life in scene.given_up
    )


@cause
def collected_otherwise(scene: Scene) -> bool:
    """In one of those two ways. No deletion wakes the drainer."""
    return collected_while_starting(scene) or collected_after_a_job_change(scene)


def _was_collected(life: Life) -> bool:
    """After its stop and before its end, and not by a purge."""
    return bool(life.stopped) and life.last.status == "removed" and not life.purged_before(life.last.at)
