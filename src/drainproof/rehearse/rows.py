"""What a rehearsal says of each task group."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct

from drainproof.budgets import Budget
from drainproof.history.names import job_name
from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.nomad.api import shapes
from drainproof.rehearse import findings
from drainproof.rehearse.costs import Cost
from drainproof.rehearse.findings import Finding
from drainproof.rehearse.play import Outcome
from drainproof.rehearse.question import Tolerance
from drainproof.rehearse.staging import Setting


class GroupForecast(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_running: int
    fewest_serving: int
    outage_seconds: float
    findings: list[Finding]


@dataclass(frozen=True, kw_only=True)
class Row:
    """A group's answer, with what only the reports for people show."""

    answer: GroupForecast
    touched: bool
    stays_down: bool = False
    counted: list[Finding] = field(default_factory=list)  # those that are neither allowed nor advice
    budget: Budget = field(default_factory=Budget)
    may_have_no_node: bool = False  # with other placements than the twin's

    @property
    def may_stay_down(self) -> bool:
        return self.stays_down or self.may_have_no_node

    def breaks_a_stated_budget(self, finding: Finding) -> bool:
        return self.budget.stated and finding.name in ("outage", "budget")

    @property
    def job(self) -> JobKey:
        return self.answer.namespace, self.answer.job

    @property
    def name(self) -> str:
        return f"{job_name(self.job)}.{self.answer.group}"


def rows_of(timeline: Timeline, outcome: Outcome, setting: Setting, tolerance: Tolerance) -> Iterator[Row]:
    plan, lives = setting.plan, availability.by_group(timeline)
    running = [placed for placed in plan.snapshot.allocations if placed.status == "running"]
    ran = Counter((placed.job_key, placed.group) for placed in running)
    served = Counter((placed.job_key, placed.group) for placed in running if placed.condition != "ailing")
    idle = {each.job.key: each.job for each in plan.snapshot.idle}
    for job in sorted((*plan.snapshot.jobs, *idle.values()), key=lambda job: job.key):
        for group in job.TaskGroups:
            key, new = (job.key, group.Name), job.key in plan.new
            cost = Cost(timeline, job, group, lives[key], plan.times) if key in lives else None
            no_room, squeeze = outcome.no_room.get(key, ""), setting.squeezes.get(key)
            if job.key in idle and not squeeze:
                continue
            count = (cost.live_before if cost else ran[key]) if job.on_every_node else group.Count
            met = new or squeeze or (cost and cost.is_touched)
            budget = tolerance.budget(job, group, count) if met else Budget()
            found = list(findings.of(cost, no_room, budget)) if cost and cost.is_touched else []
            if new and (missing := _never_placed(job, group, cost)):
                found = _merged([findings.never_placed(missing, no_room)], found)
            if squeeze and job.key in idle:
                found = [findings.of_next_run(squeeze)]
            elif squeeze and not any(finding.name == "unplaceable" for finding in found):
                found = _merged(found, findings.by_luck(group, squeeze, budget))
            answer = GroupForecast(
                namespace=job.Namespace,
                job=job.ID,
                group=group.Name,
                count=count,
                fewest_running=cost.ran.fewest if cost else ran[key],
                fewest_serving=cost.served.fewest if cost else served[key],
                outage_seconds=round(cost.outage, 1) if cost and cost.is_touched else 0.0,
                findings=[*found, *(findings.advice(group) if cost and cost.drained else ())],
            )
            yield Row(
                answer=answer,
                touched=bool(new or found or (cost and cost.is_touched)),
                stays_down=bool(cost and cost.is_open_ended),
                counted=[finding for finding in found if not tolerance.allows(job.key, group.Name, finding)],
                budget=budget,
                may_have_no_node=bool(squeeze and squeeze.missing >= group.Count),
            )


def _merged(first: list[Finding], others: Iterable[Finding]) -> list[Finding]:
    return [*first, *(other for other in others if all(other.name != finding.name for finding in first))]


def _never_placed(job: shapes.Job, group: shapes.Group, cost: Cost | None) -> int:
    """How many of a job file's group had no node before the first drain."""
    placed = sum(life.placed.at < cost.since for life in cost.lives) if cost else 0
    return max((min(group.Count, 1) if job.on_every_node else group.Count) - placed, 0)
