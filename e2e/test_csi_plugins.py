"""The servers' account of a CSI plugin follows its job and its nodes, through drains, changes and removal."""

import pytest

from drainproof import csi, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, profile="csi", needs=["csi"], exercises="kill-timeout", seconds=20)

# The servers miss a client after about 5 s.
WATCHFUL = {"server": {"min_heartbeat_ttl": "1s", "heartbeat_grace": "3s"}}
# A client tells the servers of a change to its plugins within 10 s.
REPORTED = 15


def wait_counts(plugin, *, nodes, controllers, timeout=REPORTED):
    def as_many_expected_as_healthy():
        counts = plugin.counts()
        assert counts == (nodes, nodes, controllers, controllers), counts
        return True

    eventually(as_many_expected_as_healthy, timeout=timeout)


def state_store_errors(cluster):
    lines = (line for server in cluster.servers for line in server.log().splitlines())
    return [line for line in lines if "[ERROR]" in line and ("nomad.fsm" in line or "state_store" in line)]


@pytest.mark.nomad(needs=["csi", "faults"], server_config=WATCHFUL, seconds=22)
@pytest.mark.parametrize("removal", ["purge", "collect"])
def test_nodes_that_list_a_purged_plugin_can_be_removed(cluster, removal):
    drained, dead = nodes = cluster.nodes
    plugin = csi.Plugin(cluster)
    job = plugin.run("node")
    plugin.wait_healthy(nodes=2, controllers=0)
    drained.drain().wait_complete()
    drained.wait_empty()
    for node in nodes:
        node.agent.kill()
    for node in nodes:
        node.wait_status("down")
    # Waited for, or the purge could delete an allocation just as a plan declares it lost.
    with promise("system-job-is-lost-with-its-node"):
        job.wait_ended(timeout=10)

    job.stop(purge=True)

    with premise("both nodes still list the plugin"):
        assert plugin.is_listed_by(drained) and plugin.is_listed_by(dead)
    with promise("nodes-can-be-removed"):
        if removal == "purge":
            for node in nodes:
                node.purge()
        else:
            cluster.collect_garbage()
        eventually(lambda: not any(node.registered for node in nodes), timeout=10)
    with promise("plugin-is-forgotten"):
        cluster.collect_garbage()
        eventually(lambda: plugin.counts() is None, timeout=10)
    with promise("no-state-store-error"):
        assert state_store_errors(cluster) == []


@pytest.mark.nomad(clients=1, exercises="no-panic", seconds=5)
def test_a_plugin_job_that_never_registered_can_be_deregistered(cluster):
    plugin = csi.Plugin(cluster)
    plugin.fail("Probe", times=1000)
    job = plugin.run("node")
    with premise("the plugin runs, but has not registered"):
        job.wait_running()
        eventually(lambda: any(note.error for note in plugin.notes("Probe")))
        assert not plugin.is_listed_by(cluster.nodes[0])

    with promise("plugin-job-can-be-deregistered"):
        job.stop(purge=True)
        job.wait_ended()
    with promise("no-state-store-error"):
        assert state_store_errors(cluster) == []


def change_role(job, role):
    """Returns the allocations from before and after."""
    before = job.wait_healthy()
    job.update(role=role)
    with promise("type-change-replaces"):
        eventually(lambda: not any(a.live for a in job.allocations() if a.id in {b.id for b in before}))
        return before, job.wait_healthy()


@pytest.mark.nomad(seconds=8)
def test_a_change_of_plugin_type_replaces_the_allocations(cluster):
    plugin = csi.Plugin(cluster)
    plugin.require("controller")
    job = plugin.run("node")

    for role, first_call in ("controller", "ControllerGetCapabilities"), ("node", "NodeGetInfo"):
        before, after = change_role(job, role)

        with promise("type-change-replaces"):
            assert {a.id for a in before} <= {note.plugin_allocation_id for note in plugin.notes("Stop")}
            eventually(
                lambda: {a.id for a in after} <= {n.plugin_allocation_id for n in plugin.notes(first_call)}  # noqa: B023
            )


@pytest.mark.nomad(clients=3, seconds=45)
def test_the_expected_counts_return_after_a_change_of_type_is_undone(cluster):
    plugin = csi.run_plugin(cluster)
    plugin.require("controller")
    with premise("the counts start out true"):
        wait_counts(plugin, nodes=3, controllers=1)

    change_role(plugin.node_job, "controller")
    plugin.wait_healthy(nodes=0, controllers=3)  # one to a node, so the real one's node counts once
    change_role(plugin.node_job, "node")

    plugin.wait_healthy(nodes=3, controllers=1)
    with promise("expected-counts-return"):
        wait_counts(plugin, nodes=3, controllers=1, timeout=3)


@pytest.mark.nomad(seconds=25)
def test_the_counts_follow_a_drain(cluster):
    source, _ = cluster.nodes
    plugin = csi.run_plugin(cluster)
    controllers = int(plugin.offers("controller"))

    source.drain().wait_complete()

    with promise("counts-follow-a-drain"):
        wait_counts(plugin, nodes=1, controllers=controllers)

    source.set_eligible(True)

    with promise("system-job-returns"):
        plugin.node_job.wait_running(on=source, timeout=10)
    with promise("counts-follow-a-drain"):
        wait_counts(plugin, nodes=2, controllers=controllers)
