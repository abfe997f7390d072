"""A system job leaves with a drain, and returns with the node."""

import pytest

from drainproof import consistently, promise


@pytest.mark.nomad(clients=2, exercises="work-returns", seconds=9)
def test_a_system_job_returns_when_its_node_does(cluster):
    drained, other = cluster.nodes
    job = cluster.run("system")
    job.wait_healthy(on=[drained, other])
    drained.drain().wait_complete()
    job.wait_ended(on=drained)
    with promise("system-job-stays-away"):
        consistently(lambda: not drained.allocations(), duration=1)

    drained.set_eligible(True)

    with promise("system-job-returns"):
        job.wait_healthy(on=[drained, other], timeout=10)


@pytest.mark.nomad(clients=1, needs=["own-cluster"], since="1.6.0", exercises="work-returns", seconds=9)
def test_system_jobs_return_whatever_their_pool_and_namespace(cluster):
    node = cluster.add_node({"client": {"node_pool": "blue"}})
    scopes = {"pool": "all"}, {"pool": "blue"}, {"pool": "blue", "namespace": "payments"}
    jobs = [cluster.run("pooled", on=node, type="system", **scope) for scope in scopes]
    for job in jobs:
        job.wait_healthy(on=node)
    node.drain().wait_complete()
    node.wait_empty()

    node.set_eligible(True)

    with promise("system-job-returns"):
        for job in jobs:
            job.wait_healthy(on=node, timeout=10)
