"""Causes that need a volume with several users on one node."""

from drainproof.history.records import CsiNote, Fault
from drainproof.judging.causes.base import Case, cause


@cause
def detached_while_its_user_stopped(case: Case) -> bool:
    """One user had released a shared volume, and those that still had it there had been told to stop.

    It goes by the plugin's calls alone, so it also holds for a task that is killed and leaves no last note.
    """
    timeline = case.timeline
    for detach in case.finding.evidence:
        if isinstance(detach, CsiNote) and (detach.call, detach.phase) == (
            "ControllerUnpublishVolume",
            "begin",
        ):
            before = timeline.between(CsiNote, timeline.header.at, detach.at)
            here = [note for note in before if (note.node_id, note.volume) == (detach.node_id, detach.volume)]
            mounted, released = (
                {
                    note.allocation_id
                    for note in here
                    if (note.call, note.phase, note.error) == (call, "end", "")
                }
                for call in ("NodePublishVolume", "NodeUnpublishVolume")
            )
            # Once the last of several has been unpublished, its unstage is still to come.
            holders = mounted - released or (released if len(released) > 1 else set())
            stops = [timeline.lives[user].stopped for user in holders & timeline.lives.keys()]
            stopping = stops and all(stop and stop.modified_at < detach.at for stop in stops)
            if stopping and released and any(note.shared for note in here):
                return True
    return False


@cause
def users_forgotten_in_a_restart(case: Case) -> bool:
    """The node's client has restarted since it gave the shared volume to a user."""
    timeline, calls = case.timeline, [note for note in case.finding.evidence if isinstance(note, CsiNote)]
    if not (unstage := next((note for note in calls if note.call == "NodeUnstageVolume"), None)):
        return False
    mounts = [
        note
        for note in timeline.between(CsiNote, timeline.header.at, unstage.at)
        if (note.call, note.volume, note.node_id) == ("NodePublishVolume", unstage.volume, unstage.node_id)
    ]
    faults = timeline.between(Fault, mounts[0].at, unstage.at) if mounts and mounts[0].shared else []
    return any(
        (fault.name, fault.agent) == ("start", timeline.node_name(unstage.node_id)) for fault in faults
    )
