"""Consul's checks pace a drain, and its catalogue keeps nothing of drained work, whatever restarts."""

import sys

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=2, profile="consul", needs=["faults"], exercises="no-stale-service", seconds=14
)


def listed_service(cluster, node, **variables):
    job = cluster.run("discoverable", on=node, provider="consul", **variables)
    job.wait_healthy(on=node)
    with premise("Consul lists the service"):
        eventually(job.services)
    return job


def check_only_the_replacement_is_listed(job, spare):
    (new,) = job.wait_healthy(on=spare)
    with promise("drained-service-leaves-consul"):
        eventually(lambda: [service.allocation_id for service in job.services()] == [new.id])


@pytest.mark.nomad(needs=["loopback"], exercises="max-parallel", seconds=20)
@pytest.mark.parametrize("level", ["group", "task"])
def test_a_failing_check_in_consul_holds_the_drain_until_it_passes(cluster, tmp_path, level):
    source, spare = cluster.nodes
    sick = tmp_path / "sick"
    settings = {"checked": True, "sick_while": sick, "shutdown_delay": 0, "python": sys.executable}
    job = cluster.run("web", on=source, count=2, provider="consul", level=level, **settings)
    job.wait_healthy(on=source)
    sick.touch()

    drain = source.drain()

    job.wait_running(on=spare)
    with promise("consul-checks-pace-the-drain"):
        consistently(lambda: len(job.running(on=source)) == 1, duration=5)
    sick.unlink()
    with promise("passing-checks-let-it-go-on"):
        drain.wait_complete()
        job.wait_healthy(on=spare)


@pytest.mark.parametrize("level", ["group", "task"])
def test_a_client_that_was_down_when_its_drain_began_deregisters_its_services(cluster, level):
    source, spare = cluster.nodes
    job = listed_service(cluster, source, level=level)
    source.agent.kill()

    drain = source.drain()
    job.wait_stopping(on=source)
    source.agent.start()

    drain.wait_complete()
    check_only_the_replacement_is_listed(job, spare)


@pytest.mark.parametrize("fault", ["kill", "stop"])
def test_a_consul_agent_that_missed_the_drain_is_told_of_it(cluster, fault):
    """It comes back with its old services, and may list them again until Nomad's next attempt."""
    source, spare = cluster.nodes
    job = listed_service(cluster, source)
    (old,) = job.allocations()
    getattr(source.consul, fault)()

    source.drain().wait_complete()
    source.consul.start()

    with promise("deregistration-is-tried-again"):
        eventually(lambda: not source.consul.holds(old), timeout=20)
    check_only_the_replacement_is_listed(job, spare)


@pytest.mark.parametrize("level", ["group", pytest.param("task", marks=pytest.mark.nomad(seconds=40))])
def test_a_reboot_that_takes_consul_down_first_leaves_no_service(cluster, level):
    """The order in which a machine shuts down and starts, in Nomad's 16616 and 17079."""
    source, spare = cluster.nodes
    job = listed_service(cluster, source, level=level)
    source.consul.kill()
    source.drain().wait_complete()
    job.wait_ended(on=source)
    source.agent.stop()
    source.agent.wait_exit()

    source.consul.start()
    with premise("Consul still has the old service"):
        assert job.allocations(on=source)[0].id in [service.allocation_id for service in job.services()]
    source.agent.start()

    source.agent.wait_ready()
    check_only_the_replacement_is_listed(job, spare)


@pytest.mark.nomad(clients=1, since="1.5.4")
def test_a_client_that_drains_itself_at_shutdown_deregisters_before_it_exits(cluster):
    (spare,) = cluster.nodes
    leaving = cluster.add_node(
        {"leave_on_terminate": True, "client": {"drain_on_shutdown": {"deadline": "1h"}}}
    )
    job = listed_service(cluster, leaving)
    drain = leaving.next_drain()

    leaving.agent.stop()

    leaving.agent.wait_exit()
    drain.wait_complete()
    check_only_the_replacement_is_listed(job, spare)
