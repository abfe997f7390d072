from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import CsiNote, Fault, Record
from drainproof.history.timeline import Timeline, within
from drainproof.judging.rules.base import FLAG, HELD, Observation, Violation, rule
from drainproof.judging.rules.marks import is_forced
from drainproof.model.timers import CSI_CALL

# For a client to see that a task has ended, and to say so.
REPORTING = 2.0
_CALLS_SHOWN = 12


@dataclass
class _Hold:
    """What one node has of one volume."""

    volume: str
    node_id: str
    calls: list[CsiNote]  # all of the volume's, on any node
    attached: CsiNote | None = None
    staged: CsiNote | None = None
    published: dict[str, CsiNote] = field(default_factory=dict)  # by allocation
    publishing: dict[str, CsiNote] = field(default_factory=dict)  # calls under way, by allocation
    users: list[Life] = field(default_factory=list)  # the latest, and any that still ran then
    served_by: set[str] = field(default_factory=set)  # the node plugins that have been called for it
    abandoned: bool = False  # its plugin has stopped, so nobody is left to unmount it

    @property
    def mount(self) -> CsiNote | None:
        return next(iter(self.published.values()), self.staged)

    def apply(self, timeline: Timeline, done: CsiNote) -> None:
        match done.call:
            case "ControllerPublishVolume":
                self.attached = done
            case "NodeStageVolume":
                self.staged, self.abandoned = done, False
            case "NodePublishVolume":
                self.published[done.allocation_id], self.abandoned = done, False
                self.users = [life for life in self.users if _task_running(timeline, life, done.at)]
                self.users += filter(None, [timeline.lives.get(done.allocation_id)])
            case "NodeUnpublishVolume":
                self.published.pop(done.allocation_id, None)
            case "NodeUnstageVolume":
                self.staged = None
            case "ControllerUnpublishVolume":
                self.attached, self.staged, self.published, self.users = None, None, {}, []


@rule(
    "csi-order",
    "a volume is released in order, from the task's exit to the next publish, before its plugin stops",
    traits={
        "fault": (
            "attached-twice",
            "unstaged-early",
            "unmount-skipped",
            "taken-in-use",
            "plugin-stopped-first",
            "two-at-once",
        ),
        "calls": ("controller", "node"),
        "left": ("mounted", "attached"),
        "task": ("running", "ended", "signalled", "not-signalled"),
        **dict.fromkeys(("after_gc", "after_failed_unmount"), FLAG),
    },
)
def csi_order(timeline: Timeline) -> Iterator[Observation]:
    """Task exit, node unpublish, unstage, controller unpublish, and only then the next publish.

    A call may not begin until the one before it has succeeded, and may be repeated. A drain may not stop
    a node plugin that still has mounts, nor the only controller while the node still has a volume.
    Steps that the plugin does not declare are not asked for. Without a controller publish, a volume is
    taken from one node when it is mounted on the next.

    Nor may the leader, or one client, have two calls for a volume under way.

    Except at a deadline or with force, when the unmount may be skipped, though the volume is still not
    taken from a running task; and on a node that Nomad has lost.
    """
    yield from _judge_overlaps(timeline)
    calls: dict[str, list[CsiNote]] = defaultdict(list)
    for note in timeline.all(CsiNote):
        calls[note.volume].append(note)
    node_plugins = {
        note.plugin_allocation_id for note in timeline.all(CsiNote) if note.call.startswith("Node")
    }
    attaching = {note.volume for note in timeline.all(CsiNote) if note.call == "ControllerPublishVolume"}
    controllers: set[str] = set()
    by_volume: dict[str, dict[str, _Hold]] = defaultdict(dict)  # of which a node still has something
    by_node: dict[str, dict[str, _Hold]] = defaultdict(dict)
    used: set[str] = set()  # the volumes that have been attached, and the nodes that have had one
    for note in timeline.all(CsiNote):
        plugin_id = note.plugin_allocation_id
        if note.call.startswith("Controller"):
            controllers.add(plugin_id)
        if note.call == "Stop":
            here = list(by_node[note.node_id].values())
            if note.node_id in used and (plugin_id in node_plugins or controllers == {plugin_id}):
                yield from _judge_stop(timeline, note, here, only_controller=controllers == {plugin_id})
            controllers.discard(plugin_id)
        elif note.volume:
            holds = by_volume[note.volume]
            hold = holds.get(note.node_id) or _Hold(note.volume, note.node_id, calls[note.volume])
            if note.call.startswith("Node"):
                hold.served_by.add(plugin_id)
            if note.phase == "begin":
                if note.call == "ControllerPublishVolume" and note.volume in used and not holds:
                    yield HELD
                for other in list(holds.values()) if _takes_over(note, hold, attaching) else ():
                    if other is not hold:
                        yield _judge_taking(timeline, note, other)
                        del holds[other.node_id], by_node[other.node_id][note.volume]
                yield from _judge_call(timeline, note, hold, list(holds.values()))
            elif not note.error:
                hold.apply(timeline, note)
            if note.call == "NodePublishVolume":
                hold.publishing.pop(note.allocation_id, None)
                hold.publishing |= {note.allocation_id: note} if note.phase == "begin" else {}
            holds[note.node_id] = by_node[note.node_id][note.volume] = hold
            if hold.attached or hold.mount:
                used |= {note.volume, note.node_id}
            else:
                del holds[note.node_id], by_node[note.node_id][note.volume]


def _judge_overlaps(timeline: Timeline) -> Iterator[Violation]:
    """The leader has one call at a time under way for a volume, and so has each client.

    nomad/csi_endpoint.go: serializedControllerRPC. client/pluginmanager/csimanager/volume.go: serializedOp
    """
    under_way: dict[tuple[str, str], list[CsiNote]] = defaultdict(list)  # by volume and caller
    stopped: dict[str, bool] = {}  # a plugin may note one more call as it exits, which then never ends
    for note in timeline.all(CsiNote):
        if note.call in ("Start", "Stop"):
            stopped[note.plugin_allocation_id] = note.call == "Stop"
            for calls in under_way.values():
                calls[:] = [call for call in calls if call.plugin_allocation_id != note.plugin_allocation_id]
        if not (note.volume and note.call.startswith(("Node", "Controller"))):
            continue
        side = "node" if note.call.startswith("Node") else "controller"
        calls = under_way[note.volume, note.node_id if side == "node" else ""]
        if note.phase == "end":
            calls[:] = [call for call in calls if not _ends(note, call)]
            continue
        if other := next((call for call in calls if _is_awaited(timeline, call, note.at)), None):
            yield Violation(
                f"{note.call} of {note.volume} for {timeline.node_name(note.node_id)} began while "
                f"{other.call} of it was still under way",
                [other, note],
                {"fault": "two-at-once", "calls": side},
                at=note.at,
            )
        if not stopped.get(note.plugin_allocation_id):
            calls.append(note)


def _ends(note: CsiNote, call: CsiNote) -> bool:
    same = (note.plugin_allocation_id, note.serial, note.call) == (
        call.plugin_allocation_id,
        call.serial,
        call.call,
    )
    return same and note.phase == "end"


def _is_awaited(timeline: Timeline, call: CsiNote, moment: float) -> bool:
    """Whether its caller still knew of it then. A controller's call goes through the leader and a client."""
    plugin = timeline.lives.get(call.plugin_allocation_id)
    callers = [timeline.node_name(plugin.placed.node_id if plugin else call.node_id)]
    callers += timeline.header.servers if call.call.startswith("Controller") else ()
    errors = (note.error for note in timeline.between(CsiNote, moment, timeline.end.at) if _ends(note, call))
    given_up = moment > call.at + CSI_CALL or next(errors, "").startswith(("CANCELLED", "DEADLINE"))
    since = call.at - timeline.allow(REPORTING)  # an agent may still call as it shuts down
    return not (given_up or any(f.agent in callers for f in timeline.between(Fault, since, moment)))


def _takes_over(call: CsiNote, hold: _Hold, attaching: set[str]) -> bool:
    mounts = call.call in ("NodeStageVolume", "NodePublishVolume")
    return mounts and not (call.shared or hold.mount or call.volume in attaching)


def _judge_call(timeline: Timeline, call: CsiNote, hold: _Hold, holds: list[_Hold]) -> Iterator[Observation]:
    if call.call == "ControllerPublishVolume":
        for other in holds:
            if other is not hold and not call.shared and not _is_lost(timeline, other.node_id, call.at):
                problem = f"it was still attached to {timeline.node_name(other.node_id)}"
                yield _too_soon(timeline, call, other, problem, "attached-twice") if other.attached else HELD
    elif _is_lost(timeline, hold.node_id, call.at):
        return
    elif call.call == "NodeUnpublishVolume" and call.allocation_id in hold.published:
        users = [life for life in hold.users if life.placed.id == call.allocation_id]
        yield _taken_in_use(timeline, call, hold, users) or HELD
    elif call.call == "NodeUnstageVolume" and hold.staged:
        problem = "it was still published" if hold.published else "it was being published"
        in_use = hold.published or hold.publishing
        yield _too_soon(timeline, call, hold, problem, "unstaged-early") if in_use else HELD
    elif call.call == "ControllerUnpublishVolume" and hold.attached:
        yield _judge_taking(timeline, call, hold)


def _judge_taking(timeline: Timeline, call: CsiNote, hold: _Hold) -> Observation:
    """The call takes the volume from the node of `hold`."""
    if _is_lost(timeline, hold.node_id, call.at):
        return HELD
    if violation := _taken_in_use(timeline, call, hold, hold.users):
        return violation
    if hold.mount is None or hold.abandoned:
        return HELD
    if _was_told_to_stop(timeline.lives.get(hold.mount.plugin_allocation_id), call.at):
        # Nomad stops calling a plugin as soon as it is to stop, a moment before the plugin knows.
        return _stopped_first(timeline, hold.mount.plugin_allocation_id, call, hold, "mounted")
    since = within(hold.calls, hold.mount.at, call.at)
    failed = any(note.error and note.call.startswith("NodeUn") for note in since)
    where = "there" if call.node_id == hold.node_id else f"on {timeline.node_name(hold.node_id)}"
    problem = f"it was still mounted {where}"
    return _too_soon(timeline, call, hold, problem, "unmount-skipped", after_failed_unmount=failed)


def _judge_stop(
    timeline: Timeline, stop: CsiNote, holds: list[_Hold], *, only_controller: bool
) -> Iterator[Observation]:
    plugin_id = stop.plugin_allocation_id
    yield HELD  # for whatever the node has released
    for hold in holds:
        if plugin_id in hold.served_by:
            hold.abandoned, hold.publishing = hold.mount is not None, {}
            if hold.mount:
                yield _stopped_first(timeline, plugin_id, stop, hold, "mounted")
        elif only_controller and hold.attached:
            yield _stopped_first(timeline, plugin_id, stop, hold, "attached")


def _stopped_first(timeline: Timeline, plugin_id: str, sign: CsiNote, hold: _Hold, left: str) -> Observation:
    """A plugin that a change to its own job stops, and not a drain, may leave volumes to its successor."""
    plugin = timeline.lives.get(plugin_id)
    mark = plugin.drained if plugin and not plugin.lost else None
    if mark is None or is_forced(timeline, mark):
        return HELD
    if mark.at > sign.at and not _was_told_to_stop(plugin, sign.at, for_a_mark=True):
        return HELD
    running = any(_task_running(timeline, life, mark.at) for life in hold.users)
    return Violation(
        f"the drain of {timeline.node_name(hold.node_id)} stopped the CSI plugin "
        f"{timeline.label(plugin_id)} while {hold.volume} was still {left} there",
        [mark, sign, *_evidence(hold)],
        {"fault": "plugin-stopped-first", "left": left, "task": "running" if running else "ended"},
        lives=[*filter(None, [plugin]), *hold.users[-1:]],
        at=mark.at,
    )


def _taken_in_use(timeline: Timeline, call: CsiNote, hold: _Hold, users: list[Life]) -> Violation | None:
    for life in users:
        if not life.lost and (task := _task_running(timeline, life, call.at)):
            signalled = task.signalled_at is not None and task.signalled_at <= call.at
            return _too_soon(
                timeline,
                call,
                hold,
                f"task {task.name} of {timeline.label(life.placed.id)} still ran",
                "taken-in-use",
                [life],
                task="signalled" if signalled else "not-signalled",
                after_gc=any(
                    fault.name == "gc" for fault in timeline.between(Fault, life.placed.at, call.at)
                ),
            )
    return None


def _too_soon(
    timeline: Timeline,
    call: CsiNote,
    hold: _Hold,
    problem: str,
    fault: str,
    lives: Sequence[Life] = (),
    **traits: str | bool,
) -> Violation:
    return Violation(
        f"{call.call} of {call.volume} for {timeline.node_name(call.node_id)} began while {problem}",
        [call, *_evidence(hold)],
        {"fault": fault, **traits},
        lives=lives,
        at=call.at,
    )


def _evidence(hold: _Hold) -> list[Record]:
    """How the volume's last user ended, and the calls since it was last mounted."""
    since = hold.mount or hold.attached
    first = bisect_left(hold.calls, since.at, key=lambda call: call.at) if since else 0
    notes = [note for life in hold.users[-1:] for note in life.notes if note.what in ("signal", "exit")]
    return [*hold.calls[first : first + _CALLS_SHOWN], *notes]


def _task_running(timeline: Timeline, life: Life, moment: float) -> TaskRun | None:
    """A task that provably ran after that moment. One that is killed leaves no last note."""
    for task in life.tasks.values():
        reported = task.reported.exited_at or (life.ended.at if life.ended else timeline.end.at)
        silent = task.started_at and not task.noted("exit") and reported > moment + timeline.allow(REPORTING)
        if task.ran_after(moment) or silent:
            return task
    return None


def _was_told_to_stop(plugin: Life | None, moment: float, *, for_a_mark: bool = False) -> bool:
    """By the server's clock, since the plugin may hear of its stop before the event reaches us."""
    stop = plugin.stopped if plugin else None
    return bool(stop and stop.modified_at <= moment and (stop.marked or not for_a_mark))


def _is_lost(timeline: Timeline, node_id: str, moment: float) -> bool:
    node = timeline.node_at(node_id, moment + timeline.allow(0.1))
    return node is not None and node.status in ("down", "disconnected", "purged")
