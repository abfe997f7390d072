"""What the twin has shown, until real clients show it too."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from drainproof.explore.corpus import as_played
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.runner import Attempt
from drainproof.explore.schedule import Schedule
from drainproof.explore.simplify import size
from drainproof.judging.findings import Finding

_TRIES_IF_NEW = 3  # for a first sighting. Each doubling of the sightings earns one more


@dataclass
class Suspect:
    finding: Finding
    is_new: bool
    path: Path  # of a schedule that has shown it; the folder of the same name has that history
    schedules: list[Schedule] = field(default_factory=list)  # that have shown it
    tried: list[Schedule] = field(default_factory=list)
    under_way: bool = False

    def __str__(self) -> str:
        seen = f"seen {len(self.schedules)} time(s) on the twin, and in none of {len(self.tried)} real run(s)"
        return f"unconfirmed: {self.path.stem}, {seen}"

    @property
    def is_due(self) -> bool:
        earned = len(self.schedules).bit_length() + (_TRIES_IF_NEW - 1) * self.is_new
        return not self.under_way and len(self.tried) < earned

    @property
    def simplest(self) -> Schedule:
        """Of those that have been tried least."""
        return min(self.schedules, key=lambda schedule: (self.tried.count(schedule), size(schedule)))


class Suspects:
    """A known issue is one suspect, whatever its symptom."""

    def __init__(self, found: Discoveries) -> None:
        self._found = found
        self._by_name: dict[str, Suspect] = {}

    def __iter__(self) -> Iterator[Suspect]:
        """Those that real clients have not shown."""
        confirmed = {self._name(discovery.finding) for discovery in self._found.by_key.values()}
        return (suspect for name, suspect in self._by_name.items() if name not in confirmed)

    def _name(self, finding: Finding) -> str:
        known = finding.known_issue or ""
        return known if known and self._found.excuse_known else f"{known} {finding.signature}"

    def hear(self, attempt: Attempt) -> None:
        """After the discoveries have."""
        if attempt.on_twin:
            for name, finding in {self._name(f): f for f in attempt.judgement.findings}.items():
                if name not in self._by_name:
                    path = self._found.path_for("unconfirmed", name)
                    self._by_name[name] = Suspect(finding, name != finding.known_issue, path)
                    replace(attempt.schedule, finding=finding.signature).save(path)
                    attempt.copy_beside(path)
                self._by_name[name].schedules.append(as_played(attempt))
        unconfirmed = [suspect.path for suspect in self]
        for suspect in self._by_name.values():
            suspect.under_way &= attempt.on_twin or suspect.tried[-1:] != [attempt.schedule]
            if suspect.path not in unconfirmed and suspect.path.exists():
                suspect.path.unlink()
                shutil.rmtree(suspect.path.with_suffix(""))

    def next_to_confirm(self) -> Schedule | None:
        due = [suspect for suspect in self if suspect.is_due]
        if not (suspect := min(due, key=lambda s: (not s.is_new, len(s.tried)), default=None)):
            return None
        suspect.under_way = True
        suspect.tried.append(suspect.simplest)
        return suspect.tried[-1]
