from drainproof.errors import Unsupported, WaitTimeout
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.job import Job
from drainproof.scenario.waits import eventually
from drainproof.twisting.twist import Steps, twist


@twist("update-in-place", at=["before", "begun", "first-mark", "stopping"])
def update_in_place(cluster: Cluster) -> Steps:
    """The jobs on the draining node get a new version, for which no task has to restart."""
    node = yield
    on_it = {allocation.job_key for allocation in node.allocations()}
    jobs = [job for job in cluster.jobs if (job.namespace, job.id) in on_it]
    jobs = [job for job in jobs if _is_indifferent(cluster, job, node.draining)]
    if not jobs:
        raise Unsupported("a new version would change what is to become of each job on the node")
    deploying = [job for job in jobs if job.deployment_status]
    for job in jobs:
        job.update_in_place()
    for job in () if node.last_drain else deploying:  # the new version's deployment may not even exist yet
        _await_deployment(job)


def _await_deployment(job: Job) -> None:
    try:
        eventually(lambda: job.deployment_status not in (None, "running"))
    except WaitTimeout:  # the rules say whether it should have
        raise Unsupported(f"the new version of {job.id} did not get healthy before any drain") from None


def _is_indifferent(cluster: Cluster, job: Job, draining: bool) -> bool:
    """A new version runs again what has ended, and begins a deployment, which then decides health."""
    data = cluster.read(f"job/{job.id}", namespace=job.namespace) if "/" not in job.id else None  # a child
    if not data or data["Stop"] or job.deployment_status not in (None, "successful") or job.blocked():
        return False
    if any((a.ended and a.desired == "run") or a.healthy is False for a in job.allocations()):
        return False
    closed = [node for node in cluster.nodes if not node.eligible]
    if data["Type"] in ("system", "sysbatch") and closed and job.allocations(on=closed):
        return False  # a new version stops those, by design
    blocks = [(group["Update"], group["Migrate"]) for group in data["TaskGroups"] if group["Migrate"]]
    health = ("HealthCheck", "MinHealthyTime", "HealthyDeadline")
    return all(
        update[key] == migrate[key] for update, migrate in blocks if draining and update for key in health
    )
