"""Bugs that make an agent panic."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import panics
from drainproof.bugs.scene import Scene
from drainproof.history import actions
from drainproof.history.outages import SERVER_RECOVERY
from drainproof.history.records import AgentNote, Fault

_JUST_BEFORE = 2.0


# Not in the changelog: `fixed` is the first tag whose source has the fix.
@Bug("27739",
     "Purging a job while a plan for it is under way, as when a node has just reopened, crashes the leader.",
     panics("nomad.planner.applyPlan", "*nil pointer dereference*"),
     shown_by="test_purging.py::test_the_leader_survives_a_purge_as_a_node_reopens", link="pull/27739",
     introduced="1.11.2", fixed="2.0.0", red="1.11.3", green="2.0.5", racy=True)  # fmt: skip
def job_just_purged(scene: Scene) -> bool:
    return scene.was_asked(actions.Purge, "-purge", *_around_the_panic(scene))


# Too rare to show on demand, so it has no `red`.
@Bug("resume-panic", "Resuming the scheduler just as a worker's wait ends crashes the server with "
     "\"send on closed channel\".",
     panics("broker.GenericNotifier.Run", "*send on closed channel*"),
     shown_by="test_pausing.py::test_the_server_survives_resuming_the_scheduler", introduced="1.3.2",
     racy=True)  # fmt: skip
def scheduler_just_resumed(scene: Scene) -> bool:
    return any(f.name == "resume-scheduler" for f in scene.timeline.between(Fault, *_around_the_panic(scene)))


# pollServerForDrainStatus reads the drain of a node that the answer does not have.
@Bug("self-drain-purge-panic", "If a node is purged while its client drains itself, the client panics.",
     panics("client.Client.pollServerForDrainStatus"), introduced="1.5.4", racy=True)  # fmt: skip
def node_purged_while_draining(scene: Scene) -> bool:
    return any(drain.end and drain.end.status == "purged" for drain in scene.timeline.drains)


Bug("27571",
    "The system scheduler panics when the only node that suits one of a job's groups returns from a drain.",
    panics("scheduler.SystemScheduler.Process.func1", "*panicked scheduler*nil pointer dereference*",
           scenario="e2e/test_reopening.py::test_a_system_group_returns_to_the_only_node_that_suits_it"),
    shown_by="test_reopening.py::test_a_system_group_returns_to_the_only_node_that_suits_it",
    link="pull/27571", introduced="1.11.0", fixed="1.11.3", red="1.11.2", green="1.11.3")  # fmt: skip


def _around_the_panic(scene: Scene) -> tuple[float, float]:
    """A panic has no time of its own. It has that of the last line in the log, and came before the end.

    The next leader takes up the work that has killed the last one, and may die of it too.
    """
    logged_at = min((note.at for note in scene.shown(AgentNote)), default=0)
    earlier = scene.timeline.between(AgentNote, logged_at - scene.timeline.allow(SERVER_RECOVERY), logged_at)
    logged_at = next((note.at for note in earlier if note.what == "panic"), logged_at)
    return logged_at - scene.timeline.allow(_JUST_BEFORE), scene.timeline.end.at
