"""Cancelling a drain makes the node eligible again, unless `-keep-ineligible` is given."""

import pytest

from drainproof import consistently, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="no-placement-on-ineligible")


def running_drain(cluster, node, via):
    """A drain that a batch job keeps from completing."""
    holder = cluster.run("batch", on=node)
    holder.wait_healthy(on=node)
    drain = node.drain(via=via)
    with premise("there is a drain to cancel"):
        assert drain.running
        assert not node.eligible
    return drain


@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_keep_ineligible_keeps_new_work_away(cluster, via):
    source, spare = cluster.nodes
    drain = running_drain(cluster, source, via)

    drain.cancel(keep_ineligible=True, via=via)

    with promise("stays-ineligible"):
        assert source.last_drain
        assert (source.draining, source.last_drain.status) == (False, "canceled")
        assert not source.eligible
        # A system job goes to every node that will have it.
        everywhere = cluster.run("system")
        everywhere.wait_healthy(on=spare)
        consistently(lambda: not source.eligible and not everywhere.allocations(on=source), duration=1.5)


@pytest.mark.parametrize("via", ["cli", "api"])
def test_a_plain_cancel_lets_new_work_in(cluster, via):
    source, spare = cluster.nodes
    drain = running_drain(cluster, source, via)

    drain.cancel(via=via)

    with promise("eligible-again"):
        assert source.last_drain
        assert (source.draining, source.last_drain.status) == (False, "canceled")
        assert source.eligible
        cluster.run("system").wait_healthy(on=[source, spare], timeout=20)
