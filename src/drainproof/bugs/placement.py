"""Bugs in where the scheduler finds room, and in which allocation it keeps."""

from collections.abc import Callable

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, only, says, then
from drainproof.bugs.scene import Scene
from drainproof.history.records import Allocation, Evaluation, Fit


@Bug("9792",
     "distinct_hosts counts a job of the same id in another namespace, so drained work finds no node.",
     breaks("work-returns") + then("namesake-is-another-job"),
     shown_by="test_placement.py::test_distinct_hosts_does_not_count_a_namesake", link="issues/9792",
     fixed="1.5.11 1.6.4 1.7.0", red="1.6.3", green="1.7.7")  # fmt: skip
def namesake_on_every_node(scene: Scene) -> bool:
    return _kept_out_by(
        scene, lambda fit, other: other.job_id == fit.job_id and other.namespace != fit.namespace
    )


_FALSE_IS_TRUE = "test_placement.py::test_allocations_share_a_node_if_distinct_hosts_is_false"


# A history does not hold the constraint's value, so only this scenario can show the bug.
@Bug("16907", "A distinct_hosts constraint holds even if its value is false, so drained work finds no node.",
     says("distinct-hosts-can-be-off", "*distinct_hosts ruled out*")
     + only(breaks("work-returns"), scenario=f"e2e/{_FALSE_IS_TRUE}"),
     shown_by=_FALSE_IS_TRUE, link="pull/16907", fixed="1.3.14 1.4.9 1.5.4", red="1.5.0",
     green="1.5.6")  # fmt: skip
def a_copy_on_every_node(scene: Scene) -> bool:
    return _kept_out_by(scene, lambda fit, other: other.job_key == (fit.namespace, fit.job_id))


def _kept_out_by(scene: Scene, is_in_the_way: Callable[[Fit, Allocation], bool]) -> bool:
    """The scheduler has found no room, and each open node that has some runs such an allocation."""
    timeline = scene.timeline
    for fit in scene.shown(Fit):
        key, others = (fit.namespace, fit.job_id), (life.last for life in timeline.lives.values())
        taken = {other.node_id for other in others if other.live and is_in_the_way(fit, other)}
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
