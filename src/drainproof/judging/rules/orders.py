"""The times at which a client set about ending a task, whoever asked for it. Several rules must agree."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from drainproof.history import actions
from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Action, Allocation, Fault
from drainproof.history.timeline import Timeline
from drainproof.model import stopping

By = Literal["servers", "client", "restart"]


class Order(NamedTuple):
    task: TaskRun
    by: By  # the client acts alone when a leader ends or a task fails
    at: float  # when the task's own shutdown_delay was to begin, by the client's clock
    group_at: float | None  # the earliest that the group's can have begun, if it applies and we can tell
    exited_at: float | None
    sign: Allocation


def orders(timeline: Timeline, life: Life) -> Iterator[Order]:
    for task in life.tasks.values():
        reports = [(state, state.tasks[task.name]) for state in life.states if task.name in state.tasks]
        restarts = {times: state for state, report in reversed(reports) for times in report.ordered_restarts}
        for (ordered_at, exited_at), state in sorted(restarts.items()):
            yield Order(task, "restart", ordered_at, None, exited_at, state)
        # A client does not report the stop of a task that it restores, nor of one that has been deleted.
        at, spec = task.stopping_at or _told_at(timeline, life), life.spec_of(task.name)
        ran = at and (task.started_at or math.inf) < at < (task.exited_at or math.inf)
        if at and ran and spec and not stopping.runs_afterwards(spec):
            by, group_at = _origin(life, _told_at(timeline, life), at)
            reported = (state for state, report in reports if report.killing_at == at)
            sign = life.stopped if life.stopped and by == "servers" else next(reported, life.last)
            yield Order(task, by, at, group_at, task.exited_at, sign)


def _told_at(timeline: Timeline, life: Life) -> float | None:
    """The earliest that its client can have heard from the servers that it is to stop."""
    if life.stopped:
        return None if life.stopped.found else life.stopped.modified_at - life.clock_skew
    until = life.last.at if life.last.status == "removed" else 0
    purge = actions.Purge(life.placed.job_id)
    purges = (
        action.at for action in timeline.between(Action, life.placed.at, until) if action.asked == purge
    )
    return next((at - life.clock_skew for at in purges), None)


def _origin(life: Life, told_at: float | None, at: float) -> tuple[By, float | None]:
    """When the servers and the client both stop a group, one may overtake the other's delay."""
    exits = [
        task.exited_at
        for task in life.tasks.values()
        if task.exited_at and task.exited_at < min(at, task.stopping_at or at)
        if (spec := life.spec_of(task.name)) and (not spec.hook or spec.sidecar or task.reported.failure)
    ]
    unclear = life.lost or life.last.timed_out
    if told_at and told_at <= at:
        return "servers", None if exits or unclear else told_at
    return "client", min(exits) if exits and not unclear else None


def due_after(timeline: Timeline, worked_at: float, start: float, seconds: float, node_id: str) -> float:
    """As `Timeline.due`, for a client that was seen at work at `worked_at`. No earlier fault is an excuse."""
    prompt = start + timeline.allow(seconds)
    if not timeline.between(Fault, worked_at, prompt):
        return prompt
    return timeline.due(start, timeline.allow(seconds), node_id=node_id)
