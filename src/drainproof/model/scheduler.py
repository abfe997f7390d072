"""When the scheduler may stop an allocation, and how many it may place.

scheduler/reconciler/reconcile_cluster.go: computeGroup. For system jobs, reconcile_node.go.
"""

from collections.abc import Iterable

from drainproof.history.records import Allocation, JobState


def on_every_node(job: JobState | None) -> bool:
    return bool(job and job.type in ("system", "sysbatch"))


def wants(job: JobState, group: str) -> int:
    """How many allocations, apart from canaries. For a job that is `on_every_node`, how many on each."""
    spec = job.groups.get(group)
    if job.stopped or not spec:
        return 0
    return min(spec.count, 1) if on_every_node(job) else spec.count


def cannot_update_in_place(old: JobState, new: JobState, group: str) -> bool:
    """Where a history does not say what changed, any change may be such. scheduler/util.go: tasksUpdated"""
    before, after = old.groups.get(group), new.groups.get(group)
    if not (before and after):
        return True
    return before.essence != after.essence if before.essence else old.version != new.version


def holds_a_slot(state: Allocation) -> bool:
    """One whose client is disconnected may be replaced while it runs on."""
    return state.live and state.status != "unknown"


def may_run_under(state: Allocation, jobs: Iterable[JobState]) -> list[JobState]:
    """Beside canaries, old versions are placed too. scheduler/generic_sched.go: downgradedJobForPlacement"""
    return [job for job in jobs if state.job_version in (None, job.version)]
