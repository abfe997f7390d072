import math
from collections.abc import Iterator

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.stops import EARLY, judged_stops, running_at, was_interrupted
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_ACTS


@rule(
    "kill-timeout",
    "a task gets its shutdown_delay and kill_timeout, and not much more",
    traits={"fault": ("signalled-early", "killed-early", "overstayed")},
)
def kill_timeout(timeline: Timeline) -> Iterator[Observation]:
    """For every task that runs when the servers stop its allocation, also at a deadline.

    The client's `max_kill_timeout` caps the time-out. A task waits only for those whose turn comes before
    its own. A stop with -no-shutdown-delay has no delay, and a task that is
    signalled or restarted by hand may end early. Except poststop tasks, and allocations whose client
    was lost. A client that restarts may begin the stop again, so it may be late, but never early. On a
    watched cluster no kill is early, since the cap is unknown.
    """
    for life, stop in judged_stops(timeline):
        for task in running_at(life, stop):
            yield from _judge(timeline, life, stop, task)


def _judge(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> Iterator[Observation]:
    # An update in place may have changed these, so each bound takes the version kindest to Nomad.
    specs = [group.tasks[task.name] for group in life.groups if task.name in group.tasks]
    who = f"task {task.name} of {timeline.label(stop.id)}"
    evidence = [stop, *(note for note in task.notes if note.what in ("signal", "exit")), life.ended]
    timeout = min(stopping.kill_timeout(spec, timeline.header.max_kill_timeout) for spec in specs)
    earliest_signal = _earliest_stopping(timeline, life, stop, task) + life.delay_of(task.name)

    def broken(fault: str, message: str, late: tuple[float, float] | None = None) -> Violation:
        return Violation(f"{who} {message}", evidence, {"fault": fault}, late, lives=[life])

    if not life.prodded and task.signalled_at and (short := earliest_signal - task.signalled_at) > EARLY:
        yield broken("signalled-early", f"was signalled {short:.1f} s before its shutdown_delay was over")
    elif (
        not (life.prodded or timeline.header.watched)
        and task.killed
        and task.exited_at
        and (short := earliest_signal + timeout - task.exited_at) > EARLY
    ):
        yield broken(
            "killed-early", f"was killed {short:.1f} s before its kill_timeout of {timeout:g} s was over"
        )
    elif (overstay := _overstay(timeline, life, stop, task)) is not None:
        due, ran_until = overstay
        yield broken(
            "overstayed", f"still ran {ran_until - stop.at:.1f} s after it was told to stop", (stop.at, due)
        )
    elif task.exited_at:
        yield HELD


def _earliest_stopping(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> float:
    """When the task's own delay may begin."""
    told_at = stop.modified_at - timeline.header.clock_skew
    others = [other for other in life.tasks.values() if other is not task and not _is_one_off(life, other)]
    # The client stops a group by itself when a leader or the last main task ends, or a task fails.
    by_itself = life.last.timed_out or any(
        other.exited_at and not (other.stopping_at and other.stopping_at < other.exited_at)
        for other in others
    )
    if was_interrupted(timeline, life, stop):  # the beginning that its client reports may be the second
        return 0 if by_itself else min(told_at + life.delay_of(None), task.stopping_at or math.inf)
    if by_itself or (task.stopping_at or told_at) < told_at:
        return task.stopping_at or 0
    return max(told_at + life.delay_of(None), task.stopping_at or 0)


def _is_one_off(life: Life, task: TaskRun) -> bool:
    spec = life.spec_of(task.name)
    return bool(spec and spec.hook and not spec.sidecar and not task.reported.failure)


def _overstay(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> tuple[float, float] | None:
    """When the task was due to be gone, and until when it ran, if that is later."""
    due = _due(timeline, life, stop, task)
    over = task.exited_at or (life.ended.at if life.ended else timeline.end.at)
    ran_until = max(over, task.last_alive_at or 0)
    return (due, ran_until) if ran_until > due else None


def _due(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> float:
    """Its turn comes when those before it have had all their time, or sooner if its client says so."""
    header = timeline.header
    running = [run.name for run in life.tasks.values() if run.stopping_at or run in running_at(life, stop)]
    sequences = (stopping.slowest(group, running, header.max_kill_timeout) for group in life.groups)
    turns = [steps[task.name] for steps in sequences if task.name in steps]
    slack = timeline.allow(CLIENT_ACTS)
    due = timeline.due(stop.at, max(turn.exits for turn in turns) + slack, node_id=stop.node_id)
    if task.stopping_at and not was_interrupted(timeline, life, stop):
        since, own = max(task.stopping_at, stop.at), max(turn.exits - turn.begins for turn in turns) + slack
        # From then on its client needs the servers only to deregister a service, and to report the end.
        alone = task.exited_at and not life.services
        due = min(due, since + own if alone else timeline.due(since, own, node_id=stop.node_id))
    return due + header.clock_skew
