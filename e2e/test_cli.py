"""`nomad node drain`, as an operator types it."""

import signal
import time

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="stays-closed", seconds=7)


@pytest.fixture
def node(cluster):
    return cluster.nodes[0]


def held(cluster, node):
    """A job that keeps a drain of the node running until the job is stopped."""
    job = cluster.run("batch", on=node)
    job.wait_healthy()
    return job


def test_the_command_blocks_until_the_allocations_have_stopped(cluster, node):
    job = cluster.run("service", on=node, stop_seconds=2)
    (allocation,) = job.wait_healthy()
    drain = node.next_drain()

    result = cluster.cli("node", "drain", "-enable", "-yes", node.id).wait()
    returned_at = time.time()

    drain.wait_complete()
    job.wait_ended()
    with promise("command-blocks"):
        assert result.exit_code == 0
        assert "All allocations on node" in result.output
        assert cluster.life_of(allocation).task.noted("exit") < returned_at


def test_detach_returns_while_the_drain_runs_and_monitor_follows_it(cluster, node):
    job = held(cluster, node)
    drain = node.next_drain()

    with promise("detach-returns"):
        cluster.cli("node", "drain", "-enable", "-yes", "-detach", node.id).check(timeout=20)
        assert drain.wait_started().running

    monitor = cluster.cli("node", "drain", "-monitor", node.id)
    with promise("monitor-follows"):
        consistently(lambda: monitor.running and drain.running, duration=2)
        job.stop()
        assert "Drain complete" in monitor.check()


def test_the_command_succeeds_even_if_the_deadline_cut_work_short(cluster, node):
    """Intended but surprising: the exit status does not tell a script that work was lost."""
    held(cluster, node)
    drain = node.next_drain()

    result = cluster.cli("node", "drain", "-enable", "-yes", "-deadline=1s", node.id).wait()

    with premise("the deadline ended the drain"):
        assert drain.wait_complete().deadline_reached
    with promise("exit-status-is-zero"):
        assert result.exit_code == 0


def test_ctrl_c_leaves_the_drain_running(cluster, node):
    held(cluster, node)
    drain = node.next_drain()
    command = cluster.cli("node", "drain", "-enable", "-yes", node.id)
    with premise("the command is monitoring the drain"):
        drain.wait_started()
        assert command.running

    command.signal(signal.SIGINT)

    with promise("drain-outlives-the-command"):
        eventually(lambda: not command.running)
        consistently(lambda: drain.running, duration=1.5)


@pytest.mark.nomad(clients=2, needs=["own-cluster"], seconds=5)
@pytest.mark.parametrize("naming", ["self", "prefix"])
def test_a_node_can_be_named_without_its_whole_id(cluster, naming):
    bystander, chosen = cluster.nodes
    drain = chosen.next_drain()

    if naming == "self":
        cluster.cli("node", "drain", "-enable", "-yes", "-self", on=chosen).check()
    else:
        cluster.cli("node", "drain", "-enable", "-yes", chosen.id[:8]).check()

    with promise("drains-the-named-node"):
        drain.wait_complete()
        assert (bystander.eligible, bystander.last_drain) == (True, None)
