from drainproof.errors import Unsupported
from drainproof.scenario.cluster import Cluster
from drainproof.twisting.twist import Steps, twist


@twist("namesake", at=["before", "begun", "first-mark"], needs=["own-cluster"])
def namesake(cluster: Cluster) -> Steps:
    """Each job on the draining node gets a small namesake in another namespace, on every open node."""
    node = yield
    if not (originals := {job.id: job for job in cluster.jobs if job.allocations(on=node)}.values()):
        raise Unsupported("no job runs on the node")
    hosts = [node for node in cluster.nodes if node.eligible and node.status == "ready"]
    # All may move at once, or one that finds no room would hold up a drain of the scenario's.
    pace = max(len(hosts), 1)
    jobs = [
        cluster.run_namesake(job, "aside", namespace="namesakes", count=len(hosts), max_parallel=pace)
        for job in originals
    ]
    for job in jobs if hosts and not node.draining else ():
        job.wait_healthy()
