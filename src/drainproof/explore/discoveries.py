"""What the explorer has found, grouped by signature, and on disk from the moment it is found."""

import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from drainproof.explore.runner import Attempt
from drainproof.explore.schedule import Schedule
from drainproof.judging.findings import Finding


@dataclass
class Discovery:
    finding: Finding
    is_new: bool
    schedule: Schedule
    path: Path  # of the schedule; the folder of the same name has the history and the logs
    sightings: int = 0

    def keep(self, attempt: Attempt) -> None:
        """Makes this attempt the example of the finding."""
        version = attempt.timeline.header.nomad_version
        self.schedule = replace(attempt.schedule, finding=self.finding.signature, nomad=version)
        shutil.copytree(attempt.folder, self.path.with_suffix(""), dirs_exist_ok=True)
        self.schedule.save(self.path)

    def note_rate(self, shown: int, tries: int) -> None:
        self.schedule = replace(self.schedule, reproduced=f"{shown} of {tries}")
        self.schedule.save(self.path)


@dataclass
class Discoveries:
    folder: Path
    excuse_known: bool
    by_signature: dict[str, Discovery] = field(default_factory=dict)
    outcomes: Counter[str] = field(default_factory=Counter)
    inconclusive: dict[str, Path] = field(default_factory=dict)  # an example of each kind of inconclusive run

    @property
    def new(self) -> list[Discovery]:
        return [discovery for discovery in self.by_signature.values() if discovery.is_new]

    def add(self, attempt: Attempt) -> list[Discovery]:
        """Returns what this attempt is the first to show."""
        self.outcomes[attempt.judgement.outcome] += 1
        if attempt.judgement.reason:
            self._add_inconclusive(attempt)
        firsts = []
        for signature, finding in {f.signature: f for f in attempt.judgement.findings}.items():
            if signature not in self.by_signature:
                is_new = not (finding.known_issue and self.excuse_known)
                path = self._path("new" if is_new else "known", signature)
                self.by_signature[signature] = Discovery(finding, is_new, attempt.schedule, path)
                firsts.append(self.by_signature[signature])
            discovery = self.by_signature[signature]
            discovery.sightings += 1
            if discovery in firsts or len(attempt.schedule.steps) < len(discovery.schedule.steps):
                discovery.keep(attempt)
        return firsts

    def _add_inconclusive(self, attempt: Attempt) -> None:
        kind = re.sub(r"\S*\d\S*", "_", attempt.judgement.reason.partition("\n")[0])[:100]
        if kind not in self.inconclusive:
            self.inconclusive[kind] = path = self._path("inconclusive", kind)
            shutil.copytree(attempt.folder, path.with_suffix(""), dirs_exist_ok=True)
            attempt.schedule.save(path)

    def _path(self, group: str, title: str) -> Path:
        return self.folder / group / f"{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:120]}.yaml"
