"""A drain in the middle of a deployment lets both finish."""

import pytest

from drainproof import premise, promise

pytestmark = pytest.mark.nomad(clients=2, seconds=18)


def releases(cluster, allocations):
    return [
        note.detail for life in cluster.lives_of(allocations) for note in life.notes if note.what == "release"
    ]


def test_a_drain_during_a_rolling_update(cluster):
    source, spare = cluster.nodes
    job = cluster.run("rolling", on=source, count=3)
    job.wait_healthy(on=source)
    job.update(on=source, release=2, min_healthy_time="1s")
    with premise("the update is under way"):
        assert job.deployment_status == "running"

    drain = source.drain()

    with promise("deployment-succeeds"):
        new = job.wait_healthy(on=spare, timeout=40)
        assert releases(cluster, new) == ["2", "2", "2"]
    drain.wait_complete()


def test_a_drain_of_canaries_that_are_not_yet_healthy(cluster):
    home, canary_node = cluster.nodes
    job = cluster.run("rolling", on=home, count=2)
    job.wait_healthy(on=home)
    job.update(on=canary_node, release=2, canary=2, min_healthy_time="4s")
    canaries = job.wait_running(on=canary_node, count=2)
    with premise("two canaries run and are not yet healthy"):
        assert [(canary.canary, canary.healthy) for canary in canaries] == [(True, None)] * 2

    drain = canary_node.drain()

    with promise("deployment-survives-drained-canaries"):
        new = job.wait_healthy(on=home, timeout=25)
        assert releases(cluster, new) == ["2", "2"]
    drain.wait_complete()
