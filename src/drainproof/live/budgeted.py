"""Budgets on a live cluster."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from drainproof.budgets import Budget, Budgets
from drainproof.errors import BadInput, NomadError
from drainproof.history.records import Gap, JobState
from drainproof.history.timeline import Timeline
from drainproof.judging import availability
from drainproof.judging.findings import Finding, Judgement
from drainproof.model import serving
from drainproof.nomad.api.decode import Json
from drainproof.nomad.visiting.permissions import is_denial
from drainproof.nomad.visiting.survey import Survey

NAME = "budget"


def check(budgets: Budgets, survey: Survey, allocations: list[Json] | None = None) -> None:
    """Refuses a budget that matches nothing. A token need not be allowed to list jobs."""
    if not budgets.file.budgets:
        return
    if allocations is None:
        allocations = survey.http.all("allocations", namespace="*", task_states="false")
    served = (stub for stub in allocations if stub["JobType"] in serving.JOB_TYPES)
    groups = {((stub["Namespace"], stub["JobID"]), stub["TaskGroup"]) for stub in served}
    with suppress(BadInput):
        budgets.check(groups)
        return
    try:
        jobs = [job for job in survey.http.all("jobs", namespace="*") if job["Type"] in serving.JOB_TYPES]
    except NomadError as error:
        if not is_denial(error):
            raise
        jobs = []
    groups |= {((j["Namespace"], j["ID"]), name) for j in jobs for name in j["JobSummary"]["Summary"] or ()}
    budgets.check(groups)


def has_one(budgets: Budgets, job: JobState, group: str) -> bool:
    """Whether someone has said what it can bear, even if that cannot be read."""
    meta = job.groups[group].budget if group in job.groups else {}
    return job.type in serving.JOB_TYPES and bool(meta or budgets.of(job.job_key, group, 1).source)


def judged(judgement: Judgement, timeline: Timeline, budgets: Budgets) -> Judgement:
    """With the budgets that were broken. A group that has none is only reported."""
    if timeline.all(Gap):  # a replacement may be missing from it
        return judgement
    findings, doubts = [], []
    for group, budget in _budgets(timeline, budgets):
        if isinstance(budget, BadInput):
            doubts.append(str(budget))
        elif breach := budget.breach(group.fewest_serving or 0, group.outage):
            promise = "a drain keeps every budget"
            findings.append(
                Finding(source="assertion", name=NAME, promise=promise, message=f"{group.name}: {breach}")
            )
    return replace(
        judgement,
        outcome="failed"
        if findings or judgement.outcome == "failed"
        else "inconclusive"
        if doubts
        else judgement.outcome,
        reason="\n".join(filter(None, [judgement.reason, *doubts])),
        findings=(*judgement.findings, *findings),
    )


def _budgets(
    timeline: Timeline, budgets: Budgets
) -> Iterator[tuple[availability.Availability, Budget | BadInput]]:
    for group in availability.of(timeline, whole=lambda job, name: has_one(budgets, job, name)):
        states = timeline.job_states[group.namespace, group.job]
        job = next(state for state in reversed(states) if group.group in state.groups)
        if has_one(budgets, job, group.group):
            try:
                yield group, budgets.of(job.job_key, group.group, group.count, job.groups[group.group].budget)
            except BadInput as error:
                yield group, error
