"""What a service's callers see while it is drained."""

import sys

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, needs=["loopback"], exercises="spares-callers")
providers = pytest.mark.parametrize(
    "provider", ["nomad", pytest.param("consul", marks=pytest.mark.nomad(profile="consul"))]
)


def drain_under_traffic(cluster, discovery_lag=0, **variables):
    source, spare = cluster.nodes
    job = cluster.run("web", on=source, python=sys.executable, **variables)
    old = job.wait_healthy(on=source)
    with job.traffic(discovery_lag=discovery_lag, warm_up=20) as traffic:
        with premise("every old allocation takes requests"):
            eventually(lambda: traffic.served_by == {allocation.id for allocation in old})
        source.drain().wait_complete()
        new = job.wait_healthy(on=spare)
        with promise("replacements-take-requests"):
            eventually(lambda: traffic.served_by == {allocation.id for allocation in old + new})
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

    with promise("stops-before-it-starts"):
        assert set(traffic.failures) == {"no instance was in service"}


@providers
@pytest.mark.nomad(seconds=22)
def test_a_shutdown_delay_spares_callers_that_cache_addresses(cluster, provider):
    traffic = drain_under_traffic(cluster, discovery_lag=2, count=2, provider=provider, shutdown_delay="4s")

    with promise("no-request-fails"):
        assert traffic.failures == []


@providers
@pytest.mark.nomad(seconds=14)
def test_without_a_shutdown_delay_callers_that_cache_addresses_fail(cluster, provider):
    """Intended but surprising: by default, Nomad stops a task as soon as it has asked to deregister it."""
    traffic = drain_under_traffic(cluster, discovery_lag=2, count=2, provider=provider, shutdown_delay="0s")

    with promise("no-delay-by-default"):
        assert [failure for failure in traffic.failures if "connection refused" in failure]
