"""What the user asks of a rehearsal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drainproof.errors import BadInput, unknown
from drainproof.history.names import is_named
from drainproof.history.records import JobKey
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.rehearse import findings
from drainproof.rehearse.findings import ADVICE, Finding
from drainproof.rehearse.fleet import Fleet
from drainproof.rehearse.snapshot import Snapshot
from drainproof.rehearse.times import Times


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    max_outage: float = 0.0
    allowed: Sequence[tuple[str, str]] = ()  # a job or a pattern of jobs, and a finding

    @staticmethod
    def allowance(text: str) -> tuple[str, str]:
        job, _, name = text.strip().rpartition(":")
        if not job:
            raise BadInput(f"--allow takes JOB:FINDING, such as web:outage, not {text!r}")
        if name.lower() not in findings.NAMES:
            raise BadInput(f"--allow {text}: {unknown('finding', name, findings.NAMES)}")
        return job, name.lower()

    def allows(self, job: JobKey, finding: Finding) -> bool:
        return finding.name == ADVICE or any(
            name == finding.name and is_named(job, pattern) for pattern, name in self.allowed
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
