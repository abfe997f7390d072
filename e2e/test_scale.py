"""A drain rolled over a whole fleet. It needs about 3.5 GB, so it runs only when asked for."""

import pytest

from drainproof import promise


@pytest.mark.opt_in
@pytest.mark.nomad(clients=20, exercises="max-parallel", seconds=150)
def test_a_drain_rolls_over_twenty_clients_and_a_hundred_allocations(cluster):
    job = cluster.run("service", count=100, max_parallel=10)
    original = {allocation.id for allocation in job.wait_healthy(timeout=180)}

    for node in cluster.nodes:
        node.drain().wait_complete()
        with promise("node-is-emptied"):
            node.wait_empty()
            job.wait_healthy()
        node.set_eligible(True)

    with promise("everything-has-moved"):
        assert not original & {allocation.id for allocation in job.wait_healthy()}
