"""What the explorer has found, grouped by signature, and on disk from the moment it is found."""

import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from msgspec.structs import replace

from drainproof.explore import bug_report, scenario_file
from drainproof.explore.runner import Attempt
from drainproof.explore.schedule import Schedule
from drainproof.explore.simplify import size
from drainproof.history.records import Allocation
from drainproof.judging.findings import Finding, Key
from drainproof.support import files

# Only the first is a known issue. The baseline has an old one too, and may have an undecided one.
Group = Literal["known", "old", "undecided", "new"]


@dataclass
class Discovery:
    finding: Finding
    group: Group
    example: Attempt  # of the simplest schedule that has shown it
    path: Path  # of the schedule; the folder of the same name has the history and the logs
    sightings: int = 0
    schedules: list[Schedule] = field(default_factory=list)  # that have shown a new one, in that order
    reproduced: str | None = None
    compared: str = ""  # with the baseline
    hints: list[set[int]] = field(default_factory=list)  # steps that it probably does not need

    @property
    def is_new(self) -> bool:
        return self.group == "new"

    @property
    def schedule(self) -> Schedule:
        return self.example.schedule

    @property
    def report_path(self) -> Path:
        return self.path.with_suffix(".md")

    @property
    def scenario_path(self) -> Path:
        return self.path.with_name(f"test_{self.path.stem.replace('-', '_')}.py")

    def is_in(self, attempt: Attempt) -> bool:
        return self.finding.key in attempt.findings

    def keep(self, attempt: Attempt, finding: Finding) -> None:
        """Makes this attempt the example of the finding."""
        self.finding, self.example, self.hints = finding, attempt, _unneeded(attempt, finding)
        self.reproduced = None
        attempt.copy_beside(self.path)
        self._save()
        files.write(self.scenario_path, [scenario_file.write(attempt, finding)])
        files.write(self.report_path, [bug_report.write(finding, attempt.timeline, attempt.ingredients)])

    def note_rate(self, shown: int, tries: int) -> None:
        self.reproduced = f"{shown} of {tries}"
        self._save()

    def _save(self) -> None:
        version = self.example.timeline.header.nomad_version
        noted = replace(self.schedule, finding=self.finding.signature, nomad=version)
        replace(noted, reproduced=self.reproduced).save(self.path)


def _unneeded(attempt: Attempt, finding: Finding) -> list[set[int]]:
    """Steps that did nothing or came after its evidence, and with them the jobs that it does not name."""
    steps, trace = attempt.schedule.steps, attempt.trace
    until = max((record.at for record in finding.evidence), default=attempt.timeline.end.at)
    idle = {n for n in range(len(steps)) if trace.taken_at.get(n, float("inf")) > until}
    named = {record.job_id for record in finding.evidence if isinstance(record, Allocation)}
    others = {n for n, job_id in trace.job_ids.items() if job_id not in named}
    nodes = {n for n, step in enumerate(steps) if step.job is None and step.do != "drain"}
    return [idle | others | nodes, idle | others, idle]


@dataclass
class Discoveries:
    folder: Path
    excuse_known: bool
    by_key: dict[Key, Discovery] = field(default_factory=dict)
    outcomes: Counter[str] = field(default_factory=Counter)
    on_twins: Counter[str] = field(default_factory=Counter)  # the outcomes there
    inconclusive: dict[str, Path] = field(default_factory=dict)  # an example of each kind of inconclusive run

    @property
    def new(self) -> list[Discovery]:
        return [discovery for discovery in self.by_key.values() if discovery.is_new]

    def has(self, group: Group) -> bool:
        return any(discovery.group == group for discovery in self.by_key.values())

    @property
    def is_conclusive(self) -> bool:
        kinds = self.outcomes, *filter(None, [self.on_twins])
        return all(each["inconclusive"] + each["skipped"] < each.total() / 2 for each in kinds)

    def __str__(self) -> str:
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(self.outcomes.items()))
        count = Counter(discovery.group for discovery in self.by_key.values())
        named = (group for group in reversed(get_args(Group)) if count[group] or group in ("new", "known"))
        findings = ", ".join(f"{count[group]} {group}" for group in named)
        twins = f" and {self.on_twins.total()} on the twin" if self.on_twins else ""
        return f"{self.outcomes.total()} schedules ({outcomes}){twins}; findings: {findings}"

    def add(self, attempt: Attempt) -> list[Discovery]:
        """Returns what this attempt is the first to show, or the simplest. The twin shows nothing."""
        (self.on_twins if attempt.on_twin else self.outcomes)[attempt.judgement.outcome] += 1
        if attempt.judgement.reason:
            self._add_inconclusive(attempt)
        if attempt.on_twin:
            return []
        changed = []
        for key, finding in attempt.findings.items():
            if key not in self.by_key:
                group: Group = "known" if finding.known_issue and self.excuse_known else "new"
                path = self.path_for(group, f"{key[1] or ''} {key[0]}")
                self.by_key[key] = Discovery(finding, group, attempt, path)
            discovery = self.by_key[key]
            discovery.sightings += 1
            if discovery.is_new and attempt.schedule not in discovery.schedules:
                discovery.schedules.append(attempt.schedule)
            if discovery.sightings == 1 or size(attempt.schedule) < size(discovery.schedule):
                discovery.keep(attempt, finding)
                changed.append(discovery)
        return changed

    def file_as(self, group: Group, discovery: Discovery) -> None:
        (folder := self.folder / group).mkdir(exist_ok=True)
        history = discovery.path.with_suffix("")
        for path in discovery.path, history, discovery.report_path, discovery.scenario_path:
            shutil.rmtree(folder / path.name, ignore_errors=True)  # of an earlier search into this folder
            path.replace(folder / path.name)
        discovery.group, discovery.path = group, folder / discovery.path.name

    def _add_inconclusive(self, attempt: Attempt) -> None:
        kind = re.sub(r"\S*\d\S*", "_", attempt.judgement.reason.partition("\n")[0])[:100]
        kind = f"on the twin: {kind}" if attempt.on_twin else kind
        if kind not in self.inconclusive:
            self.inconclusive[kind] = path = self.path_for("inconclusive", kind)
            attempt.copy_beside(path)
            attempt.schedule.save(path)

    def path_for(self, group: str, title: str) -> Path:
        return self.folder / group / f"{re.sub(r'[^a-z0-9]+', '-', title.lower()).strip('-')[:140]}.yaml"
