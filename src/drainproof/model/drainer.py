"""What a drain waits for, what it stops last, and when it may move the next allocation."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, GroupSpec, JobState
from drainproof.model.timers import BATCH, MERGE, SOON


def goes_last(job: JobState | None) -> bool:
    """A drain stops system jobs and CSI plugins after the rest. nomad/drainer/draining_node.go: IsDone"""
    return bool(job and (job.type == "system" or job.plugin))


def waits_for(job: JobState | None, state: Allocation) -> bool:
    """For all other work, until it has ended on its client. nomad/drainer/draining_node.go: IsDone

    From 1.3.14, 1.4.9 and 1.5.4. Before, being told to stop was enough.
    """
    return not (goes_last(job) or state.ended)


def awaited(lives: Iterable[Life]) -> list[Life]:
    """Those that a drain waits for, or did until they ended."""
    return [life for life in lives if not goes_last(life.job)]


def may_ignore(job: JobState | None) -> bool:
    """Ignore-system spares no plugin that is a service. nomad/drainer/draining_node.go: RemainingAllocs"""
    return bool(job and job.type == "system")


def paces(job: JobState | None) -> bool:
    """It moves a service as its migrate block allows. nomad/drainer/watch_jobs.go: handleJob"""
    return bool(job and job.type == "service" and not goes_last(job))


def lets_finish(job: JobState | None) -> bool:
    """It leaves batch work alone until the deadline. nomad/drainer/watch_jobs.go: handleTaskGroup"""
    return bool(job and not (paces(job) or goes_last(job)))


def has_yet_to_move(state: Allocation) -> bool:
    return state.live and not state.marked


def in_service(state: Allocation) -> bool:
    """Even if it is unhealthy, or its client is disconnected. nomad/drainer/watch_jobs.go: handleTaskGroup

    From 1.10.3. Before, one that was marked counted too, until it was told to stop.
    """
    return has_yet_to_move(state) and state.healthy is not None


def keeps(group: GroupSpec) -> int:
    """How many have to stay in service, over all nodes. nomad/drainer/watch_jobs.go: handleTaskGroup"""
    return group.count - (group.max_parallel or 0)


def may_move(group: GroupSpec, serving: int) -> bool:
    """Whether one more may go while so many are in service."""
    return serving > keeps(group)


def fires_at(deadline: float, deadlines: Sequence[float]) -> float:
    """With the last that follows it closely. nomad/drainer/drain_heap.go: calculateNextDeadline

    `deadlines` are those of all drains, in order. Force is none of them, and waits for none.
    """
    close = deadlines[bisect_left(deadlines, deadline) : bisect_right(deadlines, deadline + MERGE)]
    return max([deadline, *close])


def queue(others_due: int = 2) -> float:
    """The drainer commits one batch at a time. nomad/drainer/drainer.go: run

    Each other drain that is due may come first, and a paced batch after it. More than two share a batch.
    """
    return 2 * BATCH * min(others_due, 2)


def overdue_after(*, force: bool) -> float:
    """How long a drain may outlast its deadline or force, apart from the `queue`."""
    return SOON if force else MERGE + SOON
