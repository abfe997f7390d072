"""Work moves only within its node pool."""

import pytest

from drainproof import consistently, eventually, promise

pytestmark = pytest.mark.nomad(
    clients=1, needs=["own-cluster"], since="1.6.0", exercises="work-returns", seconds=11
)

BLUE = {"client": {"node_pool": "blue"}}


def test_a_replacement_waits_for_a_node_of_its_own_pool(cluster):
    (outsider,) = cluster.nodes
    source = cluster.add_node(BLUE)
    job = cluster.run("pooled", pool="blue")
    job.wait_healthy(on=source)

    source.drain().wait_complete()

    with promise("stays-in-its-pool"):
        eventually(job.blocked)
        consistently(lambda: not job.allocations(on=outsider), duration=1)
        job.wait_healthy(on=cluster.add_node(BLUE))


@pytest.mark.nomad(exercises="no-panic")
def test_a_sticky_disk_does_not_keep_a_job_in_the_pool_it_has_left(cluster):
    """Changing a job's pool is how one empties a whole pool without draining each node."""
    (source,) = cluster.nodes
    target = cluster.add_node(BLUE)
    job = cluster.run("pooled", sticky=True)
    job.wait_healthy(on=source)

    job.update(pool="blue")

    eventually(lambda: len(job.allocations()) > 1, what="the update to be placed")
    with promise("follows-its-pool"):
        assert job.allocations()[-1].node_id == target.id
        job.wait_healthy(on=target)
