"""What a service's callers see while it is drained."""

import sys

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, needs=["loopback"], exercises="no-stale-service")


def drain_under_traffic(cluster, count):
    source, spare = cluster.nodes
    job = cluster.run("web", on=source, count=count, python=sys.executable)
    old = job.wait_healthy(on=source)
    with job.traffic() as traffic:
        with premise("every old allocation takes requests"):
            eventually(lambda: traffic.served_by == {allocation.id for allocation in old})
        source.drain().wait_complete()
        new = job.wait_healthy(on=spare)
        with promise("replacements-take-requests"):
            eventually(lambda: traffic.served_by == {allocation.id for allocation in old + new})
    cluster.measure("requests", traffic.successes + len(traffic.failures), unit="")
    return traffic


@pytest.mark.nomad(seconds=18)
def test_no_request_fails_while_a_service_of_three_is_drained(cluster):
    traffic = drain_under_traffic(cluster, count=3)

    with promise("no-request-fails"):
        assert traffic.failures == []


@pytest.mark.nomad(seconds=10)
def test_a_service_of_one_has_an_outage(cluster):
    """Intended but surprising: Nomad stops the only instance before it starts the next."""
    traffic = drain_under_traffic(cluster, count=1)

    cluster.measure("outage", traffic.outage)
    with promise("stops-before-it-starts"):
        assert set(traffic.failures) == {"no instance was in service"}
