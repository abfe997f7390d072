"""Finds where a plugin itself went wrong. From there on, the history says nothing about Nomad."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from drainproof.history.records import CsiNote
from drainproof.programs.call_log import MADE_TO_FAIL

MOUNT = ("ControllerPublishVolume", "NodeStageVolume", "NodePublishVolume")
RELEASE = ("NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume")
ATTACH, STAGE, PUBLISH = MOUNT
_UNDOES = dict(zip(RELEASE, reversed(MOUNT), strict=True))

# No scenario waits less long for a volume, so a call that takes longer may be why one gave up.
PATIENCE = 10.0

_Step = tuple[str, str, str]  # a call of MOUNT, with its node and its allocation


def faults(
    notes: Sequence[CsiNote], steps: Sequence[str], delays: Mapping[str, float], now: float
) -> Iterator[tuple[CsiNote, str]]:
    """Each fault's note and words. `steps` are the calls that it declares, and `delays` the scenario's."""
    done: dict[str, set[_Step]] = defaultdict(set)  # by volume
    under_way: dict[tuple[str, int], CsiNote] = {}
    excused: set[CsiNote] = set()
    stopped: set[str] = set()
    for position, note in enumerate(notes):
        instance, key = note.plugin_allocation_id, (note.plugin_allocation_id, note.serial)
        if note.call == "Start":
            stopped.discard(instance)
        elif note.call == "Stop":
            stopped.add(instance)
            under_way = {k: call for k, call in under_way.items() if k[0] != instance}
            if note.error:
                yield note, note.error
        elif instance in stopped:
            _apply(note, done[note.volume])
        elif note.phase == "begin":
            rivals = {call for call in under_way.values() if note.volume and call.volume == note.volume}
            if rivals or _out_of_order(note, done[note.volume], steps):
                excused |= {note, *rivals}  # the specification lets it refuse calls that overlap
            under_way[key] = note
        elif begin := under_way.pop(key, None):
            _apply(note, done[note.volume])
            if (
                _is_refusal(note)
                and begin not in excused
                and _matters(note, notes[:position], notes[position:])
            ):
                yield note, f"{_named(note)} came in good order, and it answered {note.error}"
            elif (seconds := note.at - begin.at - delays.get(note.call, 0)) > PATIENCE and note.volume:
                yield begin, f"it took {seconds:.0f} s over {_named(note)}"
    for call in under_way.values():
        if (seconds := now - call.at - delays.get(call.call, 0)) > PATIENCE and call.volume:
            yield call, f"it has not answered {_named(call)} in {seconds:.0f} s"


def _apply(note: CsiNote, done: set[_Step]) -> None:
    if note.phase == "begin" or note.error:
        return
    if note.call in MOUNT:
        done.add((note.call, note.node_id, note.allocation_id))
    elif note.call == "ControllerUnpublishVolume":
        done -= {step for step in done if step[1] == note.node_id}
    elif note.call in RELEASE:
        done.discard((_UNDOES[note.call], note.node_id, note.allocation_id))


def _out_of_order(call: CsiNote, done: set[_Step], steps: Sequence[str]) -> bool:
    """Whether the plugin has a right to refuse it."""
    here = {name for name, node_id, _ in done if node_id == call.node_id}
    if call.call in MOUNT:
        skipped = any(name in steps and name not in here for name in MOUNT[: MOUNT.index(call.call)])
        elsewhere = any(node_id != call.node_id for _, node_id, _ in done)
        second = call.call == PUBLISH and any(
            n == PUBLISH and user != call.allocation_id for n, _, user in done
        )
        return skipped or ((elsewhere or second) and not call.shared)
    return call.call in RELEASE and not here.isdisjoint(MOUNT[MOUNT.index(_UNDOES[call.call]) + 1 :])


def _is_refusal(end: CsiNote) -> bool:
    status = re.match(r"([A-Z_]+): ", end.error)
    return bool(status and status[1] != "CANCELLED" and not end.error.endswith(MADE_TO_FAIL))


def _matters(failure: CsiNote, before: Sequence[CsiNote], after: Sequence[CsiNote]) -> bool:
    def succeeded(notes: Sequence[CsiNote]) -> bool:
        same = (
            n
            for n in notes
            if (n.call, n.volume, n.node_id) == (failure.call, failure.volume, failure.node_id)
        )
        return any(note.phase == "end" and not note.error for note in same)

    if failure.call in RELEASE:  # Nomad has to try these again
        return not succeeded(after)
    if failure.volume or failure.call == "CreateVolume" or succeeded(before):
        return True
    # A plugin may fail while it starts, and need not know every call.
    return not (succeeded(after) or failure.error.startswith("UNIMPLEMENTED"))


def _named(note: CsiNote) -> str:
    return f"{note.call} of {note.volume}" if note.volume else note.call
