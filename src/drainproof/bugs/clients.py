"""Bugs in a client's own work: its heartbeats, its restarts, and the tasks that it runs."""

import math
from itertools import pairwise

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails, says, then, within
from drainproof.bugs.scene import Scene
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Fault
from drainproof.model.stopping import runs_afterwards
from drainproof.model.timers import CLIENT_ACTS, CLIENT_SYNC

_SHUTTING_DOWN = 1.0  # from a task's last sign of life until a client that has drained itself hangs up


# Its registration writes back the status that it read before the heartbeat landed.
@Bug("down-again", "A client that comes back is marked down again for an instant, in which its allocations "
     "can be declared lost.",
     fails("returns-once-per-absence"),
     shown_by="test_client_faults.py::test_a_client_that_comes_back_stays_up",
     introduced="1.3.10 1.4.5 1.5.0", red="1.11.3", racy=True)  # fmt: skip
def down_again_at_once(scene: Scene) -> bool:
    """A node that had come back was down again sooner than any heartbeat can be missed."""
    return any(
        (down.status, back.status, again.status) == ("down", "ready", "down") and again.at - back.at < 1
        for states in scene.timeline.nodes.values()
        for (down, back), (_, again) in pairwise(pairwise(states))
    )


@Bug("25946", "A client that has several allocations to stop for stop_on_client_after deadlocks, "
     "and they keep running.",
     fails("client-stops-several-allocations"), shown_by="test_disconnects.py::"
     "test_a_draining_client_that_loses_the_servers_stops_all_the_work_that_asks_for_it", link="pull/25946",
     fixed="1.8.14 1.9.10 1.10.2", red="1.9.7", green="1.11.3")  # fmt: skip
def several_left_to_stop(scene: Scene) -> bool:
    """With the servers away, one client stopped its only allocation, and another left several running."""
    timeline = scene.timeline
    if not (away := next((outage for outage in timeline.outages if outage.scope == "servers"), None)):
        return False
    nodes = [timeline.lives_on(node, away.start) for node in timeline.nodes]
    stopped = [
        [all((task.exited_at or math.inf) < away.mended_at for task in life.tasks.values()) for life in lives]
        for lives in nodes
    ]
    return [True] in stopped and any(len(ends) > 1 and not all(ends) for ends in stopped)


@Bug("25157", "A group with a sidecar waits out its shutdown_delay a second time, which holds up the drain.",
     fails("group-delay-is-not-repeated"),
     shown_by="test_leftovers.py::test_a_groups_shutdown_delay_is_served_once", link="pull/25157",
     fixed="1.8.12 1.9.8 1.10.0", red="1.9.7", green="1.11.3")  # fmt: skip
def delay_served_twice(scene: Scene) -> bool:
    """The allocation ended a whole group delay after its last task had, and not much more."""
    return any(
        life.ended
        and life.last_alive_at
        and life.ended.at - life.last_alive_at > group.shutdown_delay - 1 > 0
        and life.ended.at - life.last_alive_at < group.shutdown_delay + scene.timeline.allow(CLIENT_ACTS)
        for life in scene.suspects
        for group in life.groups
    )


# Only as root under cgroups v1, so no scenario shows it everywhere.
@Bug("second-kill-finds-no-cgroup",
     "If a client restarts while it waits out a kill_timeout, the killed task is never reported as ended.",
     within("its-stop", breaks("survives-restart", fault="stop-forgotten")
            + breaks("kill-timeout", fault="overstayed") + breaks("one-process", fault="vanished"))
     + then("stop-goes-on"),
     fixed="1.7.0", racy=True)  # fmt: skip
def kill_found_no_cgroup(scene: Scene) -> bool:
    """The kill that the old client had asked for removed the cgroup, so each kill of the new one fails."""
    return scene.logged("failed to kill task", "failed to find pids", "cgroup.procs: no such file")


# Client.rpc gives no error for a call that fails as the client shuts down, so allocSync stores the report as
# acknowledged, and the next client leaves it out.
@Bug("shutdown-loses-a-report", "If a client is stopped while it reports an allocation's start or end, that "
     "counts as pending or running for good.",
     breaks("survives-restart", fault="stop-forgotten") + breaks("one-process", fault="vanished")
     + breaks("unwanted-stops", since="told") + breaks("placed-starts", stage="not-reported")
     + breaks("kill-timeout", fault="overstayed") + then("job-healthy"),
     introduced="1.6.0", racy=True)  # fmt: skip
def stopped_with_a_report_under_way(scene: Scene) -> bool:
    """Its tasks started or exited just before its client stopped, and the report could not get through."""
    timeline = scene.timeline
    for life in scene.lives:
        if at := _unreported_change(life):
            node_id, until = life.placed.node_id, at + timeline.allow(CLIENT_ACTS)
            if timeline.servers_were_out(at, at + CLIENT_SYNC):
                if scene.client_had("stop", node_id, at, until):
                    return True
            elif scene.client_had("stop", node_id, life.placed.at, until) and any(
                note.agent == timeline.node_name(node_id) and "yamux: Failed to write" in note.text
                for note in timeline.between(AgentNote, at, at + timeline.allow(_SHUTTING_DOWN))
            ):
                return True
    return False


def _unreported_change(life: Life) -> float | None:
    if life.last.status == "pending":
        starts = [note.at for task in life.tasks.values() for note in task.notes if note.what == "start"]
        return max(starts, default=None)
    gone = life.processes and all(process.gone_at for process in life.processes)
    exited = gone or all(task.noted("exit") for task in life.tasks.values())
    return life.last_alive_at if exited and not life.ended else None


# Since that commit, a blocked Alloc.GetAlloc answers with the allocation as it was before its deletion.
@Bug("collected-predecessor",
     "If a stopping allocation is collected, its replacement goes on waiting for it.",
     breaks("placed-starts", stage="not-taken-up")
     + fails("replacement-outlives-the-collection", "volume-moves"),
     shown_by="test_dying_work.py::test_a_replacement_starts_although_what_it_waited_for_was_collected",
     link="commit/22b7470ccf", introduced="1.7.16 1.8.8 1.9.4", red="1.11.3")  # fmt: skip
def waits_for_a_collected_allocation(scene: Scene) -> bool:
    """A replacement was already waiting when the allocation before it was deleted, and never started."""
    lives = scene.timeline.lives
    return any(
        (old := lives.get(new.placed.previous_id or ""))
        and old.last.status == "removed"
        and new.placed.at < old.last.at
        and all(
            state.status == "pending" and not state.tasks for state in new.states if state.desired == "run"
        )
        for new in scene.suspects
    )


# upstreamAllocsHook waits with context.Background(), and allocRunner.Shutdown waits for that hook.
# The hook that claims a CSI volume holds it up in the same way.
@Bug("waiting-replacement-blocks-shutdown", "A client cannot stop while a replacement on it waits for the "
     "old task, and hangs if that is on the same node.",
     fails("stops-while-a-replacement-waits", message="waited * to exit, but last saw it running*"),
     shown_by="test_restarts.py::test_a_waiting_replacement_does_not_keep_its_client_from_stopping",
     red="1.11.3")  # fmt: skip
def stopped_while_a_replacement_waited(scene: Scene) -> bool:
    """The client that was told to stop has a replacement whose old allocation has still not ended."""
    timeline = scene.timeline
    stopped = {fault.agent for fault in timeline.all(Fault) if fault.name == "stop"}
    return any(
        (old := timeline.lives.get(new.placed.previous_id or "")) and not (old.ended or new.started_at)
        for new in scene.suspects
        if timeline.node_name(new.placed.node_id) in stopped
    )


# allocRunner.Run skips the wait for an allocation that arrives stopped, and still runs its poststop tasks.
@Bug("stopped-replacement-runs-poststop", "A replacement that is stopped before its client sees it runs its "
     "poststop task beside the old allocation.",
     breaks("replacement-waits", link="direct"), racy=True)  # fmt: skip
def stopped_before_its_client_saw_it(scene: Scene) -> bool:
    """The replacement was told to stop before its client reported anything, and ran only poststop tasks."""
    return any(
        all(runs_afterwards(new.spec_of(t.name)) for t in new.tasks.values() if t.started_at)
        for new in scene.lives[1:]
        if new.stopped and not new.stopped.tasks
    )


# The task's executor outlives the client and starts it, while the next client finds it still to be run.
@Bug("poststop-starts-twice", "If a client exits just as it starts a poststop task, the next client starts a "
     "second copy beside the first.",
     breaks("survives-restart", fault="task-restarted"), racy=True)  # fmt: skip
def poststop_started_as_the_client_left(scene: Scene) -> bool:
    """Its first copy began after its client was told to stop, and that client never reported it."""
    for life in scene.lives:
        for name in (name for name in life.tasks if runs_afterwards(life.spec_of(name))):
            starts = [note.at for note in life.notes if (note.task, note.what) == (name, "start")]
            if len(starts) != 2:
                continue
            node_id, (first, second) = life.placed.node_id, starts
            away = scene.timeline.client_was_out(node_id, first, first)
            reports = (state.tasks.get(name) for state in life.states if state.at < second)
            unreported = all(report.state == "pending" for report in reports if report)
            if away and unreported and scene.client_had("start", node_id, first, second):
                return True
    return False


Bug("17971", "When a client collects an allocation, it wipes the servers' record of its poststop task.",
    says("collection-keeps-poststop-state", "assert TaskState(state='', *"),
    shown_by="test_leftovers.py::test_collecting_a_drained_allocation_keeps_the_record_of_its_poststop_task",
    link="issues/17971", fixed="1.4.13 1.5.9 1.6.2", red="1.5.6", green="1.6.3")  # fmt: skip

Bug("27825", "After a client restarts, `alloc exec` kills the executor of an exec task.",
    says("executor-survives-exec", "*failed to exec into task: plugin is shut down*"),
    shown_by="test_executors.py::test_an_isolated_task_can_be_entered_and_drained_after_its_client_restarts",
    link="pull/27825", fixed="1.10.10 1.11.4 2.0.0", red="1.11.3", green="2.0.5", racy=True)  # fmt: skip
