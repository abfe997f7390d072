"""Reopening a node sets the scheduler to work. A job may be purged at that very moment."""

import pytest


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
