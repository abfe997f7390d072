"""Bugs that run batch work a second time, or forget it."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails, only, then
from drainproof.bugs.scene import Scene
from drainproof.bugs.wakeups import evaluations_of_batches
from drainproof.history.records import Allocation, Evaluation, Fault, NodeState
from drainproof.model.timers import COLLECTING

_REPEATS_DRAINED_WORK = (
    breaks("runs-once", work="drained")
    + breaks("replacement-waits", job_type="batch", link="none")
    + then("no-second-copy")
)
_REPEATS_FINISHED_WORK = breaks("runs-once", work="finished", job_type="sysbatch") + then(
    "finished-work-stays-finished"
)
_STOPS_THE_REPLACEMENT = breaks("stops-for-a-reason", by="servers", job_type="batch") + breaks(
    "work-returns", job_type="batch"
)


# A replacement was stopped from 1.5.0 to 1.9.7, and not on 1.11.2. That this fix ended that is inferred.
@Bug("26961",
     "Batch work that a deadline stops is run again, although the documentation says that it is not.",
     _REPEATS_DRAINED_WORK + fails("batch-is-not-replaced")
     + only(_STOPS_THE_REPLACEMENT, cause="marked-after-a-stop-by-hand") + then("replacement-is-left-alone"),
     shown_by="test_batch_jobs.py::test_work_that_the_deadline_stops_is_not_replaced[batch]",
     link="pull/26961", fixed="1.8.18 1.10.6 1.11.0", red="1.9.7", green="1.11.3")  # fmt: skip
def drained_batch_replaced(scene: Scene) -> bool:
    """A later allocation has the name of batch work that a drain stopped."""
    drained = {
        life.placed.name: life.drained.at
        for life in scene.suspects
        if life.drained and life.job_type == "batch"
    }
    return any(life.placed.at > drained.get(life.placed.name, float("inf")) for life in scene.suspects)


@Bug("28018", "Once a drain has stopped batch work, the job's next evaluation, as when the node reopens, "
     "starts a second copy.",
     _REPEATS_DRAINED_WORK,
     shown_by="test_batch_jobs.py::test_reopening_the_node_starts_no_second_copy_of_dying_work",
     link="pull/28018", introduced="1.8.18 1.10.6 1.11.0", fixed="1.10.14 1.11.8 2.0.4", red="1.11.3",
     green="2.0.5")  # fmt: skip
def drained_work_not_counted(scene: Scene) -> bool:
    """A later plan than the one that stopped it filled its slot, as if it had never been there."""
    if len(scene.lives) != 2:
        return False
    old, new = scene.lives
    return bool(old.drained and old.stopped and old.stopped.at < new.placed.at and not new.placed.previous_id)


# The fix for 28018 counts whatever has that mark as if it held its slot, unless a replacement names it.
@Bug("late-mark-stops-the-replacement", "If batch work is stopped by hand as a deadline fires, a "
     "replacement that had to wait for room is stopped as a surplus, or never placed.",
     _STOPS_THE_REPLACEMENT + then("replacement-is-left-alone"),
     shown_by="test_batch_jobs.py::test_work_that_is_moved_by_hand_just_ahead_of_force_goes_on",
     introduced="1.10.14 1.11.8 2.0.4", red="2.0.5")  # fmt: skip
def marked_after_a_stop_by_hand(scene: Scene) -> bool:
    """The drainer had its job evaluated just after a stop by hand in that slot, which nothing names."""
    timeline = scene.timeline
    slots = {(life.placed.job_key, life.placed.name) for life in scene.lives}
    lives = [life for job, _ in slots for life in timeline.lives_of(job)]
    named = {life.placed.previous_id for life in lives}
    by_hand = (life.marked for life in lives if life.by_hand and life.placed.id not in named)
    return any(
        evaluation.job_key == stop.job_key
        for stop in filter(None, by_hand)
        if (stop.job_key, stop.name) in slots
        for evaluation in evaluations_of_batches(timeline, stop.at)
    )


@Bug("26025",
     "Drained batch work that finds no room at once is queued, and then dropped as if it had finished.",
     breaks("work-returns", job_type="batch", after="drain"),
     shown_by="test_work_returns.py::test_batch_work_that_is_queued_again_is_not_forgotten",
     link="pull/26025", fixed="1.8.15 1.9.11 1.10.3", red="1.9.7", green="1.11.3")  # fmt: skip
def stop_taken_for_success(scene: Scene) -> bool:
    """The drained allocation's client reported it as complete, and its job's evaluation did wake up."""
    jobs = {life.placed.job_key for life in scene.lives if life.last.status == "complete"}
    latest = {e.id: e for e in scene.timeline.all(Evaluation) if e.job_key in jobs}
    return bool(jobs) and all(evaluation.status != "blocked" for evaluation in latest.values())


@Bug("23858",
     "Reopening a node evaluates sysbatch jobs, so work that had finished and been collected runs again.",
     _REPEATS_FINISHED_WORK,
     shown_by="test_work_returns.py::test_another_nodes_drain_does_not_repeat_finished_work[cancelled]",
     link="pull/23858", fixed="1.7.12 1.8.4", red="1.7.7", green="1.9.7")  # fmt: skip
def collected_then_node_changed(scene: Scene) -> bool:
    """The record of the finished work was collected, and then a node's reopening had its job evaluated."""
    placed = _rerun_after_collection(scene)
    recent = (
        scene.timeline.between(NodeState, placed.at - scene.timeline.allow(2), placed.at) if placed else []
    )
    return any(state.open for state in recent)


# The system scheduler knows only from its allocation that work has finished on a node.
@Bug("collected-work-runs-again",
     "After a collection, a drain that stops sysbatch work on one node runs it again where it had finished.",
     _REPEATS_FINISHED_WORK,
     shown_by="test_work_returns.py::test_another_nodes_drain_does_not_repeat_finished_work[forced]",
     red="1.11.3")  # fmt: skip
def collected_then_drained(scene: Scene) -> bool:
    """The record of the finished work was collected, and then a drain or a stop had its job evaluated."""
    if not (placed := _rerun_after_collection(scene)):
        return False
    timeline = scene.timeline
    if triggers := {each.trigger for each in timeline.all(Evaluation) if each.id == placed.evaluation_id}:
        return triggers <= {"node-drain", "alloc-stop"}
    marks = filter(None, (life.drained for life in timeline.lives_of(placed.job_key)))  # an older history
    return any(0 <= placed.at - mark.at < timeline.allow(2) for mark in marks)


def _rerun_after_collection(scene: Scene) -> Allocation | None:
    """The second placement, if a collection was under way between the first run's end and it."""
    if len(scene.lives) == 2 and (ended := scene.lives[0].ended):
        placed = scene.lives[1].placed
        faults = scene.timeline.between(Fault, ended.at - COLLECTING, placed.at)
        if any(fault.name == "gc" for fault in faults):
            return placed
    return None
