"""The calls that each volume got, and what arrived of each disk."""

from collections import defaultdict
from collections.abc import Iterator

from drainproof.diff.fact import Fact
from drainproof.diff.facts.reading import Reading, once
from drainproof.history import replacements
from drainproof.history.records import CsiNote, Disk, DiskEntry


def facts(reading: Reading) -> Iterator[Fact]:
    yield from _calls(reading)
    yield from _claims(reading)
    yield from _disks(reading)


def _calls(reading: Reading) -> Iterator[Fact]:
    timeline = reading.timeline
    calls: dict[tuple[str, str], list[CsiNote]] = defaultdict(list)
    for note in timeline.all(CsiNote):
        if note.phase == "end" and ("ublish" in note.call or "tage" in note.call):
            calls[note.volume, note.node_id].append(note)
    drained = {drain.node_id for drain in timeline.drains}
    for (volume, node_id), notes in calls.items():
        where = timeline.node_name(node_id) if node_id in drained else "a node that stays"
        steps = [note.call + (" fails" if note.error else "") for note in notes]
        # The servers and the client both release a volume. Either may repeat what the other has done,
        # and once a call has failed, or where several users share it, they race.
        firsts = tuple(dict.fromkeys(steps))
        growing = timeline.end.at - notes[-1].at < 5 or node_id not in drained
        steady = reading.calm and not any(note.error or note.shared for note in notes)
        of = f"{reading.plain(volume)} on {where}"
        yield Fact("The calls for a volume on one node", of, firsts, steady=steady, growing=growing)
        for note in notes:
            if note.call.endswith("PublishVolume"):
                access = ("shared" if note.shared else "for one node",)
                yield Fact(f"The access that {note.call} asks for", of, access, steady=False)


def _claims(reading: Reading) -> Iterator[Fact]:
    """Claims follow their allocations after a moment, so only those of a cluster at rest tell."""
    at_rest = all(life.ended or life.last.status == "running" for life in reading.lives)
    if at_rest and all(life.ended or life.last.live for life in reading.lives):
        for view in reading.views("volumes"):
            shown = reading.fields(view, without=("ID", "Schedulable"))
            yield Fact("What the API says of a volume", reading.plain(view.get("ID")), shown, steady=False)


def _disks(reading: Reading) -> Iterator[Fact]:
    disks = {disk.allocation_id: disk for disk in reading.timeline.all(Disk)}
    for old, new in replacements.of_disks(reading.timeline):
        left, arrived = disks.get(old.placed.id), disks.get(new.placed.id)
        if left and arrived and not (left.unlisted or arrived.unlisted):
            for path, entry in left.entries.items():
                found = once(_compared(entry, arrived.entries.get(path), new.set_up_at))
                of = f"{reading.plain(path)} of {reading.group(old)}"
                about = "What becomes of a file on a disk that migrates"
                yield Fact(about, of, found, steady=reading.calm, job_id=old.placed.job_id)


def _compared(old: DiskEntry, new: DiskEntry | None, set_up_at: float) -> Iterator[str]:
    if not new:
        yield "is missing"
        return
    yield "arrives"
    if new.mode != old.mode:
        yield f"has the mode {new.mode} for {old.mode}"
    if new.owner != old.owner:
        yield "has another owner"
    if old.mode.startswith("-") and new.modified_at < set_up_at and new.size != old.size:
        yield "has another size"
