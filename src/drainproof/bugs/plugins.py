"""Bugs in when a CSI plugin is stopped, called, restarted and counted."""

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import CUTS_A_RELEASE_SHORT, breaks, fails, only, says, then
from drainproof.bugs.scene import AT_ONCE, Scene, cause
from drainproof.bugs.volumes import DETACHING, RELEASE, UNLISTED, calls_between
from drainproof.history.records import AgentNote, CsiNote
from drainproof.model.timers import CLIENT_ACTS, RESCHEDULE_DELAY

_PLUGIN_PATIENCE = 60.0  # csimanager/manager.go: WaitForPlugin
_ATTACH_CUT_OFF = "CSI.ControllerAttachVolume: rpc error: code = Unavailable"
_LEAVES_ATTACHED = breaks("csi-order", fault="plugin-stopped-first", left="attached")
_STILL_LISTED = says(
    "old-plugin-name-is-collected",
    "*Counts(nodes=0, nodes_expected=?, controllers=0, controllers_expected=0)*",
)


@Bug("14348-csi",
     "A drain stops the CSI plugin while an allocation that was told to stop still has its volume.",
     breaks("csi-order", fault="plugin-stopped-first") + CUTS_A_RELEASE_SHORT,
     shown_by="test_csi_ordering.py::test_the_plugin_outlives_a_slow_task", link="pull/14348",
     fixed="1.3.14 1.4.9 1.5.4", red="1.5.0", green="1.5.6")  # fmt: skip
def volume_user_still_stopping(scene: Scene) -> bool:
    """The drain went on to the plugin once the volume's user had been told to stop."""
    if len(scene.lives) != 2:
        return False
    plugin, user = scene.lives
    state = user.state_at(plugin.drained.at) if plugin.drained else None
    return bool(state and not state.live and not state.ended)


@Bug("17996", "A CSI controller on an ineligible node gets no calls.",
     _LEAVES_ATTACHED + CUTS_A_RELEASE_SHORT
     + says("ineligible-controller-serves", "*failed to find clients running controller plugin*"),
     shown_by="test_csi_ordering.py::test_a_controller_on_an_ineligible_node_still_serves", link="pull/17996",
     fixed="1.4.12 1.5.8 1.6.1", red="1.5.6", green="1.6.3")  # fmt: skip
def controller_not_called(scene: Scene) -> bool:
    """The volume was unmounted, and its controller, on a node that was closed, was not asked to detach it."""
    if len(scene.lives) != 2:
        return False
    plugin, user = scene.lives
    until = plugin.last.at
    asked = calls_between(scene, user.placed.at, until, "ControllerUnpublishVolume")
    unmounted = calls_between(scene, user.placed.at, until, "NodeUnpublishVolume")
    return bool(unmounted) and not any(note.plugin_allocation_id == plugin.placed.id for note in asked)


_AT_ONCE = "test_csi_ordering.py::test_a_volume_has_one_call_at_a_time"

Bug("17996-at-once", "The servers send a CSI controller several calls for one volume at once.",
    breaks("csi-order", fault="two-at-once", calls="controller"), shown_by=_AT_ONCE, link="pull/17996",
    fixed="1.4.12 1.5.8 1.6.1", red="1.5.6", green="1.6.3")  # fmt: skip


@Bug("26832", "A client sends its CSI plugin several calls for one volume at once.",
     breaks("csi-order", fault="two-at-once", calls="node"), shown_by=_AT_ONCE, link="pull/26832",
     fixed="1.8.18 1.10.6 1.11.0", red="1.9.7", green="1.11.3")  # fmt: skip
def one_plugin_called_twice(scene: Scene) -> bool:
    """Both calls went to one instance, which is all that the fix keeps in order."""
    return len({note.plugin_allocation_id for note in scene.shown(CsiNote)}) == 1


@Bug("slow-csi-unpublish", "An allocation counts as ended before its volume is unmounted, so a drain stops "
     "the CSI plugin mid-call.",
     breaks("csi-order", fault="plugin-stopped-first", task="ended") + CUTS_A_RELEASE_SHORT,
     shown_by="test_csi_ordering.py::test_the_plugin_outlives_a_slow_unpublish", red="1.11.3")  # fmt: skip
def ended_before_its_release(scene: Scene) -> bool:
    return release_under_way(scene) or (scene.has("left", "attached") and stop_overtook_the_detach(scene))


@cause
def release_under_way(scene: Scene) -> bool:
    """The allocation was reported as ended while its client was still calling the plugin to release it."""
    if len(scene.lives) != 2:
        return False
    plugin, user = scene.lives
    if not (plugin.drained and user.ended and user.ended.at <= plugin.drained.at):
        return False
    later = calls_between(scene, plugin.placed.at, scene.timeline.end.at, "Stop")
    stopped_at = next((n.at for n in later if n.plugin_allocation_id == plugin.placed.id), plugin.last.at)
    calls = [
        n
        for n in calls_between(scene, user.placed.at, stopped_at, *RELEASE)
        if n.node_id == user.placed.node_id
    ]
    if not any(note.allocation_id == user.placed.id for note in calls):
        return False
    # A release that had run its course by then, and left something behind, has another cause.
    skipped = any(note.call == "ControllerUnpublishVolume" for note in calls) and scene.has("left", "mounted")
    # The latest call of each kind is still open, or has failed and is to be tried again.
    latest = {(note.volume, note.call): note for note in calls if note.call.startswith("Node") or not skipped}
    unfinished = any(note.phase == "begin" or note.error for note in latest.values())
    # The plugin's stop can come between two calls, and before we hear of its mark.
    return unfinished or (calls[-1].at > min(plugin.drained.at, stopped_at - AT_ONCE) and not skipped)


@cause
def stop_overtook_the_detach(scene: Scene) -> bool:
    """The allocation was reported as ended in mid-unmount, and its controller told to stop right after.

    The servers then count no controller, and free the claim with neither a detach nor an error.
    """
    if not controller_not_called(scene):
        return False
    timeline, (plugin, user) = scene.timeline, scene.lives
    calls = calls_between(scene, user.placed.at, plugin.last.at, "NodeUnpublishVolume", "NodeUnstageVolume")
    unmounted_at = calls[-1].at
    if any("detach" in note.text for note in timeline.all(AgentNote)) or not (user.ended and plugin.stopped):
        return False
    return user.ended.modified_at < unmounted_at and plugin.stopped.modified_at < unmounted_at + DETACHING


# HasControllerCapability is false while none is registered, so controllerUnpublishVolume frees the claim.
@Bug("detach-skipped-without-controller", "If a drain stops the last CSI controller before a volume is "
     "detached, it stays attached, and no other node gets it.",
     breaks("csi-order", fault="attached-twice")
     + only(_LEAVES_ATTACHED, cause="successor-not-yet-listed"),
     racy=True)  # fmt: skip
def no_controller_was_left(scene: Scene) -> bool:
    """Nobody was asked to detach it, and every controller in use until its release had been told to stop."""
    timeline, notes = scene.timeline, scene.shown(CsiNote)
    here = [note for note in notes if note.node_id == notes[0].node_id]
    attach = next(
        (note for note in notes if note not in here and note.call == "ControllerPublishVolume"), None
    )
    if not attach:
        return False
    detaches = calls_between(scene, here[0].at, attach.at, "ControllerUnpublishVolume")
    if any((note.volume, note.node_id) == (attach.volume, here[0].node_id) for note in detaches):
        return False
    served = calls_between(
        scene, timeline.header.at, here[-1].at, "ControllerPublishVolume", "ControllerUnpublishVolume"
    )
    controllers = (timeline.lives.get(note.plugin_allocation_id) for note in served)
    return all(life and life.stopped and life.stopped.at < attach.at for life in controllers)


@cause
def successor_not_yet_listed(scene: Scene) -> bool:
    """By the unmount, the controllers in use had been told to stop, and this one was only just placed."""
    if len(scene.lives) != 2 or not controller_not_called(scene):
        return False
    timeline, (plugin, user) = scene.timeline, scene.lives
    unmounts = calls_between(scene, user.placed.at, plugin.last.at, "NodeUnpublishVolume")
    at = max((note.at for note in unmounts), default=0)
    served = calls_between(scene, timeline.header.at, at, "ControllerPublishVolume")
    earlier = [timeline.lives.get(note.plugin_allocation_id) for note in served]
    gone = all(life and life is not plugin and life.stopped and life.stopped.at < at for life in earlier)
    return bool(earlier) and gone and at < plugin.placed.at + UNLISTED


# The same, since a client registers before its plugins' fingerprints.
@Bug("restart-skips-the-detach", "For some seconds after its client has restarted, the servers do not know a "
     "CSI controller, and free a volume without detaching it.",
     _LEAVES_ATTACHED + CUTS_A_RELEASE_SHORT
     + breaks("csi-order", fault="attached-twice") + then("restored-volume-moves"),
     racy=True)  # fmt: skip
def controller_not_yet_listed_again(scene: Scene) -> bool:
    """Nobody was asked to detach it, and the controller that had attached it was on such a client."""
    timeline, notes = scene.timeline, scene.shown(CsiNote)
    attach = next((note for note in notes if note.call == "ControllerPublishVolume"), None)
    if not (attach and (controller := timeline.lives.get(attach.plugin_allocation_id))):
        return False
    calls = calls_between(scene, attach.at, timeline.end.at, *RELEASE)
    release = [note for note in calls if (note.volume, note.node_id) == (attach.volume, attach.node_id)]
    if not release or any(note.call == "ControllerUnpublishVolume" for note in release):
        return False
    return scene.client_had("start", controller.placed.node_id, release[-1].at - UNLISTED, release[-1].at)


# The servers choose the controller with the lowest node id, draining or not. ControllerAttachVolume asks gRPC
# to try again, but its connection has no interceptor for that, and no caller takes the error for retryable.
@Bug("attach-dies-with-its-controller", "If a drain stops a CSI controller as it attaches a volume, the "
     "replacement fails, though another controller is there, and has to be rescheduled.",
     fails("attach-is-retried") + fails("volume-moves", message="waited * s for * healthy allocation*"),
     shown_by="test_csi_ordering.py::test_another_controller_takes_over_an_attach_that_the_drain_cuts_off",
     red="1.11.3")  # fmt: skip
def attach_cut_off_by_a_drain(scene: Scene) -> bool:
    """It failed for a connection that broke as a drained controller stopped, and is not yet overdue again."""
    timeline = scene.timeline
    called = {
        note.plugin_allocation_id for note in timeline.all(CsiNote) if note.call.startswith("Controller")
    }
    stops = [
        (life.stopped.modified_at, life.over_at + timeline.allow(AT_ONCE))
        for life in timeline.lives.values()
        if life.placed.id in called and life.drained and life.stopped
    ]
    since = timeline.end.at - RESCHEDULE_DELAY - timeline.allow(CLIENT_ACTS)
    return any(
        life.placed.id in note.text and scene.is_about(life.placed.job_id)
        for note in timeline.between(AgentNote, since, timeline.end.at)
        if _ATTACH_CUT_OFF in note.text and any(start <= note.at <= end for start, end in stops)
        for life in scene.suspects
    )


# The allocation is restored as one that is to run, so csiHook.Prerun waits for the plugin. Only the task's
# runner sends the signal, and that starts afterwards.
@Bug("restored-task-waits-for-its-plugin", "If a client restarts as a task and its CSI plugin are both to "
     "stop, the task gets no signal for a minute, and may then count as failed.",
     breaks("kill-timeout", fault="overstayed") + breaks("survives-restart", fault="stop-forgotten")
     + fails("restored-volume-user-stops")
     + only(breaks("survives-restart", fault="task-ended"), cause="wait-for-the-stopped-plugin-ran-out"),
     shown_by="test_restarts.py::test_a_task_stops_beside_its_plugin_once_their_client_is_back",
     red="1.11.3", racy=True)  # fmt: skip
def plugin_stopped_as_it_was_restored(scene: Scene) -> bool:
    """The plugin that mounted its volume was stopped around their client's restart, at most a minute ago."""
    timeline, end = scene.timeline, scene.timeline.end.at
    for life in scene.suspects:
        calls = calls_between(scene, life.placed.at, end, "NodePublishVolume")
        plugins = {call.plugin_allocation_id for call in calls if call.allocation_id == life.placed.id}
        signalled_at = min((task.signalled_at or end for task in life.tasks.values()), default=0)
        for stop in calls_between(scene, life.placed.at, signalled_at, "Stop"):
            near = timeline.allow(UNLISTED)
            if (
                stop.plugin_allocation_id in plugins
                and scene.client_had("start", life.placed.node_id, stop.at - near, stop.at + near)
                and signalled_at < stop.at + _PLUGIN_PATIENCE + timeline.allow(CLIENT_ACTS)
            ):
                return True
    return False


@cause
def wait_for_the_stopped_plugin_ran_out(scene: Scene) -> bool:
    return plugin_stopped_as_it_was_restored(scene) and any(
        life.placed.id in note.text and note.at <= life.over_at
        for note in scene.timeline.all(AgentNote)
        if "restoring mounts" in note.text and "did not become ready" in note.text
        for life in scene.lives
    )


@Bug("25307", "A CSI plugin that does not answer within its health_timeout is failed, and not restarted.",
     fails("silent-plugin-is-restarted"),
     shown_by="test_csi_recovery.py::test_a_plugin_that_does_not_answer_in_time_is_restarted",
     link="pull/25307", fixed="1.7.19 1.8.11 1.9.7", red="1.7.7", green="1.9.7")  # fmt: skip
def failed_for_its_probes(scene: Scene) -> bool:
    """A plugin that never answered was ended for good, without a restart."""
    probes = [note for note in scene.timeline.all(CsiNote) if note.call == "Probe" and note.phase == "end"]
    answered = {note.plugin_allocation_id for note in probes if not note.error}
    silent = {note.plugin_allocation_id for note in probes} - answered
    return any(life.placed.id in silent and life.last.status == "failed" for life in scene.suspects)


Bug("20555", "A CSI plugin whose job has given it another id is never collected.",
    _STILL_LISTED, shown_by="test_csi_recovery.py::test_a_renamed_plugin_is_collected", link="pull/20555",
    fixed="1.6.11 1.7.8 1.8.0", red="1.7.7", green="1.9.7")  # fmt: skip


# It came with 25432, whose check comes before the clean-up of 20555.
Bug("renamed-plugin-again", "A collection passes over a CSI plugin that still lists a job, so a renamed one "
    "is again never collected.",
    _STILL_LISTED, shown_by="test_csi_recovery.py::test_a_renamed_plugin_is_collected",
    introduced="1.8.12 1.9.8 1.10.0", red="1.11.3")  # fmt: skip

Bug("stale-csi-controller-count", "After a plugin job has been a controller for a while, its instances stay "
    "among the expected controllers.",
    says("expected-counts-return", "*nodes=3, nodes_expected=3, controllers=1, controllers_expected=4)*"),
    shown_by="test_csi_plugins.py::test_the_expected_counts_return_after_a_change_of_type_is_undone",
    red="1.11.3")  # fmt: skip
