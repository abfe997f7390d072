"""Bugs in where the scheduler finds room, and in which allocation it keeps."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, then
from drainproof.bugs.scene import Scene
from drainproof.history.records import Evaluation, Fit


@Bug("9792",
     "distinct_hosts counts a job of the same id in another namespace, so drained work finds no node.",
     breaks("work-returns") + then("namesake-is-another-job"),
     shown_by="test_placement.py::test_distinct_hosts_does_not_count_a_namesake", link="issues/9792",
     fixed="1.5.11 1.6.4 1.7.0", red="1.6.3", green="1.7.7")  # fmt: skip
def namesake_on_every_node(scene: Scene) -> bool:
    """The scheduler has found no room, and each open node that has some runs such a job."""
    timeline = scene.timeline
    for fit in scene.shown(Fit):
        key, lives = (fit.namespace, fit.job_id), timeline.lives.values()
        namesakes = (a for life in lives if (a := life.last).job_id == fit.job_id and a.job_key != key)
        taken = {allocation.node_id for allocation in namesakes if allocation.live}
        tried = any(e.job_key == key and fit.group in e.unplaced for e in timeline.all(Evaluation))
        return tried and all(node in taken for node in fit.with_room if timeline.nodes[node][-1].open)
    return False


@Bug("24165",
     "If a disconnected allocation's replacement has failed, the original is stopped as it reconnects.",
     breaks("work-returns", after="lost-node"), link="pull/24165", fixed="1.7.14 1.8.6 1.9.1")  # fmt: skip
def failed_replacement_preferred(scene: Scene) -> bool:
    """It was stopped only after it had reconnected, and its replacement had failed before that."""
    return any(
        new.ended.status == "failed" and new.ended.at < old.stopped.at
        for old in scene.lives
        if old.lost and old.stopped and old.stopped.status == "running"
        for new in scene.timeline.lives_of(old.placed.job_key)
        if new.placed.previous_id == old.placed.id and new.ended
    )
