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
