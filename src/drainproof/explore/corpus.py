"""The schedules that were the first to show some behaviour, and how often each behaviour has shown."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from drainproof.explore.edits import without
from drainproof.explore.runner import Attempt
from drainproof.explore.schedule import Schedule
from drainproof.support import files, userfiles


@dataclass
class Entry:
    schedule: Schedule
    behaviours: set[str]
    path: Path
    children: int = 0


class Corpus:
    """In its folder, NAME.yaml is a schedule, and NAME.txt has the behaviours that it showed, one a line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        self.seen: Counter[str] = Counter()
        self.unplayed: dict[Schedule, Path] = {}  # those that someone has put there
        for path in sorted(folder.glob("*.yaml")):
            schedule, shown = Schedule.load(path), path.with_suffix(".txt")
            if shown.exists():
                behaviours = set(filter(None, userfiles.read_text(shown).split("\n")))
                self.entries.append(Entry(schedule, behaviours, path))
                self.seen.update(behaviours)
            else:
                self.unplayed[schedule] = path

    def add(self, attempt: Attempt) -> None:
        is_new, path = not attempt.behaviours <= self.seen.keys(), self.unplayed.get(attempt.schedule)
        self.seen.update(attempt.behaviours)
        if is_new or (path and attempt.behaviours):
            schedule = attempt.schedule if path else as_played(attempt)
            if not path:
                schedule.save(path := self.folder / _name(schedule))
            # The same schedule may show other behaviours each time that it is played.
            earlier = [entry for entry in self.entries if entry.path == path]
            behaviours = attempt.behaviours.union(*(entry.behaviours for entry in earlier))
            self.entries = [entry for entry in self.entries if entry.path != path]
            self.entries.append(Entry(schedule, behaviours, path))
            files.write(path.with_suffix(".txt"), (f"{line}\n" for line in sorted(behaviours)))

    def prune(self) -> None:
        """Deletes each schedule whose behaviours others show too, unless someone wrote or edited it."""
        holders = Counter(behaviour for entry in self.entries for behaviour in entry.behaviours)
        for entry in sorted(self.entries, key=lambda entry: len(entry.behaviours)):
            if entry.path.name == _name(entry.schedule) and all(holders[b] > 1 for b in entry.behaviours):
                holders.subtract(entry.behaviours)
                self.entries.remove(entry)
                entry.path.unlink(missing_ok=True)
                entry.path.with_suffix(".txt").unlink(missing_ok=True)


def _name(schedule: Schedule) -> str:
    as_read = msgspec.convert(msgspec.to_builtins(schedule), Schedule)  # 1 comes back from its file as 1.0
    return f"{hashlib.sha256(msgspec.json.encode(as_read)).hexdigest()[:12]}.yaml"


def as_played(attempt: Attempt) -> Schedule:
    """Without the steps that did nothing, and the waits for events that never came."""
    trace, schedule = attempt.trace, attempt.schedule
    steps = [
        replace(s, when=None, of=None) if n in trace.in_vain else s for n, s in enumerate(schedule.steps)
    ]
    kept = without(steps, cut=set(range(len(steps))) - trace.taken_at.keys())
    return replace(schedule, steps=tuple(kept)) if kept else schedule
