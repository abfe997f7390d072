"""A node takes work when it is made eligible, and not before."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(needs=["own-cluster"], exercises="work-returns", seconds=12)


@pytest.mark.nomad(clients=2)
def test_a_system_group_returns_to_the_only_node_that_suits_it(cluster):
    """It asks for each evaluation itself, so that it does not depend on Nomad making them."""
    special, other = cluster.nodes
    job = cluster.run("system-groups", special_on=special.name)
    with premise("one node runs both groups, and the other only one"):
        job.wait_healthy(count=3)
        eventually(lambda: job.deployment_status in (None, "successful"))
        assert [allocation.group for allocation in job.running(on=other)] == ["common"]
    for node in special, other:
        node.drain().wait_complete()
    job.wait_ended()

    other.set_eligible(True)
    cluster.cli("job", "eval", "-detach", job.id).check()
    with promise("common-group-returns"):
        job.wait_running(on=other)

    special.set_eligible(True)
    cluster.cli("job", "eval", "-detach", job.id).check()
    with promise("special-group-returns"):
        job.wait_running(on=special, count=2, timeout=6)


@pytest.mark.nomad(clients=1, needs=["faults"], since="2.0.3")
def test_a_node_that_joins_ineligible_takes_drained_work_only_once_it_is_opened(cluster):
    (source,) = cluster.nodes
    job = cluster.run("service", on=source)
    job.wait_healthy()
    newcomer = cluster.add_node({"client": {"default_ineligible": True}})

    source.drain().wait_complete()

    with promise("joins-ineligible"):
        eventually(job.blocked)
        assert not newcomer.eligible
    newcomer.set_eligible(True)
    job.wait_healthy(on=newcomer)
    newcomer.agent.restart()
    newcomer.agent.wait_ready()
    with promise("stays-open-after-a-restart"):
        consistently(lambda: newcomer.eligible, duration=2)
