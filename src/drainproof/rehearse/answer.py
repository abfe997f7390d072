"""The verdict of a rehearsal, with all that it rests on."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import Struct

from drainproof.errors import BadInput, unknown
from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues, rules
from drainproof.judging.findings import Judgement
from drainproof.judging.judge import Judge
from drainproof.nomad import shapes
from drainproof.rehearse import findings
from drainproof.rehearse.findings import ADVICE, MORE_ROOM, Cost, Finding
from drainproof.rehearse.play import Outcome
from drainproof.rehearse.snapshot import Omission, Snapshot, job_name

VERSION = 1

# The other rules are about what clients do, and here those are ours.
_SERVER_RULES = (
    "complete-means-stopped no-placement-on-ineligible max-parallel system-last deadline-honoured "
    "drain-finishes replacement-waits work-returns runs-once stays-closed only-drained-nodes drain-advances "
    "no-panic no-data-race"
)

Verdict = Literal["safe", "unsafe", "inconclusive"]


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
        names = job[1], "/".join(job)
        return finding.name == ADVICE or any(
            name == finding.name and any(n == pattern or fnmatchcase(n, pattern) for n in names)
            for pattern, name in self.allowed
        )


class GroupAnswer(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_running: int
    outage_seconds: float
    findings: list[Finding]


class DrainAnswer(Struct, frozen=True, kw_only=True):
    node: str
    seconds: float | None  # None if it never ends
    deadline_reached: bool


@dataclass(frozen=True, kw_only=True)
class Row:
    """A group's answer, with what only the reports for people show."""

    answer: GroupAnswer
    touched: bool
    stays_down: bool = False
    counted: list[Finding] = field(default_factory=list)  # those that are neither allowed nor advice

    @property
    def job(self) -> JobKey:
        return self.answer.namespace, self.answer.job

    @property
    def name(self) -> str:
        return f"{job_name(self.job)}.{self.answer.group}"


@dataclass(frozen=True, kw_only=True)
class Answer:
    timeline: Timeline
    rows: list[Row]
    drains: list[DrainAnswer]
    judgement: Judgement  # of Nomad itself
    omissions: list[Omission]
    assumptions: list[str]

    @property
    def verdict(self) -> Verdict:
        doubts = [omission.job for omission in self.omissions if omission.decisive]
        if any(row.counted and row.job not in doubts for row in self.rows):
            return "unsafe"
        if doubts:  # the real drain may never meet a bug that an untrue copy does
            return "inconclusive"
        if self.nomad_is_at_fault:
            return "unsafe"
        return "inconclusive" if self.judgement.outcome == "inconclusive" else "safe"

    @property
    def nomad_is_at_fault(self) -> bool:
        """It broke a promise in a new way, or a known bug held a drain."""
        held = any(
            finding.name in ("drain-finishes", "drain-advances") for finding in self.judgement.findings
        )
        late = any(drain.deadline_reached or drain.seconds is None for drain in self.drains)
        return self.judgement.outcome == "failed" or (held and late)

    def as_document(self) -> dict[str, object]:
        return {
            "version": VERSION,
            "verdict": self.verdict,
            "groups": [row.answer for row in self.rows],
            "drains": self.drains,
            "not_modelled": [str(omission) for omission in self.omissions],
        }


def conclude(
    outcome: Outcome,
    snapshot: Snapshot,
    new_jobs: Sequence[shapes.Job],
    tolerance: Tolerance,
    assumptions: list[str],
) -> Answer:
    timeline = Timeline(outcome.history)
    costs, new = findings.costs(timeline, outcome.no_room), {job.key for job in new_jobs}
    running = Counter((p.job_key, p.group) for p in snapshot.allocations if p.status == "running")
    rows = []
    for job in sorted((*snapshot.jobs, *new_jobs), key=lambda job: job.key):
        for group in job.TaskGroups:
            key = job.key, group.Name
            cost = costs.get(key)
            before = cost.running_before if cost else running[key]
            found = list(cost.findings(tolerance.max_outage)) if cost and cost.is_touched else []
            if job.key in new and not job.on_every_node and _placed(timeline, job, group) < group.Count:
                found = [
                    _never_placed(group.Count - before, outcome.no_room.get(key)),
                    *(f for f in found if f.name != "unplaceable"),
                ]
            elif job.key in new and group.Count and not cost:
                found = [_never_placed(group.Count, outcome.no_room.get(key))]
            answer = GroupAnswer(
                namespace=job.Namespace,
                job=job.ID,
                group=group.Name,
                count=before if job.on_every_node else group.Count,
                fewest_running=cost.fewest_running if cost else before,
                outage_seconds=round(cost.outage, 1) if cost and cost.is_touched else 0.0,
                findings=[*found, *_advice(group, cost)],
            )
            rows.append(
                Row(
                    answer=answer,
                    touched=job.key in new or bool(cost and cost.is_touched),
                    stays_down=bool(cost and cost.stays_down),
                    counted=[finding for finding in found if not tolerance.allows(job.key, finding)],
                )
            )
    return Answer(
        timeline=timeline,
        rows=rows,
        drains=[
            DrainAnswer(
                node=drain.start.name,
                seconds=round(drain.ended_at - drain.start.at, 1) if drain.end else None,
                deadline_reached=drain.deadline_reached and not drain.spec.force,
            )
            for drain in timeline.drains
        ],
        judgement=_judge(timeline),
        omissions=list(
            _bearing_on({row.job for row in rows if row.touched}, [*snapshot.omissions, *outcome.omissions])
        ),
        assumptions=assumptions,
    )


def _placed(timeline: Timeline, job: shapes.Job, group: shapes.Group) -> int:
    """Before the first drain."""
    before = timeline.drains[0].start.at if timeline.drains else timeline.end.at
    return sum(
        life.placed.group == group.Name and life.placed.at < before for life in timeline.lives_of(job.key)
    )


def _never_placed(count: int, why: str | None) -> Finding:
    return Finding(
        "unplaceable", f"{count} of it had no node even before the drain{f': {why}' * bool(why)}. {MORE_ROOM}"
    )


def _advice(group: shapes.Group, cost: Cost | None) -> Iterator[Finding]:
    """A delay counts only at the level of the service: the group's, or the task's."""
    undelayed = [task for task in group.Tasks if task.Services and not task.ShutdownDelay]
    places = ["the group"] * bool(group.Services and not group.ShutdownDelay)
    places += [f"the task {task.Name}" for task in undelayed]
    if cost and cost.drained and places:
        yield Finding(
            "no-shutdown-delay",
            "It stops as soon as it leaves discovery, so callers that cache its address will fail. "
            f"Set shutdown_delay on {' and '.join(places)} to as long as they cache it.",
        )


def _judge(timeline: Timeline) -> Judgement:
    chosen = [rule for rule in rules.BUILT_IN if rule.name in _SERVER_RULES.split()]
    return Judge(chosen, known_issues.bundled())(timeline)


def _bearing_on(jobs: Collection[JobKey], omissions: list[Omission]) -> Iterator[Omission]:
    return (omission for omission in dict.fromkeys(omissions) if not omission.job or omission.job in jobs)
