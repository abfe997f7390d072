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
        assert cluster.life_of(allocation).task.noted("exit")
        assert cluster.life_of(allocation).task.noted("exit") < returned_at


def test_detach_returns_while_the_drain_runs_and_monitor_follows_it(cluster, node):
    job = held(cluster, node)
    drain = node.next_drain()

    with promise("detach-returns"):
        cluster.cli("node", "drain", "-enable", "-yes", "-detach", node.id).check(timeout=20)
        assert drain.wait_started().running

    monitor = cluster.cli("node", "drain", "-monitor", node.id)
    with promise("monitor-follows"):
        eventually(lambda: monitor.has_printed("Monitoring node"))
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


@pytest.mark.nomad(needs=["own-cluster"], seconds=8)
def test_the_status_commands_tell_of_the_drain(cluster, node):
    job = cluster.run("batch", on=node)
    (allocation,) = job.wait_healthy()

    def status(*arguments):
        return " ".join(cluster.cli(*arguments).check().split())

    node.drain(deadline="1h", ignore_system=True)
    with promise("status-shows-the-drain"):
        assert "true ineligible ready" in status("node", "status")
        assert "deadline; ignoring system jobs" in status("node", "status", node.id)
    node.drain(deadline=None)
    with promise("status-shows-the-drain"):
        assert "Drain = true; no deadline" in status("node", "status", node.id)

    node.drain(force=True).wait_complete()
    job.wait_ended()
    with promise("status-shows-the-outcome"):
        assert "Drain = false Eligibility = ineligible" in status("node", "status", node.id)
        assert "Desired Status = stop" in status("alloc", "status", allocation.id)
        assert "stop complete" in status("job", "status", job.id)


@pytest.mark.nomad(clients=2, seconds=8)
def test_the_command_tells_of_each_allocation_that_it_moves(cluster):
    source = cluster.nodes[0]
    moved = cluster.run("service", on=source, count=2, stop_seconds=1).wait_healthy()
    (spared,) = cluster.run("system", on=source).wait_healthy()
    drain = source.next_drain()

    output = cluster.cli("node", "drain", "-enable", "-yes", "-ignore-system", source.id).check()

    drain.wait_complete()
    with promise("command-tells-of-each-move"):
        assert all(allocation.id in output for allocation in moved)
        assert spared.id not in output


@pytest.mark.nomad(needs=["own-cluster"], seconds=8)
def test_the_command_refuses_what_makes_no_sense(cluster, node):
    drain = node.next_drain()
    senseless = [
        [node.id],
        ["-enable", "-disable", node.id],
        ["-enable", "-force", "-deadline=1m", node.id],
        ["-enable", "-force", "-no-deadline", node.id],
        ["-enable", "-deadline=-1s", node.id],
        ["-disable", "-force", node.id],
        ["-monitor", "-enable", node.id],
        ["-enable", "00000000"],
    ]
    with promise("senseless-flags-are-refused"):
        for flags in senseless:
            assert cluster.cli("node", "drain", "-yes", *flags).wait().exit_code == 1, flags
        assert node.eligible and not node.last_drain

    cluster.cli("node", "drain", "-monitor", node.id).wait()
    cluster.cli("node", "drain", "-enable", "-yes", "-force", node.id).check()
    drain.wait_complete()
    with promise("eligibility-follows-the-command"):
        cluster.cli("node", "eligibility", "-enable", node.id).check()
        eventually(lambda: node.eligible)
