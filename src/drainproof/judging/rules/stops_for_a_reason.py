from collections import Counter
from collections.abc import Iterator

from drainproof.history import actions, requests
from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation, Deployment
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import slots
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Unjudged, Violation, rule
from drainproof.judging.rules.stops import EARLY
from drainproof.model import drainer, scheduler
from drainproof.model.timers import SOON


@rule(
    "stops-for-a-reason",
    "the servers stop an allocation, and its client stops a task, only for a reason",
    traits={"by": ("servers", "hand", "client"), "job_type": JOB_TYPES},
)
def stops_for_a_reason(timeline: Timeline) -> Iterator[Observation]:
    """A mark, a change to the job that cannot be made in place, a surplus, a preemption or a lost node.

    `only-drained-nodes` and `lost-means-down` check that marks and losses have reasons of their own.
    """
    for lives in slots.groups(timeline):
        wanted = slots.Count(lives, lambda state: state.desired == "run" and state.status != "removed")
        surplus: Counter[float] = Counter()  # how many each plan has stopped as such
        for life in lives:
            if (stop := life.stopped) and not stop.found and stop is not life.placed:
                if _has_reason(timeline, life, stop):
                    yield HELD
                    continue
                surplus[stop.at] += 1
                least = min(
                    scheduler.wants(job, stop.group) for job in slots.jobs_behind(timeline, life, stop)
                )
                if wanted.at(stop.at - 1e-6) - surplus[stop.at] >= least:
                    yield HELD
                else:
                    said = f' ("{stop.why_stopped}")' if stop.why_stopped else ""
                    yield _unexplained(timeline, life, "servers", f"was told to stop{said}", stop)
        for life in lives:
            yield from _judge_hand(timeline, life)
            yield from _judge_client(timeline, life)


def _unexplained(timeline: Timeline, life: Life, by: str, what: str, event: Allocation) -> Observation:
    if not timeline.header.ours:
        return Unjudged("whether each allocation that stopped outside a drain had reason to")
    notes = [note for note in life.notes if note.what == "signal"][:1]
    return Violation(
        f"{timeline.label(event.id)} on {timeline.node_name(event.node_id)} {what}, for no reason",
        [life.placed, event, *notes],
        {"by": by, "job_type": life.job_type},
        lives=[life],
        at=event.at,
    )


def _has_reason(timeline: Timeline, life: Life, stop: Allocation) -> bool:
    node = timeline.node_during(stop.node_id, life.placed.at, stop.at)
    return bool(
        stop.marked
        or stop.ended
        or life.lost
        or _was_preempted(timeline, stop)
        or _job_has_changed(timeline, life, stop)
        or (life.placed.canary and _deployment_has_ended(timeline, life, stop))
        or _was_standing_in(timeline, life)
        or any(state.status != "ready" for state in node)
        or (scheduler.on_every_node(life.job) and _may_not_suit(timeline, life, stop))
    )


def _was_preempted(timeline: Timeline, stop: Allocation) -> bool:
    newcomers = timeline.between(Allocation, stop.at - slots.TOGETHER, stop.at + slots.TOGETHER)
    placed = any(new.node_id == stop.node_id and new is timeline.lives[new.id].placed for new in newcomers)
    return stop.desired == "evict" and (placed or timeline.header.foreign_work)


def _job_has_changed(timeline: Timeline, life: Life, stop: Allocation) -> bool:
    so_far = [job for job in life.job_states if job.at <= stop.at]
    since_placed = [*slots.jobs_behind(timeline, life, life.placed), *life.jobs_until(stop.at)]
    if any(not scheduler.wants(job, stop.group) for job in since_placed):
        return True
    # An update in place needs its node to pass every check again. It may not with a volume in use, or beside
    # a predecessor that is still stopping, which counts for distinct_hosts and holds its resources.
    before = timeline.lives.get(life.placed.previous_id or "")
    state = before.state_at(stop.at - slots.TOGETHER) if before else None
    crowded = state and state.node_id == stop.node_id and not state.ended
    strict = not (crowded or any(states[0].plugin for states in timeline.job_states.values()))
    return any(
        scheduler.cannot_update_in_place(old, new, stop.group) or (old.version != new.version and not strict)
        for old in scheduler.may_run_under(life.placed, so_far) or so_far
        for new in slots.jobs_behind(timeline, life, stop)
    )


def _deployment_has_ended(timeline: Timeline, life: Life, stop: Allocation) -> bool:
    deployments = timeline.between(Deployment, life.placed.at, stop.at + slots.TOGETHER)
    return any(d.job_key == stop.job_key and d.status in ("failed", "cancelled") for d in deployments)


def _was_standing_in(timeline: Timeline, life: Life) -> bool:
    """For an allocation whose client was disconnected, and may be back."""
    old = timeline.lives.get(life.placed.previous_id or "")
    return bool(
        old and (old.first(lambda state: state.status == "unknown") or _was_standing_in(timeline, old))
    )


def _may_not_suit(timeline: Timeline, life: Life, stop: Allocation) -> bool:
    """Its node drains, which `system-last` judges, or may have other attributes than it had."""
    node_id, since = stop.node_id, life.placed.at
    return bool(
        (drainer.goes_last(life.job) and timeline.drains_between(node_id, stop.at - SOON, stop.at))
        or requests.commands(timeline, "node meta", until=stop.at)
        or timeline.client_was_out(node_id, since, stop.at)
    )


def _judge_hand(timeline: Timeline, life: Life) -> Iterator[Observation]:
    if (mark := life.marked) and life.by_hand and not mark.found:
        asked = any(
            stop.allocation_id == mark.id for stop in timeline.asked(actions.StopAllocation, end=mark.at)
        )
        if asked or requests.commands(timeline, "alloc stop", "job restart", until=mark.at):
            yield HELD
        else:
            yield _unexplained(timeline, life, "hand", "was marked as stopped by hand", mark)


def _judge_client(timeline: Timeline, life: Life) -> Iterator[Observation]:
    """A client stops tasks by itself once one of them has ended or failed, or it has lost the servers."""
    told = life.first(lambda state: state.desired != "run" or state.status in ("removed", "lost", "unknown"))
    told_at = _told_at(timeline, life, told)
    stopped = [(at, task) for task in life.tasks.values() if (at := _stopped_at(task)) and at < told_at]
    if stopped:
        at, task = min(stopped, key=lambda each: each[0])
        if not _client_had_reason(timeline, life, at):
            event = next((state for state in life.states if state.at > at), life.last)
            yield _unexplained(timeline, life, "client", f"had its task {task.name} stopped", event)


def _told_at(timeline: Timeline, life: Life, told: Allocation | None) -> float:
    """By the server's stamp, or else by the request, since its client may hear of it before we do."""
    moments = (
        [min(told.at, told.modified_at or told.at) if told.status != "removed" else told.at] if told else []
    )
    moments += [
        job.at - timeline.allow(SOON) for job in life.job_states if job.purged and job.at > life.placed.at
    ]
    if told and told.status == "removed":
        moments.append(told.at - timeline.allow(SOON))
    return min(moments, default=float("inf")) - timeline.header.clock_skew - EARLY


def _stopped_at(task: TaskRun) -> float | None:
    return min(filter(None, (task.stopping_at, task.signalled_at)), default=None)


def _client_had_reason(timeline: Timeline, life: Life, at: float) -> bool:
    placed, tasks = life.placed, life.tasks.values()
    ended_first = any(
        task.reported.failure or (task.exited_at and task.exited_at <= (_stopped_at(task) or at + EARLY))
        for task in tasks
    )
    # Older histories do not say which groups have stop_on_client_after.
    stops_alone = any(group.stop_after or not group.essence for group in life.groups)
    node = timeline.node_during(placed.node_id, placed.at, at + timeline.allow(SOON))
    return bool(
        ended_first
        or life.prodded
        or life.ever_prodded_by_hand
        or life.last.timed_out
        or placed.found
        or (life.job and life.job.plugin)  # its client restarts one that does not answer
        or requests.commands(timeline, "alloc signal", "alloc restart", "job restart", until=at)
        or (stops_alone and timeline.outages_during(placed.at, at))
        or (timeline.header.backend == "docker" and timeline.client_was_out(placed.node_id, placed.at, at))
        or any(state.status != "ready" for state in node)
    )
