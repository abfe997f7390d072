"""An allocation that a drain has stopped is over: it holds nothing up, and leaves nothing wrong behind."""

import pytest

from drainproof import NomadError, consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, needs=["own-cluster"], exercises="kill-timeout", seconds=10)


def listed(cluster, service):
    """The ids of the allocations behind a service, straight from the servers."""
    return [registration["AllocID"] for registration in cluster.read(f"service/{service}")]


@pytest.mark.nomad(needs=[], seconds=13)
def test_a_groups_shutdown_delay_is_served_once(cluster):
    (node,) = cluster.nodes
    job = cluster.run("paired", on=node, service_of="group", shutdown_delay="6s")
    (old,) = job.wait_healthy()

    node.drain().wait_complete()

    job.wait_ended()
    life = cluster.life_of(old)
    with promise("group-delay-is-served"):
        assert life.stopped
        assert all(task.exited_at for task in life.tasks.values())
        assert life.tasks["main"].ran_until(life.stopped.at + 5)
        assert life.tasks["main"].exited_at < life.tasks["helper"].exited_at
    with promise("group-delay-is-not-repeated"):
        assert life.tasks["helper"].ran_after(life.ended.at - 3.5)


def test_restarting_a_drained_allocation_does_not_bring_its_service_back(cluster):
    (node,) = cluster.nodes
    job = cluster.run("discoverable", on=node)
    (old,) = job.wait_healthy()
    with premise("the service is registered"):
        eventually(job.services)
    node.drain().wait_complete()
    job.wait_ended()
    with promise("drained-service-is-deregistered"):
        eventually(lambda: not job.services())

    cluster.cli("alloc", "restart", old.id).wait()

    with promise("drained-task-is-not-restarted"):
        consistently(lambda: not node.allocations(), duration=1)
    with promise("restart-revives-no-service"):
        assert listed(cluster, "discoverable") == []


def test_collecting_a_drained_allocation_keeps_the_record_of_its_poststop_task(cluster):
    (node,) = cluster.nodes
    job = cluster.run("lifecycle", on=node)
    (old,) = job.wait_healthy()
    node.drain().wait_complete()
    with premise("the poststop task is on record as finished"):
        (before,) = job.wait_ended()
        assert before.tasks["poststop"].state == "dead"

    cluster.cli("operator", "api", "-X", "PUT", f"/v1/client/allocation/{old.id}/gc").check()

    with premise("the client has collected the allocation"), pytest.raises(NomadError):
        cluster.read_files(old, "alloc")
    with promise("collection-keeps-the-outcome"):
        consistently(lambda: job.allocations()[0].tasks["main"] == before.tasks["main"], duration=2)
        (after,) = job.allocations()
        assert after.status == "complete"
    with promise("collection-keeps-poststop-state"):
        assert after.tasks["poststop"] == before.tasks["poststop"]


@pytest.mark.nomad(needs=["faults", "loopback"], exercises="no-stale-service", seconds=25)
def test_a_service_goes_with_its_allocation_even_if_its_deregistration_was_lost(cluster):
    (node,), (server,) = cluster.nodes, cluster.servers
    job = cluster.run("paired", on=node, service_of="helper", stop_seconds=3)
    (old,) = job.wait_healthy()
    node.drain()
    eventually(lambda: cluster.life_of(old).tasks["main"].signalled_at)

    server.kill()

    with premise("the helper stopped while there was no server to tell"):
        assert job.services()
        eventually(lambda: cluster.life_of(old).tasks["helper"].exited_at)
    server.start()
    with promise("end-is-reported-late"):
        job.wait_ended()
    with promise("ended-allocation-has-no-service"):
        eventually(lambda: listed(cluster, "paired") == [], timeout=3)
