"""What the user asks of a rehearsal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drainproof.budgets import Budget, Budgets
from drainproof.errors import BadInput, unknown
from drainproof.history.names import is_named
from drainproof.history.records import JobKey
from drainproof.model import serving
from drainproof.nomad.api import shapes
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.rehearse import findings
from drainproof.rehearse.findings import ADVICE, Finding
from drainproof.rehearse.fleet import Fleet
from drainproof.rehearse.snapshot import Snapshot
from drainproof.rehearse.times import Times


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    budgets: Budgets = field(default_factory=Budgets)
    allowed: Sequence[tuple[str, str]] = ()  # a job or a pattern of jobs, and a finding
    accepts_all: bool = False  # today's findings take the place of those that `budgets` accepts

    @staticmethod
    def allowance(text: str) -> tuple[str, str]:
        job, _, name = text.strip().rpartition(":")
        if not job:
            raise BadInput(f"--allow takes JOB:FINDING, such as web:outage, not {text!r}")
        if name.lower() not in findings.NAMES:
            raise BadInput(f"--allow {text}: {unknown('finding', name, findings.NAMES)}")
        return job, name.lower()

    def __post_init__(self) -> None:
        names = *(name for name in findings.NAMES if name != "budget"), findings.NOT_MODELLED
        for name in (name for entry in self.budgets.file.accepted for name in entry.findings):
            if name.lower() not in names:
                raise BadInput(f"{self.budgets.path}: it accepts an {unknown('finding', name, names)}")

    def check(self, jobs: Sequence[shapes.Job]) -> None:
        served = (job for job in jobs if job.Type in serving.JOB_TYPES)
        self.budgets.check((job.key, group.Name) for job in served for group in job.TaskGroups)

    def budget(self, job: shapes.Job, group: shapes.Group, count: int) -> Budget:
        if job.Type not in serving.JOB_TYPES:
            return Budget()
        return self.budgets.of(job.key, group.Name, count, group.Budget)

    def allows(self, job: JobKey, group: str, finding: Finding) -> bool:
        """An outage that is accepted has become the group's budget, and is no finding."""
        return (
            finding.name == ADVICE
            or (finding.name != "outage" and self.budgets.accepts(job, group, finding.name))
            or any(name == finding.name and is_named(job, pattern) for pattern, name in self.allowed)
        )


@dataclass(frozen=True, kw_only=True)
class Question:
    source: Snapshot | Fleet | int | None  # a live cluster, a described fleet, or how many nodes to make up
    job_files: Sequence[Path] = ()
    variables: Sequence[str] = ()
    var_files: Sequence[Path] = ()
    drain: Sequence[str] = ()  # none: every node
    rolling: bool = True
    add: Sequence[str] = ()  # for each new node, the one that it is like
    request: DrainRequest
    times: Times
    tolerance: Tolerance
    nomad: str | None = None
    upgrade_from: str | None = None
