"""Bugs in what the leader's drainer waits for, and in how it paces."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import LEAVES_RUNNING, NEVER_MARKS, breaks, fails, then
from drainproof.bugs.scene import AT_ONCE, Scene
from drainproof.history.drains import DrainSpan, due_at
from drainproof.judging.rules.marks import window
from drainproof.judging.rules.no_placement_on_ineligible import was_in_flight
from drainproof.judging.rules.pacing import Pacing
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON


@Bug("14348", "A drain completes, and stops system jobs, while tasks that were told to stop still run.",
     breaks("complete-means-stopped", allocation="stopping")
     + breaks("system-last", fault="too-early", others="stopping") + fails("drain-waits-for-tasks")
     + then("complete-means-stopped", "*::test_a_job_that_was_purged_just_before_the_drain"),
     shown_by="test_kill_timeout.py::test_a_task_that_ignores_its_signal_holds_the_drain[cli]",
     link="pull/14348", fixed="1.3.14 1.4.9 1.5.4", red="1.5.0", green="1.5.6")  # fmt: skip
def stop_taken_for_the_end(scene: Scene) -> bool:
    """The drain went on just after the last of its allocations had been told to stop."""
    for drain in [scene.drain] if scene.drain else scene.timeline.drains:
        moment = min(scene.at, drain.ended_at)
        states = (life.state_at(moment) for life in drainer.awaited(scene.timeline.lives_in(drain)))
        live = {state.live for state in states if state and not state.ended}
        if live == {False} and (drain.completed or moment < drain.ended_at):
            return True
    return False


# Not in the changelog: `fixed` is the first tag whose source has the fix.
@Bug("26175",
     "An allocation that is marked but not yet stopped counts as healthy, so more than max_parallel move.",
     breaks("max-parallel", earlier_mark_pending=True)
     + then("max-parallel", "*::test_a_mark_counts_before_the_scheduler_has_acted_on_it"),
     shown_by="test_max_parallel.py::test_a_mark_counts_before_the_scheduler_has_acted_on_it",
     link="pull/26175", fixed="1.10.3", red="1.9.7", green="1.11.3")  # fmt: skip
def pending_marks_counted(scene: Scene) -> bool:
    """The healthy allocations that were marked but not yet stopped account for the whole shortfall."""
    for mark in filter(None, (life.drained for life in scene.lives)):
        group = [life for life in scene.timeline.lives_of(mark.job_key) if life.placed.group == mark.group]
        pacing = Pacing(scene.timeline, group)
        pending = [m for m in pacing.marks if m.healthy is not None and pacing.awaits_scheduler(m, mark.at)]
        return pacing.serving(mark.at) + len(pending) >= pacing.needed(mark)
    return False


# evaluateNodePlan checks the node in a snapshot, and nothing checks it again as the plan is committed.
@Bug("placed-behind-the-drainer",
     "Work whose plan is being committed as a drain begins is overlooked, and runs on after a forced drain.",
     NEVER_MARKS + LEAVES_RUNNING + breaks("complete-means-stopped", allocation="running"),
     racy=True)  # fmt: skip
def placed_after_the_drain_began(scene: Scene) -> bool:
    """By a plan that was checked before, and committed after, the drainer had listed the node's work."""
    if not (drain := scene.drain):
        return False
    late = (life.placed for life in scene.lives if life.placed.at > drain.start.at)
    return any(was_in_flight(scene.timeline, placed, drain.start) for placed in late)


@Bug("force-beside-long-drain",
     "While another node drains with a deadline, a forced drain may wait for that deadline.",
     breaks("deadline-honoured", fault="late", force=True, beside_another_drain=True),
     shown_by="test_several_drains.py::test_force_does_not_wait_for_another_nodes_deadline", red="1.11.3",
     racy=True)  # fmt: skip
def later_deadline_pending(scene: Scene) -> bool:
    """Force is a deadline of zero, which the search for the next deadline can pass over for any other one.

    So nothing is forced, and another node's deadline is pending for as long as that lasts.
    """
    timeline, drain = scene.timeline, scene.drain
    if not drain or not (forced := [term for term in drain.terms() if term[1].force]):
        return False
    update, _, until = forced[0]
    until = min(until, timeline.end.at) - timeline.allow(SOON)
    batch = (life.drained for life in timeline.lives_in(drain) if drainer.lets_finish(life.job))
    if any(mark and update.at < mark.at < until for mark in batch):
        return False
    covered = update.at + timeline.allow(AT_ONCE)
    others = (other for other in timeline.drains_during(update.at, until) if other is not drain)
    for start, end in sorted(span for other in others for span in _deadline_pending(other)):
        if start <= covered:
            covered = max(covered, end)
    return covered >= until


def _deadline_pending(drain: DrainSpan) -> list[tuple[float, float]]:
    return [
        (update.at, min(until, due_at(update))) for update, spec, until in drain.terms() if spec.deadline_at
    ]


# The node watcher may see both changes at once, and acts only if the DrainStrategy differs.
@Bug("second-force-goes-unnoticed", "If a node is forced again just as its forced drain ends, the drainer "
     "takes that for the old drain, and the node stays draining.",
     breaks("deadline-honoured", fault="late", force=True), racy=True)  # fmt: skip
def same_terms_at_once(scene: Scene) -> bool:
    """The node's last drain had the same terms, and ended a moment before this one began."""
    timeline, drain = scene.timeline, scene.drain
    if not drain:
        return False
    since = drain.start.at - timeline.allow(AT_ONCE)
    recent = timeline.drains_between(drain.node_id, since, drain.start.at)
    return any(each is not drain and each.spec == drain.start.drain for each in recent)


# handleDeadlinedNodes lists the work, waits for a batch, and completes the node without looking again.
@Bug("stale-deadline",
     "A deadline or force that has fired acts a second later, on whichever drain the node has by then.",
     breaks("deadline-honoured", fault="early") + breaks("system-last", fault="too-early") + LEAVES_RUNNING
     + then("deadline-honoured", "*::test_a_cancelled_forced_drain_does_not_end_the_next_drain"),
     shown_by="test_changing_a_drain.py::test_a_cancelled_forced_drain_does_not_end_the_next_drain",
     red="1.11.3")  # fmt: skip
def earlier_deadline_in_flight(scene: Scene) -> bool:
    """The drain before it came due, and ended in another way before the drainer had acted on that."""
    timeline, drain = scene.timeline, scene.drain
    if not (drain and drain.deadline_reached) or scene.at < drain.ended_at - window(timeline):
        return False
    since = drain.ended_at - window(timeline) - 2 * BATCH
    return any(
        any(since < due_at(update) <= until for update, _, until in earlier.terms())
        and (len(earlier.updates) > 1 or not earlier.deadline_reached)
        for earlier in timeline.drains_between(drain.node_id, since, drain.start.at)
        if earlier is not drain
    )
