"""Bugs in the release of CSI volumes and their claims."""

import re

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import (
    CUTS_A_RELEASE_SHORT,
    OUTLASTS_ANY_WAIT,
    TAKES_THE_VOLUME,
    breaks,
    fails,
    only,
    says,
    then,
)
from drainproof.bugs.endings import user_purged
from drainproof.bugs.scene import AT_ONCE, Scene, cause
from drainproof.history import actions
from drainproof.history.records import Action, AgentNote, CsiNote, Evaluation, Fault, JobState

RELEASE = ("NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume")
_NO_SERVER = re.compile("failed to get conn|No cluster leader|no servers|EOF|connection reset|stream closed")
UNLISTED = 10.0  # client/client.go: twice nodeUpdateRetryIntv
DETACHING = 0.5  # for the servers to write the claim twice, as they do between an unmount and its detach
_NO_SUCH_NODE = "*error releasing volume claims*missing external node ID*Unknown node*"


@Bug("26831",
     "A collection, or another volume's release, unpublishes the volume of a task that is still stopping.",
     TAKES_THE_VOLUME + then("csi-order", "*::test_garbage_collection_leaves_a_stopping_task_its_volume")
     + only(breaks("csi-order", fault="unmount-skipped"), cause="mounted-after-its-stop"),
     shown_by="test_csi_ordering.py::test_garbage_collection_leaves_a_stopping_task_its_volume[stop_seconds]",
     link="pull/26831", fixed="1.8.18 1.10.6 1.11.0", red="1.9.7", green="1.11.3")  # fmt: skip
def stopping_users_claim_released(scene: Scene) -> bool:
    return collected_while_stopping(scene) or another_volume_changed(scene)


@cause
def collected_while_stopping(scene: Scene) -> bool:
    """A collection came between the stop and the call that took the volume, and left the allocation."""
    timeline = scene.timeline
    for life in scene.suspects:
        deleted_in_delay = life.last.status == "removed" and any(
            s.status == "pending" for s in life.states if not s.live
        )
        if life.stopped and not (deleted_in_delay or user_purged(scene)):
            told_at = life.stopped.modified_at
            calls = calls_between(scene, told_at, timeline.end.at, *RELEASE)
            first = next((call.at for call in calls if call.node_id == life.placed.node_id), 0)
            if any(fault.name == "gc" for fault in timeline.between(Fault, told_at, first)):
                return True
    return False


@cause
def another_volume_changed(scene: Scene) -> bool:
    """Any change of a claim has the servers look at every volume, and this one's user was told to stop."""
    taken = {note.volume for note in scene.shown(CsiNote)}
    return not user_purged(scene) and any(
        note.volume not in taken
        for life in scene.lives
        if life.stopped and life.last_alive_at
        for note in calls_between(scene, life.stopped.modified_at, life.last_alive_at, *RELEASE)
    )


@cause
def mounted_after_its_stop(scene: Scene) -> bool:
    """Its user had been told to stop before it was mounted, so the servers were already releasing it."""
    mounts = [note for note in scene.shown(CsiNote) if note.call == "NodePublishVolume"]
    user = scene.timeline.lives.get(mounts[-1].allocation_id) if mounts else None
    return bool(user and user.stopped and user.stopped.at < mounts[-1].at)


@Bug("13028",
     "A client that restarts restores a task before its CSI plugin, fails it, and leaves its volume mounted.",
     breaks("survives-restart", fault="task-ended") + then("volume-user-is-restored")
     + breaks("csi-order", fault="plugin-stopped-first", left="mounted")
     + breaks("one-process", fault="outlived"),
     shown_by="test_restarts.py::test_a_task_keeps_its_volume_and_then_releases_it", link="issues/13028",
     fixed="1.4.11 1.5.7 1.6.0", red="1.5.6", green="1.6.3")  # fmt: skip
def volume_not_restored(scene: Scene) -> bool:
    """An allocation with a volume failed as its client restarted, and that volume was never released."""
    timeline = scene.timeline
    for life in scene.suspects:
        if life.ended and life.ended.status == "failed":
            calls = {note.call for note in timeline.all(CsiNote) if note.allocation_id == life.placed.id}
            mounted = "NodePublishVolume" in calls and "NodeUnpublishVolume" not in calls
            if mounted and timeline.client_was_out(life.placed.node_id, life.ended.at, life.ended.at):
                return True
    return False


# allocRunner.Run skips its postrun hooks in a shutdown. After the restart, csiHook knows of no mount to undo.
@Bug("restart-skips-the-release", "If a client restarts while a task with a CSI volume stops, it never "
     "releases the volume, and the replacement has to wait for a collection.",
     OUTLASTS_ANY_WAIT + breaks("csi-order", fault="plugin-stopped-first", task="ended"),
     racy=True)  # fmt: skip
def restarted_before_the_release(scene: Scene) -> bool:
    """No release has come since its client restarted. If no rule names it, its replacement never started."""
    timeline = scene.timeline
    mounts = calls_between(scene, timeline.header.at, timeline.end.at, "NodePublishVolume")
    waiting = (new for new in timeline.lives.values() if new.last.status == "pending" and not new.last.tasks)
    awaited = filter(None, (timeline.lives.get(new.placed.previous_id or "") for new in waiting))
    for old in scene.lives or list(awaited):
        if old.stopped:
            volumes = {note.volume for note in mounts if note.allocation_id == old.placed.id}
            restart = "start", timeline.node_name(old.placed.node_id)
            for fault in timeline.between(Fault, old.stopped.at, timeline.end.at):
                before = RELEASE if scene.has("left", "attached") else RELEASE[-1:]
                releases = calls_between(scene, old.stopped.modified_at, fault.at, *before)
                releases += calls_between(scene, fault.at, timeline.end.at, *RELEASE)
                if (fault.name, fault.agent) == restart and volumes - {note.volume for note in releases}:
                    return True
    return False


# checkpointClaim drops the claim's access mode, and nodeUnpublishVolumeImpl takes that for unmounted.
@Bug("detach-retry-skips-the-unmount", "If the servers fail once to have a volume unmounted, as while its "
     "client restarts, they detach it without that.",
     breaks("csi-order", fault="unmount-skipped")
     + fails("shared-volume-is-released", scenario="*@*]", cause="only-detached-after-that"),
     racy=True)  # fmt: skip
def first_node_detach_failed(scene: Scene) -> bool:
    """The servers had already tried to have this volume unmounted, and failed."""
    calls = scene.shown(CsiNote)
    return bool(calls and _failed_to_unmount(scene, calls[0].volume, calls[0].at, calls[-1].at))


@cause
def only_detached_after_that(scene: Scene) -> bool:
    """Since such a failure, the volume has been detached, and no call has come to unmount it."""
    start, end = scene.timeline.header.at, scene.timeline.end.at
    return any(
        {call.call for call in calls_between(scene, note.at, end, *RELEASE) if call.volume == volume}
        == {RELEASE[-1]}
        for volume in {call.volume for call in calls_between(scene, start, end, RELEASE[-1])}
        for note in _failed_to_unmount(scene, volume, start, end)
    )


def _failed_to_unmount(scene: Scene, volume: str, start: float, end: float) -> list[AgentNote]:
    notes = scene.timeline.between(AgentNote, start, end)
    return [n for n in notes if "could not detach from node" in n.text and f"volume_id={volume} " in n.text]


# csiHook tries a claim again only after certain answers, of which a broken connection is none. The claim may
# have been committed, and a failed allocation does not release what it does not know that it has.
@Bug("claim-dies-with-its-server", "If a server goes away while it is asked for a CSI volume, the allocation "
     "fails, and its claim can keep the volume from the next one until a collection.",
     OUTLASTS_ANY_WAIT
     + fails("shared-volume-is-released", "release-is-retried", "attach-is-retried", scenario="*@*]"),
     racy=True)  # fmt: skip
def claim_cut_off(scene: Scene) -> bool:
    cut = [
        n for n in scene.timeline.all(AgentNote) if "could not claim volume" in n.text and _cut_off(scene, n)
    ]
    failed = (life for life in scene.suspects if life.last.status == "failed")
    return any(
        life.placed.id in note.text and scene.is_about(life.placed.job_id) for life in failed for note in cut
    )


@Bug("release-dies-with-its-server",
     "A client that cannot reach a server as a task ends gives up releasing its CSI volume. The "
     "replacement may have to wait for a collection.",
     fails("client-releases-its-claims") + only(OUTLASTS_ANY_WAIT, cause="cut-off-release-never-made-up"),
     racy=True)  # fmt: skip
def every_failed_release_cut_off(scene: Scene) -> bool:
    failures = _failed_releases(scene)
    return bool(failures) and all(_cut_off(scene, note) for note in failures)


@cause
def cut_off_release_never_made_up(scene: Scene) -> bool:
    """The servers look at a volume only when it changes, and a request that they never got changes none."""
    return any(
        life.placed.id in note.text and scene.is_about(life.placed.job_id)
        for note in _failed_releases(scene)
        if _cut_off(scene, note) and not calls_between(scene, note.at, scene.timeline.end.at, RELEASE[-1])
        for life in scene.suspects
    )


def _failed_releases(scene: Scene) -> list[AgentNote]:
    return [note for note in scene.timeline.all(AgentNote) if "postrun failed" in note.text]


def _cut_off(scene: Scene, note: AgentNote) -> bool:
    return bool(_NO_SERVER.search(note.text)) and scene.timeline.servers_were_out(note.at, note.at)


@Bug("shared-volume-detached-early",
     "When two users of a shared volume stop on one node, it is detached as soon as the first has exited.",
     TAKES_THE_VOLUME + breaks("csi-order", fault="unmount-skipped")
     + only(breaks("csi-order", fault="unmount-skipped"), cause="detached-for-a-waiting-replacement"),
     shown_by="test_csi_ordering.py::"
     "test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other[together]",
     red="1.11.3")  # fmt: skip
def stopping_user_taken_for_gone(scene: Scene) -> bool:
    """By controllerUnpublishVolume, once another user of the volume on that node has released it."""
    return detached_while_its_user_stopped(scene) or (bool(scene.lives) and detached_for_another_user(scene))


@cause
def detached_for_another_user(scene: Scene) -> bool:
    """Another allocation on the node had released a shared volume after this one was told to stop."""
    # From the whole history, since an attach can come before the event that places its user reaches us.
    shared = {(note.node_id, note.volume) for note in scene.timeline.all(CsiNote) if note.shared}
    for life in scene.suspects:
        if life.stopped and life.last_alive_at:
            calls = calls_between(scene, life.placed.at, life.last_alive_at, *RELEASE)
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
def detached_while_its_user_stopped(scene: Scene) -> bool:
    """One user had released a shared volume, and those that still had it there had been told to stop.

    It goes by the plugin's calls alone, so it also holds for a task that is killed and leaves no last note.
    """
    for detach in _detaches(scene):
        before = _calls_before(scene, detach)
        done = [note for note in before if note.phase == "end" and not note.error]
        mounted = {note.allocation_id for note in done if note.call == "NodePublishVolume"}
        released = {note.allocation_id for note in done if note.call == "NodeUnpublishVolume"}
        released |= _ended_without_a_plugin(scene, mounted, detach)
        # Once the last of several has been unpublished, its unstage is still to come.
        holders = mounted - released or (released if len(released) > 1 else set())
        stops = [scene.timeline.lives[user].stopped for user in holders & scene.timeline.lives.keys()]
        stopping = stops and all(stop and stop.modified_at < detach.at for stop in stops)
        if stopping and released and any(note.shared for note in before):
            return True
    return False


def _ended_without_a_plugin(scene: Scene, users: set[str], detach: CsiNote) -> set[str]:
    """Their release leaves no call, since their node's plugin had stopped."""
    return {
        life.placed.id
        for life in filter(None, map(scene.timeline.lives.get, users))
        for stop in calls_between(scene, life.placed.at, detach.at, "Stop")
        if stop.node_id == detach.node_id and (life.last_alive_at or 0) < detach.at
    }


@cause
def detached_for_a_waiting_replacement(scene: Scene) -> bool:
    """The two users were an allocation and its replacement on that node, which was stopped as it waited."""
    timeline = scene.timeline
    for detach in _detaches(scene):
        users = {n.allocation_id for n in _calls_before(scene, detach) if n.call == "NodePublishVolume"}
        notes = timeline.between(AgentNote, timeline.header.at, detach.at)
        refusals = [note.text for note in notes if "failed to claim volume" in note.text]
        if any(
            new.stopped and new.stopped.at < detach.at and any(new.placed.id in text for text in refusals)
            for new in timeline.lives.values()
            if new.placed.previous_id in users and new.placed.node_id == detach.node_id
        ):
            return True
    return False


# controllerUnpublishVolume goes by the claims that the volume had when the release began. After a slow
# unmount the gap is wide: the servers begin a second release once the allocation counts as ended.
@Bug("release-detaches-the-successor", "If an allocation gets a CSI volume while another on its node is "
     "releasing it, that release may still detach it.",
     breaks("csi-order", fault="unmount-skipped") + breaks("csi-order", fault="taken-in-use"),
     shown_by="test_csi_ordering.py::test_a_slow_release_leaves_the_volume_to_its_next_user_on_that_node",
     red="1.11.3", racy=True)  # fmt: skip
def release_began_before_the_attach(scene: Scene) -> bool:
    """An earlier user's unmount was under way at the latest attach, and the detach came right after it."""
    for detach in _detaches(scene):
        latest = {(note.call, note.phase): note for note in _calls_before(scene, detach)}
        calls = "NodeUnpublishVolume", "ControllerPublishVolume", "NodePublishVolume"
        unmount, attach, mount = (latest.get((call, "begin")) for call in calls)
        if not (unmount and attach and mount):
            continue
        its_own = mount.at > attach.at and mount.allocation_id == unmount.allocation_id
        ended = max((latest[call, "end"].at for call in RELEASE[:2] if (call, "end") in latest), default=0)
        soon = detach.at < ended + scene.timeline.allow(DETACHING)
        if unmount.at - AT_ONCE < attach.at < ended and soon and not its_own:
            return True
    return False


@Bug("20550", "A shared volume is unstaged for one user while it is being published for another.",
     breaks("csi-order", fault="unstaged-early") + CUTS_A_RELEASE_SHORT, shown_by="test_csi_ordering.py::"
     "test_a_shared_volume_stays_staged_for_work_that_arrives_as_its_last_user_there_leaves",
     link="pull/20550", fixed="1.6.11 1.7.8 1.8.0", red="1.7.7", green="1.9.7")  # fmt: skip
def publish_under_way(scene: Scene) -> bool:
    """A publish had begun and not ended. The client counted a user only once it had."""
    before = _calls_before(scene, unstage) if (unstage := _unstage(scene)) else []
    return [note.phase for note in before if note.call == "NodePublishVolume"][-1:] == ["begin"]


# The volumeUsageTracker is only in memory, for one instance of a plugin, and nothing fills it again.
@Bug("restart-forgets-volume-users", "After a client's restart or a new CSI plugin, a shared volume is "
     "unstaged as soon as the first of its users there has stopped.",
     breaks("csi-order", fault="unstaged-early"), racy=True)  # fmt: skip
def users_forgotten_in_a_restart(scene: Scene) -> bool:
    """The node's client has restarted, or got another plugin, since it gave the shared volume to a user."""
    if not (unstage := _unstage(scene)):
        return False
    mounts = [note for note in _calls_before(scene, unstage) if note.call == "NodePublishVolume"]
    if not (mounts and mounts[0].shared):
        return False
    restarted = scene.client_had("start", unstage.node_id, mounts[0].at, unstage.at)
    return restarted or mounts[0].plugin_allocation_id != unstage.plugin_allocation_id


# It registers before its plugins' fingerprints, and again 5 to 10 s after them. The servers go on trying.
@Bug("restart-forgets-node-plugin", "For some seconds after a client's restart the servers do not know its "
     "CSI plugin, so its volumes cannot be detached.",
     fails("client-releases-its-claims"), racy=True)  # fmt: skip
def plugin_not_yet_registered_again(scene: Scene) -> bool:
    """Every release that failed did so for that reason, and soon after its client had started again."""
    timeline, failures = scene.timeline, _failed_releases(scene)
    return bool(failures) and all(
        "has not fingerprinted on this client" in note.text
        and any(outage.agent == note.agent for outage in timeline.outages_during(note.at - UNLISTED, note.at))
        for note in failures
    )


# csiHook.Postrun retries in a goroutine that ends with the client, and the allocation already counts as done.
@Bug("restart-drops-the-unmount", "If a client restarts before it has retried a failed unmount, it never "
     "does, and the volume stays staged there.",
     fails("release-is-retried", scenario="*@*]"), racy=True)  # fmt: skip
def retry_ended_by_a_shutdown(scene: Scene) -> bool:
    """The client gave up the unmount as it was stopping."""
    timeline = scene.timeline
    return any(
        outage.agent == note.agent
        for note in timeline.all(AgentNote)
        if "volume could not be unmounted" in note.text
        for outage in timeline.outages_during(note.at, note.at)
    )


# Too rare to show on demand, so it has no `red`. It was seen on 1.6.3 and 1.9.7.
Bug("csi-detach-overtakes-retry",
    "When an unmount fails, the client retries it in the background and has the volume detached meanwhile.",
    breaks("csi-order", fault="unmount-skipped", after_failed_unmount=True) + CUTS_A_RELEASE_SHORT,
    shown_by="test_csi_ordering.py::test_an_unpublish_that_fails_is_tried_again", racy=True)  # fmt: skip

Bug("25428", "A CSI claim on a node that has been purged is never released, and the leader retries "
    "it without a pause.",
    says("purged-nodes-claim-is-released", logged=_NO_SUCH_NODE)
    + says("dead-nodes-claim-is-released", logged=_NO_SUCH_NODE),
    shown_by="test_csi_recovery.py::test_a_claim_is_released_if_its_node_is_purged_without_a_drain",
    link="pull/25428", fixed="1.8.12 1.9.8 1.10.0", red="1.9.7", green="1.11.3")  # fmt: skip


# It came with 27718.
Bug("claim-collection-denied",
    "Without ACLs, the servers deny their own collection of stale CSI claims, so the claims stay.",
    says("collection-may-release-claims", logged="*failed to process evaluation: Permission denied*"),
    shown_by="test_csi_recovery.py::test_a_claim_is_released_if_its_node_is_purged_without_a_drain",
    introduced="2.0.1", red="2.0.5")  # fmt: skip


@Bug("28275", "Work that waits for a missing CSI volume does not start when the volume is registered.",
     breaks("work-returns") + says("new-volume-unblocks-work", "*missing CSI Volume*"),
     shown_by="test_csi_recovery.py::test_work_that_waits_for_a_volume_starts_once_it_is_registered",
     link="pull/28275", fixed="1.10.15 1.11.9 2.0.5", red="1.11.3", green="2.0.5")  # fmt: skip
def volume_came_after_the_evaluation(scene: Scene) -> bool:
    """No evaluation of the job has been asked for since a volume was registered. One may have ended since."""
    timeline, jobs = scene.timeline, {job.job_key for job in scene.shown(JobState)}
    pending = [e for e in timeline.all(Evaluation) if e.job_key in jobs and e.status == "pending"]
    # A registration's evaluation may reach us after the scenario's next step, so its action dates it.
    runs = [a for a in timeline.all(Action) if isinstance(a.asked, actions.Run)]
    asked = [run.at for run in runs if run.target in {e.job_id for e in pending}]
    since = max(asked + [e.at for e in pending if e.trigger != "job-register"], default=timeline.end.at)
    return any(timeline.asked(kind, since) for kind in (actions.RegisterVolume, actions.CreateVolume))


def calls_between(scene: Scene, start: float, end: float, *names: str) -> list[CsiNote]:
    return [note for note in scene.timeline.between(CsiNote, start, end) if note.call in names]


def _begun(scene: Scene, call: str) -> list[CsiNote]:
    return [note for note in scene.shown(CsiNote) if (note.call, note.phase) == (call, "begin")]


def _detaches(scene: Scene) -> list[CsiNote]:
    return _begun(scene, "ControllerUnpublishVolume")


def _unstage(scene: Scene) -> CsiNote | None:
    """The one that came too early. The evidence may show other nodes' before it."""
    return next(reversed(_begun(scene, "NodeUnstageVolume")), None)


def _calls_before(scene: Scene, call: CsiNote) -> list[CsiNote]:
    """About the same volume on the same node."""
    notes = scene.timeline.between(CsiNote, scene.timeline.header.at, call.at)
    return [note for note in notes if (note.node_id, note.volume) == (call.node_id, call.volume)]
