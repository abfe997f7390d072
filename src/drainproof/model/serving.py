"""When an allocation ran, and when it served its callers. Every outage is reckoned from this.

Services leave discovery in client/allocrunner/group_service_hook.go and taskrunner/service_hook.go: PreKill.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

from drainproof.history.lives import Life, TaskRun

Span = tuple[float, float]

JOB_TYPES = ("service", "system")  # the others have no callers to lose


def running(life: Life, end: float) -> Iterator[Span]:
    """The runs of its main tasks, up to their exits. `end` is the history's."""
    for task in _main_tasks(life):
        yield from _runs(life, task, end)


def serving(life: Life, end: float) -> Iterator[Span]:
    """While a main task runs and has not been signalled, its checks pass, and it is still in discovery."""
    left_at = _left_discovery_at(life)
    for task in _main_tasks(life):
        until = min(left_at, _signalled_at(life, task))
        for start, stop in _runs(life, task, end):
            spans = ((max(start, since), min(stop, over, until)) for since, over in _passing(life))
            yield from (span for span in spans if span[0] < span[1])


def _main_tasks(life: Life) -> Iterator[TaskRun]:
    return (task for name, task in life.tasks.items() if not ((spec := life.spec_of(name)) and spec.hook))


def _runs(life: Life, task: TaskRun, end: float) -> Iterator[Span]:
    """A client keeps few events, so a task that was found running may have lost its start."""
    over = max(life.ended.at if life.ended else end, task.last_alive_at or 0)
    reports = [(state.at, state.tasks[task.name]) for state in life.states if task.name in state.tasks]
    earlier = {r.started_at: r.exited_at or at for at, r in reports if r.restarts < task.reported.restarts}
    yield from ((start, stop) for start, stop in earlier.items() if start and start < stop)
    if start := task.started_at or next((at for at, r in reports if r.state == "running"), None):
        dead = (at for at, r in reports if r.state == "dead")
        yield start, max(task.exited_at or next(dead, over), start)


def _signalled_at(life: Life, task: TaskRun) -> float:
    spec = life.spec_of(task.name)
    if not (life.stopped and task.stopping_at):
        return math.inf
    delay = spec.shutdown_delay if spec and not life.skips_delay else 0
    return task.signalled_at or task.stopping_at + delay


def _left_discovery_at(life: Life) -> float:
    """A group's services leave as the stop begins, and a task's as its turn comes. Both before any delay."""
    if not life.stopped:
        return math.inf
    moments = [life.stopped.at] if any(group.has_services for group in life.groups) else []
    for name, task in life.tasks.items():
        if task.stopping_at and (spec := life.spec_of(name)) and spec.has_services and not spec.hook:
            moments.append(task.stopping_at)
    gone = (events[-1].at for events in life.services.values() if not events[-1].registered)
    return min([*moments, *gone], default=math.inf)


def _passing(life: Life) -> list[Span]:
    """Where nobody saw its checks, its health tells when they began to pass."""
    if life.checks:
        changes = [*((checks.at, checks.passing) for checks in life.checks), (math.inf, False)]
        return [(at, until) for (at, passing), (until, _) in pairwise(changes) if passing]
    waits = life.groups[0].checked_for if life.groups else {}
    wait = waits.get("update" if life.placed.in_deployment else "migrate")
    if wait is None or life.placed.healthy:
        return [(-math.inf, math.inf)]
    healthy = life.first(lambda state: state.healthy)
    return [(healthy.at - wait, math.inf)] if healthy else []
