"""Operators pause the scheduler to drain a fleet without churn. Resuming it must be safe."""

import time

import pytest


@pytest.mark.opt_in
@pytest.mark.nomad(clients=1, needs=["own-cluster"], since="1.3.2", exercises="no-panic", seconds=150)
def test_the_server_survives_resuming_the_scheduler(cluster):
    """A paused worker looks up every 0.5 s, and a resume in that very instant can crash the server.

    The window is microseconds wide and widens with load, so this is long, and runs only on request.
    """
    (node,) = cluster.nodes
    node.drain().wait_complete()
    for attempt in range(300):
        with cluster.scheduler_paused():
            time.sleep(0.48 + 0.002 * (attempt % 10))

    node.set_eligible(True)
    node.drain().wait_complete()
