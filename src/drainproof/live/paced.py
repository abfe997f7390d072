"""Why a drain has not yet marked a service's allocations."""

from collections.abc import Iterator
from dataclasses import replace

from drainproof.history.records import Allocation, GroupSpec
from drainproof.live.holders import Holder, Release, length, stopping_by_hand
from drainproof.live.situation import Situation, cite
from drainproof.model import drainer
from drainproof.model.timers import SOON
from drainproof.nomad.visiting.survey import Resident

_LOOKED_AT = 3  # replacements of one group
_PASSING = ("paced", "stopping")  # waiting is the answer


def holders(here: Situation, waiting: list[Resident]) -> Iterator[Holder]:
    """`waiting` are of one job."""
    key = waiting[0].state.job_key
    job = here.survey.job(key) or waiting[0].job
    allocations = [listed.state for listed in here.survey.allocations_of(key)]
    failures = here.survey.placement_failures(key)
    leaving = {a.id for a in allocations if not drainer.has_yet_to_move(a)}  # read later than `waiting`
    for name in dict.fromkeys(resident.state.group for resident in waiting):
        peers, group = [a for a in allocations if a.group == name], job.groups.get(name)
        if job.stopped or not group:
            shared = Holder("stopping", "its job no longer wants it, and the scheduler has yet to stop it")
        else:
            shared = _explain(here, group, peers, failures.get(name))
        for state in (resident.state for resident in waiting if resident.state.group == name):
            if state.id in leaving:
                yield Holder("stopping", "its turn has just come", state)
                continue
            release = shared.release
            if group and not release and (shared.reason not in _PASSING or not group.max_parallel):
                release = _by_hand(state, group, peers)
            yield replace(shared, allocation=state, ends=shared.ends or here.at_the_deadline, release=release)


def _by_hand(state: Allocation, group: GroupSpec, peers: list[Allocation]) -> Release | None:
    """Never for the last one that serves, while another may yet come up."""
    others = [a for a in peers if a.id != state.id and drainer.has_yet_to_move(a)]
    if left := sum(bool(a.healthy) and a.status == "running" for a in others):
        return stopping_by_hand(state, f"{left} of {group.count} are left to serve until a replacement does")
    if any(a.healthy is None for a in others):
        return None
    return stopping_by_hand(state, "its group is down until a replacement serves")


def _explain(here: Situation, group: GroupSpec, peers: list[Allocation], no_room: str | None) -> Holder:
    if drainer.may_move(group, serving := sum(map(drainer.in_service, peers))):
        return _next_in_line(here, peers)
    if not group.max_parallel:
        return Holder("paced", "its migrate block has max_parallel = 0, so the drain never moves it")
    pace = f"{serving} of {group.count} are in service, and max_parallel is {group.max_parallel}"
    if no_room:
        return Holder("no-room", f"{pace}. Nomad cannot place a replacement: {no_room}")

    kept = [a for a in peers if drainer.has_yet_to_move(a) and a.status != "unknown"]
    undecided = sorted((a for a in kept if a.healthy is None), key=lambda a: a.modified_at)[:_LOOKED_AT]
    found = filter(None, (here.survey.resident(a.id, a.namespace) for a in undecided))
    if awaited := [_awaited(here, resident) for resident in found]:
        worst = next((holder for holder in awaited if holder.reason != "paced"), awaited[0])
        return replace(worst, cause=f"{pace}. {worst.cause}")

    latest = max(peers, key=lambda a: a.modified_at, default=None)
    if latest and latest.status == "failed" and (failed := here.survey.resident(latest.id, latest.namespace)):
        cause = f"{pace}. The replacement {latest.id[:8]} failed, and none has followed yet: {_said(failed)}"
        return Holder("unhealthy-replacement", cause)
    if _is_quiet(here, peers) and any(a.canary for a in kept) and (issue := here.issue("8671")):
        return Holder("known-issue", f"{pace}. Promote or fail its deployment, since this is {cite(issue)}")
    return Holder("paced", f"{pace}. The scheduler has yet to place a replacement")


def _is_quiet(here: Situation, peers: list[Allocation]) -> bool:
    return here.now > max([here.drain_changed_at, *(a.modified_at for a in peers)]) + SOON


def _next_in_line(here: Situation, peers: list[Allocation]) -> Holder:
    if not _is_quiet(here, peers):
        return Holder("paced", "its migrate block allows the next move", ends="That comes any moment now")
    cause = "its migrate block allows the next move, but the drainer has not made it"
    if any(a.node_id != here.node.id and a.live for a in peers) and (
        issue := here.issue("second-drain-waits")
    ):
        return Holder("known-issue", f"{cause}. If another node is draining, this is {cite(issue)}")
    return Holder("stuck", cause)


def _awaited(here: Situation, new: Resident) -> Holder:
    """An allocation whose health is not yet decided."""
    state, who = new.state, f"It waits for {new.state.name} ({new.state.id[:8]})"
    if not state.tasks or not any(task.set_up_at for task in state.tasks.values()):
        gone = state.previous_id and not here.survey.resident(state.previous_id, state.namespace)
        if gone and (issue := here.issue("collected-predecessor")):
            cause = f"{who}, which has not started. This is {cite(issue)}"
            release = stopping_by_hand(state, "the replacement is placed anew")
            return Holder("known-issue", cause, release=release)
        if not any(task.started_at for task in state.tasks.values()):
            return Holder("paced", f"{who}, which starts once the allocation before it has stopped")

    tasks = state.tasks.values()
    set_up_at = min(filter(None, (task.set_up_at for task in tasks)), default=new.created_at)
    started_at = max(filter(None, (task.started_at for task in tasks)), default=here.now)
    limit = f"The drain goes on at its healthy_deadline, {here.within(set_up_at + new.healthy_deadline)}"
    checks = "; ".join(here.survey.failing_checks(state))
    if any(task.restarts or task.failure for task in tasks):
        return Holder("unhealthy-replacement", f"{who}, which is not healthy: {_said(new)}", ends=limit)
    if checks:  # as they do while it boots, however long that takes
        return Holder("paced", f"{who}, which has yet to pass its checks: {checks}", ends=limit)
    if state.status != "running":
        return Holder("paced", f"{who}, which is starting: {_said(new)}", ends=limit)
    if here.now > started_at + new.min_healthy_time:
        return Holder("paced", f"{who}, which runs, and has yet to be called healthy", ends=limit)
    cause = f"{who} to stay healthy for its min_healthy_time of {length(new.min_healthy_time)}"
    return Holder(
        "paced", cause, ends=f"The next move comes {here.within(started_at + new.min_healthy_time)}"
    )


def _said(resident: Resident) -> str:
    return ", ".join(f"task {task}: {said}" for task, said in resident.task_events.items()) or "no task event"
