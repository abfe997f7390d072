"""Drains that Nomad should have ended, and the way out."""

from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.rules.drain_finishes import drain_finishes
from drainproof.live.holders import Holder, Release, length
from drainproof.live.situation import Situation, cite
from drainproof.model import drainer
from drainproof.model.timers import SOON
from drainproof.nomad.visiting.survey import Resident


def overdue(here: Situation) -> Holder | None:
    if here.deadline_at is None or not here.node.drain:
        return None
    if (late := here.now - here.deadline_at) < drainer.overdue_after(force=here.node.drain.force):
        return None
    issue = here.node.drain.force and here.issue("force-beside-long-drain")
    cause = f"the drain was due to stop everything {length(late)} ago"
    return _holder(cause, [issue] if issue else [], None, None)


def emptied(here: Situation, awaited: list[Resident]) -> Holder | None:
    """`awaited` have all ended, or have been deleted."""
    last = max(awaited, key=lambda resident: resident.state.modified_at, default=None)
    if last and last.state.modified_at < here.drain_began_at - 1:
        last = None
    idle = here.now - max(here.drain_changed_at, last.state.modified_at if last else 0)
    if idle < SOON:
        return None
    fates = _fates(here, last)
    issues = [
        issue
        for issue in here.issues
        if any(
            s.rule == drain_finishes.name and s.when.get("last_allocation") in fates for s in issue.signatures
        )
        if issue.may_affect(here.survey.version)
    ]
    release = here.draining("the drain ends, and stops the system jobs that it does not ignore")
    return _holder(f"the drain has had nothing to wait for in {length(idle)}", issues, last, release)


def _fates(here: Situation, last: Resident | None) -> tuple[str, ...]:
    """What `drain-finishes` would call the last allocation, as far as can be told afterwards."""
    if last is None:
        return "job-purged", "collected"
    if last.job.type == "sysbatch":
        return ("sysbatch",)
    if not here.survey.job(last.state.job_key):
        return ("job-purged",)
    if not last.state.ended:
        return ("collected",)
    told_at = [task.killing_at for task in last.state.tasks.values() if task.killing_at]
    if not last.state.marked and told_at and min(told_at) < here.drain_began_at:
        return ("stopping-before-drain",)
    return "ended-during-batch", "stopping-at-election", last.state.status


def _holder(cause: str, issues: list[KnownIssue], last: Resident | None, release: Release | None) -> Holder:
    if issues:
        cause += f". This looks like {', or '.join(map(cite, issues))}"
    state = last.state if last else None
    return Holder("known-issue" if issues else "stuck", cause, state, "", release, "remark")
