"""CSI does not stay stuck on a plugin that is renamed or silent, a missing volume, or a purged node."""

import re

import pytest

from drainproof import consistently, csi, eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=1, profile="csi", needs=["csi", "own-cluster"], exercises="no-panic", seconds=20
)

# The servers miss a client after about 5 s.
WATCHFUL = {"server": {"min_heartbeat_ttl": "1s", "heartbeat_grace": "3s"}}
DENIED = "failed to process evaluation: Permission denied"


def test_a_renamed_plugin_is_collected(cluster):
    old, new = csi.Plugin(cluster), csi.Plugin(cluster)
    job = old.run("node")
    old.wait_healthy(nodes=1, controllers=0)

    job.update(plugin_id=new.id)

    with promise("renamed-plugin-takes-over"):
        new.wait_healthy(nodes=1, controllers=0)
        old.wait_healthy(nodes=0, controllers=0)
    cluster.collect_garbage()
    with promise("plugin-in-use-is-not-collected"):
        consistently(new.counts, duration=1)

    def collected():
        cluster.collect_garbage()
        assert (counts := old.counts()) is None, counts
        return True

    with promise("old-plugin-name-is-collected"):
        eventually(collected, timeout=5)


@pytest.mark.nomad(seconds=35)
def test_a_plugin_that_does_not_answer_in_time_is_restarted(cluster):
    """Nothing else brings a system job back. The time is `health_timeout`, which is 30 s."""
    plugin = csi.Plugin(cluster)
    plugin.fail("Probe", times=1000)
    job = plugin.run("node")
    with premise("the plugin runs, and fails its probes"):
        job.wait_running()
        eventually(lambda: any(note.error for note in plugin.notes("Probe")))

    with promise("silent-plugin-is-stopped"):
        eventually(lambda: job.allocations()[0].tasks["plugin"].exited_at, timeout=45)
    with promise("silent-plugin-is-restarted"):
        eventually(lambda: job.allocations()[0].tasks["plugin"].restarts, timeout=3)


@pytest.mark.nomad(clients=2, needs=["csi", "faults"], exercises="lost-means-down")
def test_a_claim_is_released_if_its_node_is_purged_without_a_drain(cluster):
    """No replacement is placed: Nomad gives up the detach, so the storage would refuse it the volume."""
    source, spare = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job = plugin.run_writer(volume, on=source)
    (old,) = job.wait_healthy(on=source)
    spare.set_eligible(False)
    source.agent.kill()
    with premise("the dead node's allocation holds the volume"):
        assert volume.claims() == {old.id}

    source.purge()

    with promise("purged-nodes-work-is-lost"):
        job.wait_ended(on=source)
    cluster.collect_garbage()
    log = cluster.wait_leader().log
    with promise("collection-takes-up-the-claim"):
        eventually(lambda: old.id not in volume.claims() or re.search(f"{DENIED}|error releasing", log()))
    with promise("collection-may-release-claims"):
        assert not re.search(DENIED, log())
    with promise("purged-nodes-claim-is-released"):
        eventually(lambda: old.id not in volume.claims(), timeout=3)


def test_work_that_waits_for_a_volume_starts_once_it_is_registered(cluster):
    plugin = csi.run_plugin(cluster, "monolith")
    volume = plugin.create_volume()
    cluster.cli("volume", "deregister", volume.id).check()
    job = plugin.run_writer(volume)
    with premise("the job waits for its volume"):
        eventually(job.blocked)

    volume.register()

    def placed():
        assert job.allocations(), job.blocked()
        return True

    with promise("new-volume-unblocks-work"):
        eventually(placed, timeout=4)
    job.wait_healthy()


@pytest.mark.nomad(
    clients=2, profile="csi-acl", needs=["csi", "faults"], server_config=WATCHFUL, exercises="lost-means-down"
)
def test_a_collection_releases_the_claim_of_a_node_that_died_in_its_drain(cluster):
    source, _ = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job = plugin.run_writer(volume, on=source, stop_seconds=60)
    (old,) = job.wait_healthy(on=source)
    source.drain()
    job.wait_stopping()
    source.agent.kill()
    with premise("the servers give the node up"):
        source.wait_status("down")
        eventually(lambda: job.allocations(on=source)[0].ended)

    cluster.collect_garbage()

    with promise("dead-nodes-claim-is-released"):
        eventually(lambda: old.id not in volume.claims(), timeout=10)
