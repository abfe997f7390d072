"""How a client stops an allocation. Several rules must agree on that."""

from collections.abc import Iterator

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline

# Between a timer's start and the event that reports it.
EARLY = 0.05
# For the client to hear of the stop, and for the kill to take effect and be seen.
LATE = 4.0


def undisturbed_stops(timeline: Timeline) -> Iterator[tuple[Life, Allocation]]:
    """Each allocation that the servers stopped, and that event, unless its client had a fault.

    A purge of its node is one: the client then stops all that it has, and starts it again once it is back.
    """
    for life in timeline.lives.values():
        stop = life.stopped
        if stop is None or stop.found or life.lost or (life.ended and life.ended.at <= stop.at):
            continue
        until = life.ended.at if life.ended else timeline.end.at
        purged = any(
            node.status == "purged" for node in timeline.node_during(stop.node_id, life.placed.at, until)
        )
        if not (purged or timeline.client_was_out(stop.node_id, stop.at, until)):
            yield life, stop


def running_at(life: Life, stop: Allocation) -> list[TaskRun]:
    """The tasks that this stop has to end."""
    return [
        task
        for task in life.tasks.values()
        if (spec := life.spec_of(task.name)) and spec.hook != "poststop"
        if task.started_at and task.started_at < stop.modified_at < (task.exited_at or float("inf"))
    ]


def group_delay(life: Life) -> float:
    """The least that any version of the job asked for."""
    return 0 if life.skips_delay else min(group.shutdown_delay for group in life.groups)


def grace(timeline: Timeline, life: Life, task: TaskRun) -> float:
    """The longest that a task may run after the stop, under any version of the job."""
    cap, longest = timeline.header.max_kill_timeout, 0.0
    stopped_too = [other for other in life.tasks.values() if other.stopping_at and other is not task]
    for group in life.groups:
        own = {name: spec.shutdown_delay + min(spec.kill_timeout, cap) for name, spec in group.tasks.items()}
        # Tasks go in at most three steps: a leader, the other main tasks, then those with a lifecycle.
        ahead = sorted((seconds for name, seconds in own.items() if name != task.name), reverse=True)
        waiting = sum(ahead[: min(2, len(stopped_too))])
        longest = max(longest, group.shutdown_delay + waiting + own.get(task.name, 0))
    return longest
