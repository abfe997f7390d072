from collections.abc import Iterator

from drainproof.history import replacements
from drainproof.history.lives import Life
from drainproof.history.records import AgentNote, Disk, DiskEntry
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule


@rule(
    "disk-follows",
    "a migrating disk arrives whole, or the loss is reported",
    traits={"fault": ("missing", "changed", "owner"), "link": ("none", "direct")},
)
def disk_follows(timeline: Timeline) -> Iterator[Observation]:
    """Compares the two disks as they are at the end: paths, kinds, permissions, sizes, contents and owners.

    The new tasks may have changed theirs, so a difference counts only where nothing has been written since
    they were set up, or where Nomad never made the copy. Reported means in a task event, since an agent's
    log is not the job owner's to read. Except a lost client's disk, and one that could not be read.
    """
    disks = {disk.allocation_id: disk for disk in timeline.all(Disk)}
    failures = [
        note for note in timeline.all(AgentNote) if "migrat" in note.text and "previous alloc" in note.text
    ]
    complaints = {word: note for note in failures for word in note.text.replace("=", " ").split()}
    for old, new in replacements.of_disks(timeline):
        before, after = disks.get(old.placed.id), disks.get(new.placed.id)
        if before and after and any(path.count("/") > 1 for path in before.entries) and old.ended:
            yield _judge(timeline, old, new, before, after, complaints.get(new.placed.id))


def _judge(
    timeline: Timeline, old: Life, new: Life, before: Disk, after: Disk, complaint: AgentNote | None
) -> Observation:
    linked = new.placed.previous_id is not None

    def untouched(path: str) -> bool:
        return path in after.entries and after.entries[path].modified_at <= new.set_up_at

    missing, changed, given_away = [], [], []
    for path, entry in before.entries.items():
        folder, found = path.rpartition("/")[0], after.entries.get(path)
        if folder not in after.entries or folder in after.unlisted or entry.mode[0] not in "-dL":
            continue  # its folder has been judged, or cannot be; sockets and pipes do not travel
        if found is None and (untouched(folder) or complaint or not linked):
            missing.append(path)
        elif found and untouched(path):
            if difference := _difference(entry, found):
                changed.append(f"{path} ({difference})")
            elif entry.owner and found.owner not in ("", entry.owner) and entry.mode[0] != "L":
                given_away.append(f"owner of {path} ({entry.owner} is now {found.owner})")
    if after.loss_reported or not (missing or changed or given_away):
        return HELD
    what = (
        f"without {', '.join(missing[:5])}" if missing else f"with a different {(changed or given_away)[0]}"
    )
    return Violation(
        f"the disk of {timeline.label(old.placed.id)} reached {timeline.label(new.placed.id)} {what}, "
        "and no task event says so",
        [old.stopped, new.placed, complaint, before, after],
        {
            "fault": "missing" if missing else "changed" if changed else "owner",
            "link": "direct" if linked else "none",
        },
        lives=[old, new],
    )


def _difference(old: DiskEntry, new: DiskEntry) -> str:
    if old.mode[0] != new.mode[0] or (old.mode[0] == "-" and (old.mode, old.size) != (new.mode, new.size)):
        return f"{old.mode}, {old.size} bytes, is now {new.mode}, {new.size} bytes"
    if old.content and new.content and old.content != new.content:
        return "it points elsewhere" if old.mode[0] == "L" else "it has other contents"
    return ""
