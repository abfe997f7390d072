"""An agent's restart changes nothing that a drain promises."""

import pytest

from drainproof import consistently, csi, eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=1, needs=["faults", "loopback"], exercises="survives-restart", seconds=12
)


def restart(node):
    node.agent.restart()
    node.agent.wait_ready()


def test_a_task_keeps_its_signal_its_delay_and_its_services(cluster):
    (node,) = cluster.nodes
    settings = {"kill_signal": "SIGUSR1", "shutdown_delay": "1s", "stop_seconds": 1, "services": 1}
    job = cluster.run(
        "custom", groups={"app": {"shutdown_delay": "1s", "services": 1}}, tasks={"app": settings}
    )
    (allocation,) = job.wait_healthy()
    eventually(lambda: len(job.services()) == 2)
    restart(node)

    node.drain().wait_complete()

    job.wait_ended()
    life = cluster.life_of(allocation)
    with promise("stopped-as-before"):
        assert [note.detail for note in life.notes if note.what == "signal"] == ["SIGUSR1"]
        assert life.stopped
        assert life.task.signalled_at - life.stopped.modified_at >= 2
        assert life.task.noted("exit")
        eventually(lambda: not job.services(), timeout=10)


@pytest.mark.nomad(exercises="delay-comes-first")
def test_a_groups_shutdown_delay_outlasts_a_restart(cluster):
    (node,) = cluster.nodes
    job = cluster.run("custom", groups={"app": {"shutdown_delay": "15s", "services": 1}})
    job.wait_healthy()
    eventually(job.services)
    drain = node.drain()
    with premise("the delay has begun"):
        eventually(lambda: not job.services())

    node.agent.kill()
    node.agent.start()

    drain.wait_complete()
    job.wait_ended()


def test_a_drained_node_stays_closed_and_keeps_its_record(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service")
    job.wait_healthy()
    node.drain(meta={"message": "new kernel"}).wait_complete()
    job.wait_ended()
    record = node.last_drain

    restart(node)

    with promise("stays-drained"):
        consistently(
            lambda: not node.eligible and node.last_drain == record and not node.allocations(), duration=3
        )


@pytest.mark.nomad(seconds=16)
def test_a_task_that_was_stopping_is_not_started_again(cluster):
    (node,) = cluster.nodes
    job = cluster.run("stubborn", kill_timeout="4s")
    (allocation,) = job.wait_healthy()
    drain = node.drain()
    eventually(lambda: cluster.life_of(allocation).task.signalled_at)

    node.agent.kill()
    node.agent.start()

    with promise("stop-goes-on"):
        job.wait_ended(timeout=30)
        assert [note.what for note in cluster.life_of(allocation).notes].count("start") == 1
    drain.wait_complete()


@pytest.mark.nomad(exercises="system-last", seconds=18)
def test_a_drain_keeps_its_terms_and_its_record_through_a_restart_of_the_server(cluster):
    (node,), (server,) = cluster.nodes, cluster.servers
    system, work = cluster.run("system"), cluster.run("batch")
    system.wait_healthy()
    work.wait_healthy()
    drain = node.drain(deadline=6, ignore_system=True, meta={"ticket": "OPS-7"})

    server.restart()

    with promise("terms-survive"):
        assert drain.wait_complete().deadline_reached
        assert system.running()
        assert node.last_drain
        assert node.last_drain.meta == {"ticket": "OPS-7"}


@pytest.mark.nomad(clients=2, profile="csi", needs=["csi", "faults"], seconds=26)
def test_a_task_keeps_its_volume_and_then_releases_it(cluster):
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job = plugin.run_writer(volume, on=source)
    job.wait_healthy(on=source)

    restart(source)

    with promise("volume-user-is-restored"):
        consistently(lambda: job.running(on=source), duration=4)
    source.drain(ignore_system=True).wait_complete()
    with promise("restored-volume-moves"):
        job.wait_healthy(on=spare)
        assert "NodeUnstageVolume" in volume.steps(on=source)


@pytest.mark.nomad(clients=1, profile="csi", needs=["csi", "faults"], exercises="kill-timeout", seconds=20)
def test_a_task_stops_beside_its_plugin_once_their_client_is_back(cluster):
    (node,) = cluster.nodes
    plugin = csi.run_plugin(cluster, layout="monolith")
    job = plugin.run_writer(plugin.create_volume(), on=node)
    (old,) = job.wait_healthy(on=node)
    node.agent.stop()
    node.agent.wait_exit()
    node.drain(force=True)
    with premise("the task and its plugin were both told to stop"):
        eventually(lambda: not any(allocation.live for allocation in node.allocations()))

    node.agent.start()
    node.agent.wait_ready()

    with promise("restored-volume-user-stops"):
        eventually(lambda: cluster.life_of(old).task.signalled_at, timeout=8)


@pytest.mark.nomad(clients=2, exercises="stays-closed", seconds=14)
def test_a_waiting_replacement_does_not_keep_its_client_from_stopping(cluster):
    source, spare = cluster.nodes
    job = cluster.run("stubborn", on=source, kill_timeout="30s")
    job.wait_healthy(on=source)
    source.drain()
    with premise("the replacement has reached its client"):
        (new,) = eventually(lambda: job.allocations(on=spare))
        eventually(lambda: new.id in spare.agent.log())

    spare.agent.stop()

    with promise("stops-while-a-replacement-waits"):
        spare.agent.wait_exit(timeout=8)
