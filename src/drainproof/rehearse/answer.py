"""The verdict of a rehearsal, with all that it rests on."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import Struct

from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import availability, known_issues, rules
from drainproof.judging.findings import Judgement
from drainproof.judging.judge import Judge
from drainproof.nomad import shapes
from drainproof.rehearse import findings
from drainproof.rehearse.costs import Cost
from drainproof.rehearse.findings import Finding
from drainproof.rehearse.jobfiles import Reading
from drainproof.rehearse.play import Outcome
from drainproof.rehearse.question import Tolerance
from drainproof.rehearse.snapshot import Omission, job_name
from drainproof.rehearse.staging import Setting
from drainproof.support.durations import in_words

VERSION = 2  # in 1, an outage was the time with no task running

# The other rules are about what clients do, and here those are ours.
_SERVER_RULES = (
    "complete-means-stopped no-placement-on-ineligible max-parallel system-last deadline-honoured "
    "drain-finishes replacement-waits work-returns runs-once stays-closed only-drained-nodes drain-advances "
    "no-panic no-data-race"
)

Verdict = Literal["safe", "unsafe", "inconclusive"]


class GroupAnswer(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_running: int
    fewest_serving: int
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
    reading: Reading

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
            "assumed": self.assumptions,
            "files": {
                "read": list(map(str, self.reading.paths)),
                "left_out": {str(path): why for path, why in self.reading.left_out.items()},
            },
        }


def conclude(
    outcome: Outcome, slowest: Callable[[], Outcome | None], setting: Setting, tolerance: Tolerance
) -> Answer:
    """`slowest` gives the same with every guess at its worst. Only an answer that is safe needs it."""
    timeline = Timeline(outcome.history)
    rows = list(_rows(timeline, outcome, setting, tolerance))
    omissions = [*setting.omissions, *outcome.omissions, *_unsuited(timeline, outcome, setting)]
    answer = Answer(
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
        omissions=list(_bearing_on({row.job for row in rows if row.touched}, omissions)),
        assumptions=setting.assumptions,
        reading=setting.reading,
    )
    if answer.verdict == "safe" and (worst := slowest()):
        at_worst = _rows(Timeline(worst.history), worst, setting, tolerance)
        doubts = [_doubt(row, setting) for row in at_worst if row.counted]
        return replace(answer, omissions=[*answer.omissions, *doubts])
    return answer


def _doubt(row: Row, setting: Setting) -> Omission:
    timings = setting.plan.timings
    guesses = timings[row.job, row.answer.group].guesses or {
        g: 0 for t in timings.values() for g in t.guesses
    }
    first = row.counted[0]
    at_worst = (
        f"{first.name} of {in_words(row.answer.outage_seconds)}" if first.name == "outage" else first.name
    )
    what = f"{', and '.join(guesses)}. At worst, its group {row.answer.group} has the finding {at_worst}"
    return Omission(what=what, job=row.job, decisive=True)


def _rows(timeline: Timeline, outcome: Outcome, setting: Setting, tolerance: Tolerance) -> Iterator[Row]:
    plan, lives = setting.plan, availability.by_group(timeline)
    running = [placed for placed in plan.snapshot.allocations if placed.status == "running"]
    ran = Counter((placed.job_key, placed.group) for placed in running)
    served = Counter((placed.job_key, placed.group) for placed in running if placed.condition != "ailing")
    idle = {each.job.key: each.job for each in plan.snapshot.idle}
    for job in sorted((*plan.snapshot.jobs, *idle.values()), key=lambda job: job.key):
        for group in job.TaskGroups:
            key, new = (job.key, group.Name), job.key in plan.new
            cost = Cost(timeline, job, group, lives[key]) if key in lives else None
            no_room, squeeze = outcome.no_room.get(key, ""), setting.squeezes.get(key)
            found = list(findings.of(cost, no_room, tolerance.max_outage)) if cost and cost.is_touched else []
            if new and (missing := _never_placed(job, group, cost)):
                found = [
                    findings.never_placed(missing, no_room),
                    *(f for f in found if f.name != "unplaceable"),
                ]
            if job.key in idle:
                if not squeeze:
                    continue
                found = [findings.of_next_run(squeeze)]
            elif squeeze and "unplaceable" not in (names := {finding.name for finding in found}):
                found += (
                    finding for finding in findings.by_luck(group, squeeze) if finding.name not in names
                )
            answer = GroupAnswer(
                namespace=job.Namespace,
                job=job.ID,
                group=group.Name,
                count=(cost.live_before if cost else ran[key]) if job.on_every_node else group.Count,
                fewest_running=cost.ran.fewest if cost else ran[key],
                fewest_serving=cost.served.fewest if cost else served[key],
                outage_seconds=round(cost.outage, 1) if cost and cost.is_touched else 0.0,
                findings=[*found, *(findings.advice(group) if cost and cost.drained else ())],
            )
            yield Row(
                answer=answer,
                touched=bool(new or found or (cost and cost.is_touched)),
                stays_down=bool(cost and (cost.stays_down or cost.down_with)),
                counted=[finding for finding in found if not tolerance.allows(job.key, finding)],
            )


def _never_placed(job: shapes.Job, group: shapes.Group, cost: Cost | None) -> int:
    """How many of a job file's group had no node before the first drain."""
    placed = sum(life.placed.at < cost.since for life in cost.lives) if cost else 0
    return max((min(group.Count, 1) if job.on_every_node else group.Count) - placed, 0)


def _unsuited(timeline: Timeline, outcome: Outcome, setting: Setting) -> Iterator[Omission]:
    """If no made-up node suits a group at all, the fault may be ours."""
    placed = availability.by_group(timeline)
    for (job, group), why in outcome.no_room.items() if setting.made_up else ():
        if (job, group) not in placed:
            what = f"a node that suits its group {group} ({why}): describe one with --fleet"
            yield Omission(what=what, job=job, decisive=True)


def _judge(timeline: Timeline) -> Judgement:
    chosen = [rule for rule in rules.BUILT_IN if rule.name in _SERVER_RULES.split()]
    return Judge(chosen, known_issues.bundled())(timeline)


def _bearing_on(jobs: Collection[JobKey], omissions: list[Omission]) -> Iterator[Omission]:
    return (omission for omission in dict.fromkeys(omissions) if not omission.job or omission.job in jobs)
