"""Bugs in how a client ends and restarts a task's process."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails, then
from drainproof.bugs.scene import Scene
from drainproof.history.records import Allocation, Fault, Process, TaskNote
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_ACTS


# With cgroups it ends with its allocation, and without them never.
@Bug("24219", "If a raw_exec task's executor dies, its process runs on, even beside the restarted task.",
     breaks("one-process", fault="two-copies") + breaks("one-process", fault="outlived"),
     shown_by="test_executors.py::test_a_task_whose_executor_dies_does_not_run_twice", link="issues/24219",
     red="1.11.3")  # fmt: skip
def executor_died(scene: Scene) -> bool:
    """The process that should have gone had lost its executor."""
    return any(process.orphaned for process in scene.shown(Process)[:1])


# GetClientAllocs notices a deletion only while it blocks. The next write about that node puts this right.
# As with the other bugs of a purge, 1.7.7 is the oldest release that was seen to have it.
@Bug("28394", "If a job is purged just as a client has heard of another change, the client does not hear of "
     "the purge, and the tasks run on.",
     breaks("one-process", fault="outlived") + fails("purged-tasks-stop"),
     shown_by="test_purging.py::test_a_client_hears_of_two_purges_in_a_row", link="pull/28394",
     introduced="1.7.7", fixed="1.10.15 1.11.9 2.0.5", red="1.11.3", green="2.0.5")  # fmt: skip
def purged_between_two_questions(scene: Scene) -> bool:
    """Its tasks had no signal, and the last write about its node came just before, or in the same outage."""
    timeline = scene.timeline
    for life in scene.suspects:
        gone, signalled = life.last, any(task.signalled_at for task in life.tasks.values())
        if gone.status == "removed" and not signalled:
            here = (w for w in timeline.all(Allocation) if w.node_id == gone.node_id and w.at <= scene.at)
            # One purge deletes all of a job's allocations in one write.
            last = max((w.at for w in here if (w.status, w.job_key) != ("removed", gone.job_key)), default=0)
            out = all(timeline.client_was_out(gone.node_id, at, at) for at in (last, gone.at))
            if abs(last - gone.at) < timeline.allow(1) or (out and last < gone.at):
                return True
    return False


# restartImpl deregisters and kills. Only handleKill waits in between.
@Bug("25289", "A task that is restarted is signalled at once, without its shutdown_delay.",
     breaks("delay-comes-first", by="restart"),
     shown_by="test_deregistration.py::test_a_restart_waits_for_the_shutdown_delay", link="issues/25289",
     red="1.11.3")  # fmt: skip
def restart_did_not_wait(scene: Scene) -> bool:
    """No part of its own delay passed, unless the task takes no notes and we know only when it exited."""
    return any(
        scene.at == exited_at or 0 <= scene.at - ordered_at - waited < scene.timeline.allow(2)
        for life in scene.lives
        for waited in (0, stopping.before_a_restart(life.groups))
        for state in life.states
        for task in state.tasks.values()
        for ordered_at, exited_at in task.ordered_restarts
    )


# A restored task runner that finds its allocation stopped kills its task itself, and not through killTasks.
@Bug("restore-skips-group-delay", "A client that restarts while an allocation is to stop signals its tasks "
     "without the group's shutdown_delay.",
     breaks("delay-comes-first", by="servers", level="group")
     + breaks("kill-timeout", fault="signalled-early") + then("deregistered-first")
     + fails("updated-delay-counts"),
     shown_by="test_restarts.py::test_a_groups_shutdown_delay_outlasts_a_restart", red="1.11.3")  # fmt: skip
def stopped_as_it_was_restored(scene: Scene) -> bool:
    """The stop was there by the time that the client was back, and the task's own delay passed after that."""
    timeline = scene.timeline
    notes = scene.shown(TaskNote) if scene.lives else timeline.all(TaskNote)
    signal = next((note for note in notes if note.what == "signal"), None)
    for life in scene.suspects:
        if life.stopped:
            since = life.stopped.modified_at - timeline.allow(CLIENT_ACTS)
            until = signal.at - life.delay_of(signal.task) if signal else scene.at
            faults = {(fault.name, fault.agent) for fault in timeline.between(Fault, since, until)}
            return ("start", timeline.node_name(life.placed.node_id)) in faults
    return False


# For the same reason, no task waits for its turn.
@Bug("restore-skips-stop-order", "A client that restarts while an allocation is to stop signals all its "
     "tasks at once, so sidecars go before the tasks that need them.",
     breaks("stop-order", fault="out-of-turn"))  # fmt: skip
def all_stopped_as_they_were_restored(scene: Scene) -> bool:
    """The stop was there by the time that the client was back, and then all its tasks were told at once."""
    timeline = scene.timeline
    for life in scene.lives:
        since = life.stopped.modified_at - timeline.allow(CLIENT_ACTS) if life.stopped else timeline.end.at
        client = timeline.node_name(life.placed.node_id)
        faults = timeline.between(Fault, since, life.last_alive_at or since)
        for start in (fault.at for fault in faults if (fault.name, fault.agent) == ("start", client)):
            told = [
                task.signalled_at - life.delay_of(task.name) if task.signalled_at else task.stopping_at or 0
                for task in life.tasks.values()
                if task.ran_after(start) and (task.started_at or start) < start
            ]
            afresh = [at for at in told if at > start]  # the rest had been told before the restart
            if afresh and max(afresh) - min(afresh) < timeline.allow(1):
                return True
    return False
