"""Causes in the release of CSI volumes."""

from drainproof.history.records import AgentNote, CsiNote, Fault
from drainproof.judging.causes.base import Case, cause

_RELEASE = ("NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume")
# For the servers to write the claim twice, as they do between an unmount and its detach.
_DETACHING = 0.5


def _calls(case: Case, start: float, end: float, *names: str) -> list[CsiNote]:
    return [note for note in case.timeline.between(CsiNote, start, end) if note.call in names]


@cause
def release_under_way(case: Case) -> bool:
    """The allocation was reported as ended while its client was still calling the plugin to release it."""
    if len(case.lives) != 2:
        return False
    plugin, user = case.lives
    if not (plugin.drained and user.ended and user.ended.at <= plugin.drained.at):
        return False
    later = _calls(case, plugin.placed.at, case.timeline.end.at, "Stop")
    stopped_at = next((n.at for n in later if n.plugin_allocation_id == plugin.placed.id), plugin.last.at)
    calls = [
        n for n in _calls(case, user.placed.at, stopped_at, *_RELEASE) if n.node_id == user.placed.node_id
    ]
    if not any(note.allocation_id == user.placed.id for note in calls):
        return False
    # A release that had run its course by then, and left something behind, has another cause.
    skipped = (
        any(note.call == "ControllerUnpublishVolume" for note in calls)
        and case.finding.traits.get("left") == "mounted"
    )
    # The latest call of each kind is still open, or has failed and is to be tried again.
    latest = {(note.volume, note.call): note for note in calls if note.call.startswith("Node") or not skipped}
    unfinished = any(note.phase == "begin" or note.error for note in latest.values())
    return unfinished or (calls[-1].at > plugin.drained.at and not skipped)


@cause
def stop_overtook_the_detach(case: Case) -> bool:
    """The allocation was reported as ended in mid-unmount, and its controller told to stop right after.

    The servers then count no controller, and free the claim with neither a detach nor an error.
    """
    if not controller_not_called(case):
        return False
    timeline, (plugin, user) = case.timeline, case.lives
    calls = _calls(case, user.placed.at, plugin.last.at, "NodeUnpublishVolume", "NodeUnstageVolume")
    unmounted_at = calls[-1].at
    if any("detach" in note.text for note in timeline.all(AgentNote)) or not (user.ended and plugin.stopped):
        return False
    return user.ended.modified_at < unmounted_at and plugin.stopped.modified_at < unmounted_at + _DETACHING


@cause
def volume_user_still_stopping(case: Case) -> bool:
    """The drain went on to the plugin once the volume's user had been told to stop."""
    if len(case.lives) != 2:
        return False
    plugin, user = case.lives
    state = user.state_at(plugin.drained.at) if plugin.drained else None
    return bool(state and not state.live and not state.ended)


@cause
def controller_not_called(case: Case) -> bool:
    """The volume was unmounted, and its controller, on a node that was closed, was not asked to detach it."""
    if len(case.lives) != 2:
        return False
    plugin, user = case.lives
    until = plugin.last.at
    asked = _calls(case, user.placed.at, until, "ControllerUnpublishVolume")
    unmounted = _calls(case, user.placed.at, until, "NodeUnpublishVolume")
    return bool(unmounted) and not any(note.plugin_allocation_id == plugin.placed.id for note in asked)


@cause
def no_controller_was_left(case: Case) -> bool:
    """Nobody was asked to detach it, and every controller in use until its release had been told to stop."""
    timeline, notes = case.timeline, [note for note in case.finding.evidence if isinstance(note, CsiNote)]
    here = [note for note in notes if note.node_id == notes[0].node_id]
    attach = next((note for note in notes if note not in here and note.call.startswith("Controller")), None)
    if not attach:
        return False
    detaches = _calls(case, here[0].at, attach.at, "ControllerUnpublishVolume")
    if any((note.volume, note.node_id) == (attach.volume, here[0].node_id) for note in detaches):
        return False
    served = _calls(
        case, timeline.header.at, here[-1].at, "ControllerPublishVolume", "ControllerUnpublishVolume"
    )
    controllers = (timeline.lives.get(note.plugin_allocation_id) for note in served)
    return all(life and life.stopped and life.stopped.at < attach.at for life in controllers)


@cause
def first_node_detach_failed(case: Case) -> bool:
    """The servers had already tried to have this volume unmounted, and failed."""
    calls = [note for note in case.finding.evidence if isinstance(note, CsiNote)]
    return any(
        "could not detach from node" in note.text and f"volume_id={calls[0].volume} " in note.text
        for note in (case.timeline.between(AgentNote, calls[0].at, calls[-1].at) if calls else ())
    )


@cause
def collected_while_stopping(case: Case) -> bool:
    """A collection came between the stop and the call that took the volume, and left the allocation."""
    timeline = case.timeline
    for life in case.suspects:
        deleted_in_delay = life.last.status == "removed" and any(
            s.status == "pending" for s in life.states if not s.live
        )
        if life.stopped and not (deleted_in_delay or user_purged(case)):
            told_at = life.stopped.modified_at
            calls = _calls(case, told_at, timeline.end.at, *_RELEASE)
            first = next((call.at for call in calls if call.node_id == life.placed.node_id), 0)
            if any(fault.name == "gc" for fault in timeline.between(Fault, told_at, first)):
                return True
    return False


@cause
def user_purged(case: Case) -> bool:
    """Its user had been deleted with its job, and the servers release a claim that has no allocation."""
    taken_at = max((note.at for note in case.finding.evidence if isinstance(note, CsiNote)), default=0)
    return any(
        life.last.status == "removed" and life.last.at < taken_at and life.purged_before(life.last.at)
        for life in case.lives
    )


@cause
def another_volume_changed(case: Case) -> bool:
    """Any change of a claim has the servers look at every volume, and this one's user was told to stop."""
    taken = {note.volume for note in case.finding.evidence if isinstance(note, CsiNote)}
    return not user_purged(case) and any(
        note.volume not in taken
        for life in case.lives
        if life.stopped and life.last_alive_at
        for note in _calls(case, life.stopped.modified_at, life.last_alive_at, *_RELEASE)
    )


@cause
def volume_not_restored(case: Case) -> bool:
    """An allocation with a volume failed as its client restarted, and that volume was never released."""
    timeline = case.timeline
    for life in case.suspects:
        if life.ended and life.ended.status == "failed":
            calls = {note.call for note in timeline.all(CsiNote) if note.allocation_id == life.placed.id}
            mounted = "NodePublishVolume" in calls and "NodeUnpublishVolume" not in calls
            if mounted and timeline.client_was_out(life.placed.node_id, life.ended.at, life.ended.at):
                return True
    return False


@cause
def failed_for_its_probes(case: Case) -> bool:
    """A plugin that never answered was ended for good, without a restart."""
    probes = [note for note in case.timeline.all(CsiNote) if note.call == "Probe" and note.phase == "end"]
    answered = {note.plugin_allocation_id for note in probes if not note.error}
    silent = {note.plugin_allocation_id for note in probes} - answered
    return any(life.placed.id in silent and life.last.status == "failed" for life in case.suspects)


@cause
def detached_for_another_user(case: Case) -> bool:
    """Another allocation on the node had released a shared volume after this one was told to stop."""
    # From the whole history, since an attach can come before the event that places its user reaches us.
    shared = {(note.node_id, note.volume) for note in case.timeline.all(CsiNote) if note.shared}
    for life in case.suspects:
        if life.stopped and life.last_alive_at:
            calls = _calls(case, life.placed.at, life.last_alive_at, *_RELEASE)
            here = [note for note in calls if note.node_id == life.placed.node_id]
            by_others = [note for note in here if note.allocation_id not in ("", life.placed.id)]
            released = any((note.node_id, note.volume) in shared for note in by_others)
            detaches = (
                n for n in here if n.call == "ControllerUnpublishVolume" and n.at > life.stopped.modified_at
            )
            if released and any(detaches):
                return True
    return False


@cause
def publish_under_way(case: Case) -> bool:
    """The unstage followed one user's unpublish, while a publish for another had begun and not ended."""
    notes = (note for note in case.finding.evidence if isinstance(note, CsiNote))
    if not (unstage := next((note for note in notes if note.call == "NodeUnstageVolume"), None)):
        return False
    calls = _calls(case, case.timeline.header.at, unstage.at, "NodePublishVolume", "NodeUnpublishVolume")
    here = [note for note in calls if (note.volume, note.node_id) == (unstage.volume, unstage.node_id)]
    latest = {note.allocation_id: (note.call, note.phase, note.error) for note in here}
    return set(latest.values()) == {("NodePublishVolume", "begin", ""), ("NodeUnpublishVolume", "end", "")}
