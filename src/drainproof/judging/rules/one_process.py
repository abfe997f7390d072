import math
from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Process, Record
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.orders import due_after
from drainproof.judging.rules.stops import behind_other_deletions, longest_stop
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_ACTS


@rule(
    "one-process",
    "a task has one process while Nomad says that it runs, and none once Nomad says that it has ended",
    traits={"fault": ("two-copies", "outlived", "child-left", "vanished")},
)
def one_process(timeline: Timeline) -> Iterator[Observation]:
    """By the operating system's account, so only where the tasks are on the harness's machine.

    What one executor starts is one copy, with its checks and its `alloc exec` commands. The tasks of an
    allocation that was lost or deleted have their time to stop once their node is ready.
    """
    for life, processes in _by_task(timeline):
        for process in processes:
            yield from _judge(timeline, life, process, processes)
        yield from _judge_absence(timeline, life, processes)


def undecided(timeline: Timeline) -> Iterator[float]:
    """When each process that should be going will be overdue."""
    for life, processes in _by_task(timeline):
        yield from (_end_of(timeline, life, process)[1] for process in processes if not process.gone_at)


def _by_task(timeline: Timeline) -> Iterator[tuple[Life, list[Process]]]:
    for life in timeline.lives.values():
        tasks = defaultdict(list)
        for process in life.processes:
            tasks[process.task].append(process)
        yield from ((life, processes) for processes in tasks.values())


def _judge(timeline: Timeline, life: Life, process: Process, others: list[Process]) -> Iterator[Observation]:
    who = f"task {process.task} of {timeline.label(life.placed.id)}"
    twins = (
        o for o in others if o.launcher not in (0, process.launcher) and process.at <= o.at < process.until
    )
    ended_at, due, sign = _end_of(timeline, life, process)
    if process.launcher and (twin := next(twins, None)):
        yield Violation(
            f"{who} ran twice at once, for {min(process.until, twin.until) - twin.at:.1f} s",
            [process, sign, twin],
            {"fault": "two-copies"},
            lives=[life],
            at=twin.at,
        )
    elif process.until > due:
        yield Violation(
            f"{'' if process.launcher else 'a child of '}{who} still ran {process.until - ended_at:.1f} s "
            "after Nomad had it as ended",
            [process, sign],
            {"fault": "outlived" if process.launcher else "child-left"},
            late=(ended_at, due),
            lives=[life],
            at=due,
        )
    elif process.gone_at:
        yield HELD


def _end_of(timeline: Timeline, life: Life, process: Process) -> tuple[float, float, Record | None]:
    """From when on Nomad has had it as ended, when it must be gone, and the event that says so."""
    node_id, ends = life.placed.node_id, list[tuple[float, float, Record | None]]()
    dead = None
    for state in life.states:
        task = state.tasks.get(process.task)
        dead = (dead or state) if task and task.state == "dead" else None
        if task and task.exited_at and task.exited_at > process.at:
            due = due_after(timeline, task.exited_at, task.exited_at, CLIENT_ACTS, node_id)
            ends.append((task.exited_at, due, state))
    if dead:
        since = max(dead.at, process.at)
        ends.append((dead.at, due_after(timeline, dead.at, since, CLIENT_ACTS, node_id), dead))
    if life.ended and not stopping.runs_afterwards(life.spec_of(process.task)):
        states = timeline.node_during(node_id, life.ended.at, timeline.end.at)
        if states and states[-1].status == "ready":
            away = [position for position, state in enumerate(states) if state.status != "ready"]
            since = states[away[-1] + 1].at if away else life.ended.at
            takes = longest_stop(timeline, life, unknown=math.inf) + behind_other_deletions(timeline, life)
            due = timeline.due(since, takes + timeline.allow(CLIENT_ACTS), node_id=node_id)
            ends.append((life.ended.at, due, life.ended))
    return min(ends, key=lambda end: end[1], default=(math.inf, math.inf, None))


def _judge_absence(timeline: Timeline, life: Life, processes: list[Process]) -> Iterator[Observation]:
    last = max(processes, key=lambda process: process.gone_at or math.inf)
    task = life.last.tasks.get(last.task)
    if not (last.gone_at and task and task.state == "running" and life.last.status == "running"):
        return
    # A run that began later may have a process that we cannot see.
    due = timeline.due(last.gone_at, timeline.allow(2 * CLIENT_ACTS), node_id=life.placed.node_id)
    if (task.started_at or math.inf) < last.gone_at and timeline.end.at > due:
        yield Violation(
            f"task {last.task} of {timeline.label(life.placed.id)} still counted as running "
            f"{timeline.end.at - last.gone_at:.1f} s after its process had gone",
            [last, life.last],
            {"fault": "vanished"},
            late=(last.gone_at, due),
            lives=[life],
        )
