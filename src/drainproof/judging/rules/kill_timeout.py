from collections.abc import Iterator

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule

# Between a timer's start and the event that reports it.
EARLY = 0.05
# For the client to hear of the stop, and for the kill to take effect and be seen.
LATE = 4.0


@rule("kill-timeout", "a task gets its shutdown_delay and kill_timeout, and not much more")
def kill_timeout(timeline: Timeline) -> Iterator[Observation]:
    """For every task that runs when the servers stop its allocation, also at a deadline.

    The client's `max_kill_timeout` caps the time-out. A group's delay counts only if the group has
    services. Sidecars and the like are stopped after the main tasks, so their time starts later.
    Except poststop tasks, and allocations whose client was lost or had a fault meanwhile.
    """
    for life in timeline.lives.values():
        stop = life.stopped
        if stop is None or life.lost or (life.ended and life.ended.at <= stop.at):
            continue
        client = timeline.node_name(stop.node_id)
        until = life.ended.at if life.ended else timeline.end.at
        if not any(o.agent == client and o.start < until and o.end > stop.at for o in timeline.outages):
            for task in life.tasks.values():
                if task.started_at and task.started_at < stop.modified_at < (task.exited_at or float("inf")):
                    yield from _judge(timeline, life, stop, task)


def _judge(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> Iterator[Observation]:
    # An update in place may have changed these, so each bound takes the version kindest to Nomad.
    specs = [group.tasks[task.name] for group in life.groups if task.name in group.tasks]
    if not specs or specs[0].hook == "poststop":
        return
    who = f"task {task.name} of {timeline.label(stop.id)}"
    evidence = [stop, *(note for note in task.notes if note.what in ("signal", "exit")), life.ended]
    skew, killing = timeline.header.clock_skew, task.reported.killing_at

    delay = min(spec.shutdown_delay for spec in specs)
    group_delay = min(group.shutdown_delay * group.has_services for group in life.groups)
    earliest_signal = max(stop.modified_at - skew + group_delay + delay, (killing or 0) + delay)
    timeout = min(timeline.header.max_kill_timeout, *(spec.kill_timeout for spec in specs))
    if task.signalled_at and task.signalled_at < earliest_signal - EARLY:
        short = earliest_signal - task.signalled_at
        message = f"{who} was signalled {short:.1f} s before its shutdown_delay was over"
        yield Violation(message, evidence, {"fault": "signalled-early"})
    elif task.killed and task.exited_at and task.exited_at < earliest_signal + timeout - EARLY:
        short = earliest_signal + timeout - task.exited_at
        message = f"{who} was killed {short:.1f} s before its kill_timeout of {timeout:g} s was over"
        yield Violation(message, evidence, {"fault": "killed-early"})
    elif (overstay := _overstay(timeline, life, stop, task)) is not None:
        message = f"{who} still ran {overstay[1] - stop.at:.1f} s after it was told to stop"
        yield Violation(message, evidence, {"fault": "overstayed"}, late=(stop.at, overstay[0]))
    elif task.exited_at:
        yield HELD


def _overstay(timeline: Timeline, life: Life, stop: Allocation, task: TaskRun) -> tuple[float, float] | None:
    """When the task was due to be gone, and until when it ran, if that is later."""
    grace = 0.0
    for group in life.groups:
        own = {name: spec.shutdown_delay + spec.kill_timeout for name, spec in group.tasks.items()}
        # Tasks go in at most three steps: a leader, the other main tasks, then those with a lifecycle.
        ahead = sorted((seconds for name, seconds in own.items() if name != task.name), reverse=True)
        waits = [other for other in life.tasks.values() if other.reported.killing_at and other is not task]
        grace = max(grace, group.shutdown_delay + own.get(task.name, 0) + sum(ahead[: min(2, len(waits))]))
    due = timeline.due(stop.at, grace + timeline.allow(LATE)) + timeline.header.clock_skew
    over = task.exited_at or (life.ended.at if life.ended else timeline.end.at)
    ran_until = max(over, task.last_alive_at or 0)
    return (due, ran_until) if ran_until > due else None
