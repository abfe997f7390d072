"""Data races, which only a build made with `-race` reports."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks
from drainproof.bugs.scene import Scene
from drainproof.history.records import AgentNote, Evaluation
from drainproof.judging.rules.no_data_race import accesses

_RACES = breaks("no-data-race")
_ABOUT_THEN = 30.0  # a report has no time of its own, only that of the last line in the log


# It came with 27852, which sets NextEval on the evaluation that the state store and the event stream hold.
@Bug("follow-up-race", "When the scheduler puts off a reschedule, it changes its evaluation while others may "
     "be reading that.",
     _RACES, introduced="1.11.5 2.0.1", racy=True)  # fmt: skip
def scheduler_wrote_its_evaluation(scene: Scene) -> bool:
    """The write is in that very function, and about then the scheduler made an evaluation for later."""
    return any(
        access.writes
        and access.functions[0] == "scheduler.GenericScheduler.process"
        and evaluation.wait_until
        for note in scene.shown(AgentNote)
        for access in accesses(note)
        for evaluation in scene.timeline.between(Evaluation, note.at - _ABOUT_THEN, note.at + _ABOUT_THEN)
    )


# It came with 23284.
@Bug("topology-race", "Two readers of a node both fill in its set of NUMA nodes, without a lock.",
     _RACES, introduced="1.9.0", racy=True)  # fmt: skip
def both_filled_in_the_topology(scene: Scene) -> bool:
    both = [access for note in scene.shown(AgentNote) for access in accesses(note)]
    return len(both) == 2 and all("numalib.Topology.GetNodes" in access.functions for access in both)
