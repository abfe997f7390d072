"""Upgrades, as operators do them: servers first, then drain, swap and re-enable each client."""

import sys

import pytest

from drainproof import eventually, premise, promise


def data_of(cluster, allocation):
    eventually(lambda: cluster.life_of(allocation).task.noted("written"), what="the task to write its data")
    data = cluster.read_files(allocation, "alloc/data")
    with premise("the task has written data"):
        assert any(data.values())
    return data


def swap(cluster, agent):
    agent.restart(cluster.build)
    agent.wait_ready()
    with premise(f"{agent.name} runs the new build"):
        assert agent.version == cluster.version


@pytest.mark.nomad(
    clients=3, profile="ha", upgrade=True, needs=["faults", "loopback"], exercises="disk-follows", seconds=90
)
def test_a_rolling_upgrade_loses_no_request_and_no_data(cluster):
    first, second, third = cluster.nodes
    web = cluster.run("web", on=first, count=3, shutdown_delay="3s", python=sys.executable)
    stateful = cluster.run("stateful", on=first)
    web.wait_healthy(on=first)
    data = data_of(cluster, *stateful.wait_healthy(on=first))

    def check_moved(drain, target):
        nonlocal data
        drain.wait_complete(timeout=180)
        web.wait_healthy()
        inherited, data = data, data_of(cluster, *stateful.wait_healthy(on=target))
        with promise("data-follows"):
            assert [path for path, content in inherited.items() if data.get(path) != content] == []

    def move(source, target):
        target.set_eligible(True)
        check_moved(source.drain(), target)

    with web.traffic(warm_up=20) as traffic:
        third.set_eligible(False)
        drain = first.drain()
        with premise("the servers are swapped during a drain"):
            web.wait_stopping()
            eventually(lambda: len(web.services()) == 2)  # without a leader, it could not leave discovery
            assert drain.running
        for server in cluster.servers:
            swap(cluster, server)
        check_moved(drain, second)

        swap(cluster, first.agent)
        move(second, first)  # from an old client to a new one
        swap(cluster, second.agent)
        move(first, third)  # from a new client to an old one
        move(third, second)
        swap(cluster, third.agent)
        for node in cluster.nodes:
            node.set_eligible(True)

    with premise("requests were sent throughout"):
        assert len(traffic.served_by) > 3
    with promise("no-request-fails"):
        assert traffic.failures == []


@pytest.mark.nomad(clients=2, upgrade=True, needs=["faults"], exercises="max-parallel", seconds=15)
def test_a_job_that_was_scaled_before_the_upgrade_is_drained_at_that_count(cluster):
    source, target = cluster.nodes
    target.set_eligible(False)
    job = cluster.run("service", count=1)
    job.wait_healthy()
    job.scale(2)
    job.wait_healthy(on=source)

    swap(cluster, cluster.servers[0])
    target.set_eligible(True)
    source.drain().wait_complete()

    with promise("count-survives-the-upgrade"):
        eventually(lambda: len(job.running(on=target)) == 2, timeout=10)
