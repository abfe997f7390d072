"""Which stops can be judged, and by which version of the job. Several rules must agree on that."""

from collections.abc import Iterator

from drainproof.history.lives import Life, TaskRun
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.model import stopping

# Between a timer's start and the event that reports it.
EARLY = 0.05
_TOGETHER = 0.5  # deletions that a client may hear of in one go


def longest_stop(timeline: Timeline, life: Life, *, unknown: float = 0) -> float:
    """Under whichever version of its job allows most. `unknown` is for a job that was never seen."""
    cap = timeline.header.max_kill_timeout
    return max((stopping.longest(group, cap) for group in life.groups), default=unknown)


def behind_other_deletions(timeline: Timeline, life: Life) -> float:
    """How long its client may leave a deleted allocation running, while it stops others that were."""
    if not _deleted_alive(life):
        return 0
    here = (other for other in timeline.lives.values() if other.placed.node_id == life.placed.node_id)
    deleted = (other for other in here if other is not life and _deleted_alive(other))
    ahead = [
        longest_stop(timeline, other)
        for other in deleted
        if other.last.at < life.last.at + _TOGETHER and _ran_until(other) > life.last.at
    ]
    return sum(ahead) / stopping.DELETED_AT_ONCE if len(ahead) >= stopping.DELETED_AT_ONCE else 0


def _ran_until(life: Life) -> float:
    return max([life.last_alive_at or 0, *(process.until for process in life.processes)])


def _deleted_alive(life: Life) -> bool:
    return life.ended is life.last and life.last.status == "removed"


def judged_stops(timeline: Timeline) -> Iterator[tuple[Life, Allocation]]:
    """Each allocation that the servers stopped, and that event, unless a fault may have ended its tasks.

    A purge of its node is one: the client then stops all that it has, and starts it again once it is back.
    Another is the end of a client whose tasks do not outlive it, as in a container.
    """
    for life in timeline.lives.values():
        stop = life.stopped
        if stop is None or stop.found or life.lost or (life.ended and life.ended.at <= stop.at):
            continue
        until = life.ended.at if life.ended else timeline.end.at
        purged = any(
            node.status == "purged" for node in timeline.node_during(stop.node_id, life.placed.at, until)
        )
        if not (purged or (timeline.header.backend != "local" and was_interrupted(timeline, life, stop))):
            yield life, stop


def undisturbed_stops(timeline: Timeline) -> Iterator[tuple[Life, Allocation]]:
    return (
        (life, stop) for life, stop in judged_stops(timeline) if not was_interrupted(timeline, life, stop)
    )


def was_interrupted(timeline: Timeline, life: Life, stop: Allocation) -> bool:
    """Its client was away during the stop, and may have begun it a second time."""
    name, until = timeline.node_name(stop.node_id), life.ended.at if life.ended else timeline.end.at
    outages = timeline.outages_during(stop.modified_at, until)
    return any(outage.agent == name and outage.mended_at > stop.modified_at for outage in outages)


def running_at(life: Life, stop: Allocation) -> list[TaskRun]:
    """The tasks that this stop has to end."""
    return [
        task
        for task in life.tasks.values()
        if (spec := life.spec_of(task.name)) and not stopping.runs_afterwards(spec)
        if task.started_at and task.started_at < stop.modified_at < (task.exited_at or float("inf"))
    ]
