"""A paced drain ends, and the service survives, whatever becomes of the clients."""

from itertools import pairwise

import pytest

from drainproof import consistently, eventually, premise, promise

# The servers miss a client after about 5 s. Any quicker, and a busy machine loses nodes by itself.
WATCHFUL = {"server": {"min_heartbeat_ttl": "1s", "heartbeat_grace": "3s"}}
CAME_BACK = "Node reregistered by heartbeat"

pytestmark = pytest.mark.nomad(
    clients=2, needs=["faults"], server_config=WATCHFUL, exercises="max-parallel", seconds=18
)


def drain_under_way(cluster, name="service", min_healthy_time="2m"):
    """A drain of the first node that has moved one of three allocations to the second."""
    source, spare, *_ = cluster.nodes
    job = cluster.run(name, on=source, count=3, min_healthy_time=min_healthy_time)
    job.wait_healthy(on=source)
    drain = source.drain()
    with premise("the drain is part of the way through"):
        job.wait_running(on=spare)
        assert job.running(on=source)
    return job, drain


def check_lost_work_is_replaced(job, drain, source, spare):
    with premise("the servers notice that the client is gone"):
        source.wait_status("down")
    with promise("lost-work-is-replaced"):
        drain.wait_complete()
        job.wait_running(on=spare, count=3)
        assert sorted(a.status for a in job.allocations(on=source)) == ["complete", "lost", "lost"]


def check_lost_tasks_are_stopped(cluster, job, source):
    source.wait_status("ready")
    with promise("lost-tasks-are-stopped"):
        eventually(
            lambda: all(life.task.exited_at for life in cluster.lives_of(job.allocations(on=source))),
            timeout=60,
        )
        assert not source.eligible


def test_the_draining_client_freezes_until_it_is_lost(cluster):
    """Intended but surprising: the drain completes, unpaced, while the frozen client's tasks still run."""
    source, spare = cluster.nodes
    job, drain = drain_under_way(cluster)

    source.agent.freeze()

    check_lost_work_is_replaced(job, drain, source, spare)
    source.agent.thaw()
    check_lost_tasks_are_stopped(cluster, job, source)


def test_the_draining_client_dies(cluster):
    source, spare = cluster.nodes
    job, drain = drain_under_way(cluster)

    source.agent.kill()

    check_lost_work_is_replaced(job, drain, source, spare)


@pytest.mark.nomad(clients=3, seconds=25)
def test_the_destination_dies(cluster):
    _source, doomed, refuge = cluster.nodes
    refuge.set_eligible(False)
    job, drain = drain_under_way(cluster, min_healthy_time="2s")

    doomed.agent.kill()
    refuge.set_eligible(True)

    with promise("finds-another-destination"):
        drain.wait_complete()
        job.wait_healthy(on=refuge)


def miss_heartbeats(nodes):
    """Returns once the clients are back for good: Nomad may mark one down again for an instant."""

    def ready_for_a_whole_heartbeat():
        consistently(lambda: all(node.status == "ready" for node in nodes), duration=1)
        return True

    for node in nodes:
        node.agent.freeze()
    for node in nodes:
        node.wait_status("down")
    for node in nodes:
        node.agent.thaw()
    eventually(ready_for_a_whole_heartbeat)


@pytest.mark.opt_in
@pytest.mark.nomad(clients=8, exercises="no-panic")
def test_a_client_that_comes_back_stays_up(cluster):
    """A young client has a registration pending, which races with its heartbeat. Many make that likely.

    No drain is needed, so this runs only on request.
    """
    for _ in range(3):
        miss_heartbeats(cluster.nodes)

    for node in cluster.nodes:
        heartbeats = [event for event in node.events() if "heartbeat" in event]
        with premise("Nomad notes a client's return"):
            assert CAME_BACK in heartbeats
        with promise("returns-once-per-absence"):
            assert (CAME_BACK, CAME_BACK) not in list(pairwise(heartbeats))


@pytest.mark.nomad(since="1.3.2")
def test_a_client_that_misses_heartbeats_and_comes_back_keeps_its_drain_and_its_services(cluster):
    """The scheduler is paused, so that the client is back before its work is declared lost."""
    source, spare = cluster.nodes
    bystander = cluster.run("discoverable", on=spare)
    bystander.wait_healthy(on=spare)
    (service,) = eventually(bystander.services)
    job, drain = drain_under_way(cluster)

    with cluster.scheduler_paused():
        miss_heartbeats([source, spare])

    with promise("drain-survives-missed-heartbeats"):
        consistently(lambda: drain.running and len(job.running(on=source)) == 2, duration=2)
    with promise("services-survive-missed-heartbeats"):
        assert [allocation.id for allocation in bystander.running()] == [service.allocation_id]
        assert [listed.id for listed in bystander.services()] == [service.id]


@pytest.mark.nomad(needs=["partition"], seconds=40)
def test_the_draining_client_is_cut_off(cluster):
    source, spare = cluster.nodes
    job, drain = drain_under_way(cluster)

    source.agent.cut_off()

    check_lost_work_is_replaced(job, drain, source, spare)
    source.agent.reconnect()
    check_lost_tasks_are_stopped(cluster, job, source)


@pytest.mark.nomad(needs=["partition"], since="1.8.0", seconds=40)
def test_the_draining_client_is_cut_off_from_a_job_with_a_disconnect_block(cluster):
    source, spare = cluster.nodes
    job, drain = drain_under_way(cluster, "tethered", min_healthy_time="8s")

    source.agent.cut_off()

    with promise("disconnected-work-is-not-lost"):
        source.wait_status("disconnected")
        job.wait_running(on=spare, count=3)
        assert "lost" not in [allocation.status for allocation in job.allocations()]
    source.agent.reconnect()
    source.wait_status("ready")
    with promise("drain-survives-partition"):
        drain.wait_complete()
        job.wait_ended(on=source)
        job.wait_running(on=spare, count=3)
