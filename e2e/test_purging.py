"""A job may be purged at an awkward moment: as its node reopens, or while its client is busy."""

import pytest

from drainproof import eventually, promise


@pytest.mark.nomad(clients=1, needs=["own-cluster"], exercises="no-panic", seconds=20)
def test_the_leader_survives_a_purge_as_a_node_reopens(cluster):
    """The purge has to land between a plan's making and its commit, so this tries often."""
    (node,) = cluster.nodes
    for _ in range(20):
        node.drain().wait_complete()
        jobs = [cluster.run("system") for _ in range(3)]

        node.set_eligible(True)
        for job in jobs:
            job.stop(purge=True)

    assert cluster.wait_leader()


@pytest.mark.nomad(clients=1, needs=["own-cluster"], exercises="unwanted-stops", seconds=12)
def test_a_client_hears_of_two_purges_in_a_row(cluster):
    """The first purge ends the client's blocking query, and the second comes before it can send another.

    One job stays, since the servers do notice a purge that leaves the node with no allocations.
    """
    (node,) = cluster.nodes
    staying, *jobs = cluster.run("system"), cluster.run("service"), cluster.run("service")
    staying.wait_healthy()
    purged = [allocation for job in jobs for allocation in job.wait_healthy()]

    node.agent.freeze()
    for job in jobs:
        job.stop(purge=True)
    node.agent.thaw()

    with promise("purged-tasks-stop"):
        eventually(lambda: all(life.task.exited_at for life in cluster.lives_of(purged)), timeout=10)
    node.drain(ignore_system=True).wait_complete()
