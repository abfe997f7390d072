"""With `drain_on_shutdown`, a client that is told to stop drains itself first."""

import signal
import time

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=1, needs=["faults"], since="1.5.4", exercises="stays-closed", seconds=11
)

PACED = {"count": 3, "max_parallel": 1, "min_healthy_time": "2m"}


def self_draining_node(cluster, **settings):
    return cluster.add_node({"leave_on_terminate": True, "client": {"drain_on_shutdown": settings}})


def shut_down(node):
    drain = node.next_drain()
    node.agent.stop()
    return drain.wait_started()


@pytest.mark.parametrize("ignore_system", [False, True], ids=["stopping-system-jobs", "ignoring-system-jobs"])
def test_a_client_drains_itself_before_it_exits(cluster, ignore_system):
    (spare,) = cluster.nodes
    leaving = self_draining_node(cluster, deadline="1h", ignore_system_jobs=ignore_system)
    system, service = cluster.run("system", on=leaving), cluster.run("service", on=leaving)
    system.wait_healthy(on=leaving)
    service.wait_healthy(on=leaving)

    drain = shut_down(leaving)

    with promise("drains-then-exits"):
        assert leaving.agent.wait_exit() == 0
        drain.wait_complete()
        service.wait_healthy(on=spare)
    with promise("self-drain-is-recorded"):
        assert (leaving.last_drain.meta, leaving.eligible) == ({"message": "shutting down"}, False)
    with promise("ignore-system-jobs-counts"):
        assert [allocation.marked for allocation in system.allocations()] == [not ignore_system]


def test_the_deadline_ends_a_self_drain(cluster):
    leaving = self_draining_node(cluster, deadline="3s")
    job = cluster.run("service", on=leaving, **PACED)
    old = job.wait_healthy(on=leaving)

    drain = shut_down(leaving)

    with promise("self-drain-keeps-its-deadline"):
        assert drain.deadline_at
        assert drain.deadline_at - drain.started_at == pytest.approx(3, abs=1)
        assert drain.wait_complete(timeout=20).deadline_reached
        assert all(life.marked for life in cluster.lives_of(old))
        _first, *held = sorted(life.marked.at for life in cluster.lives_of(old))
        assert min(held) >= drain.deadline_at
        leaving.agent.wait_exit()


@pytest.mark.nomad(since="1.10.3")
def test_a_client_is_still_there_to_stop_what_its_deadline_ends(cluster):
    leaving = self_draining_node(cluster, deadline="6s")
    (work,) = cluster.run("batch", on=leaving).wait_healthy(on=leaving)

    drain = shut_down(leaving)

    with promise("stays-until-its-deadline"):
        leaving.agent.wait_exit()
        assert drain.deadline_at
        assert time.time() >= drain.deadline_at
        assert cluster.life_of(work).task.ran_until(drain.deadline_at)


def test_force_stops_everything_at_once(cluster):
    leaving = self_draining_node(cluster, deadline="1h", force=True)
    job = cluster.run("service", on=leaving, **PACED)
    job.wait_healthy(on=leaving)

    drain = shut_down(leaving)

    with promise("self-drain-is-forced"):
        drain.wait_complete(timeout=6)
        assert job.running(on=leaving) == []


def test_a_sigpipe_does_not_cut_the_self_drain_short(cluster):
    """systemd's journal sends one when it restarts, as it may while the host shuts down."""
    leaving = self_draining_node(cluster, deadline="1h")
    job = cluster.run("service", on=leaving, stop_seconds=3)
    job.wait_healthy(on=leaving)
    drain = shut_down(leaving)

    leaving.agent.send_signal(signal.SIGPIPE)

    with premise("the signal came during the drain"):
        assert drain.running
    with promise("self-drain-survives-sigpipe"):
        assert leaving.agent.wait_exit() == 0
        drain.wait_complete()


@pytest.mark.nomad(needs=["faults", "loopback"], seconds=16)
def test_a_client_stays_for_as_long_as_its_drain_needs(cluster):
    leaving = self_draining_node(cluster, deadline="1h")
    (work,) = cluster.run("batch", on=leaving, seconds=9).wait_healthy(on=leaving)

    shut_down(leaving)

    leaving.agent.wait_exit()
    with promise("self-drain-gets-its-time"):
        task = cluster.life_of(work).task
        assert task.noted("exit")
        assert task.signalled_at is None


@pytest.mark.nomad(profile="secure")
def test_a_client_drains_itself_under_acls(cluster):
    leaving = self_draining_node(cluster, deadline="1h")
    job = cluster.run("service", on=leaving, stop_seconds=1)
    (allocation,) = job.wait_healthy(on=leaving)

    drain = shut_down(leaving)

    with promise("drains-then-exits"):
        assert leaving.agent.wait_exit() == 0
        assert cluster.life_of(allocation).task.noted("exit")
        drain.wait_complete()


@pytest.mark.nomad(exercises="stays-closed")
def test_a_client_drains_itself_only_for_a_signal_that_it_leaves_on(cluster):
    node = cluster.add_node({"leave_on_interrupt": True, "client": {"drain_on_shutdown": {"deadline": "1h"}}})

    node.agent.restart()

    node.agent.wait_ready()
    with promise("no-drain-on-terminate"):
        assert (node.last_drain, node.eligible) == (None, True)
    drain = node.next_drain()

    node.agent.send_signal(signal.SIGINT)

    with promise("drains-on-interrupt"):
        drain.wait_complete()


@pytest.mark.nomad(needs=["faults", "loopback"], since="1.10.1", exercises="no-panic", seconds=27)
def test_a_client_that_loses_the_servers_still_waits_for_its_tasks_and_no_others(cluster):
    leaving = self_draining_node(cluster, deadline="1h", ignore_system_jobs=True)
    cluster.run("system", on=leaving).wait_healthy(on=leaving)
    (work,) = cluster.run("batch", on=leaving, seconds=11).wait_healthy(on=leaving)
    shut_down(leaving)
    with premise("the client has heard that its drain began"):  # if not, it gives up at once
        eventually(lambda: "monitoring self-drain" in leaving.agent.log())

    cluster.servers[0].kill()

    try:
        with promise("self-drain-goes-by-its-own-tasks"):
            assert leaving.agent.wait_exit(timeout=20) == 0
    finally:
        cluster.servers[0].start()
        cluster.servers[0].wait_ready()
    assert cluster.life_of(work).task.noted("exit")
