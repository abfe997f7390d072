"""`why`, when Nomad has deleted the records of what is still on a node."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from drainproof import Acl, cli, csi, eventually
from drainproof.live.holders import POLICY

FORGETFUL = {"server": {"event_buffer_size": 10}}
WITHOUT_LISTS = POLICY.read_text().replace(', "csi-list-volume"', "")


def lingering(cluster, tmp_path, on=None):
    """A job whose task hears of its stop only after 90 s, and then leaves the file `told`."""
    task = {"shutdown_delay": "90s", "last_words": f"touch {tmp_path}/told"}
    job = cluster.run("custom", on=on, tasks={"app": task})
    return job, *job.wait_healthy()


def collect(cluster, allocation):
    def gone():
        cluster.collect_garbage()
        return allocation.id not in {a["ID"] for a in cluster.read("allocations", namespace="*")}

    eventually(gone)


def collect_evaluations(cluster, job):
    def gone():
        cluster.collect_garbage()
        return not cluster.read(f"job/{job.id}/evaluations")

    eventually(gone)


def roll_the_buffer(node):
    for turn in range(14):
        node.set_eligible(turn % 2 == 0)


def said(answer):
    status, holders = answer
    return status, " ".join(holder["message"] for holder in holders)


@pytest.mark.parametrize("version", ["1.5.0", "1.11.3"])
def test_a_purged_task_is_known_after_a_collection(start, ask, tmp_path, version):
    cluster = start(version, clients=2)
    source, empty = cluster.nodes
    job, allocation = lingering(cluster, tmp_path, on=source)
    job.stop(purge=True)
    collect_evaluations(cluster, job)
    for node in cluster.nodes:
        node.drain()
    eventually(lambda: not (source.draining or empty.draining))

    status, (holder,) = ask(source, "--longest-stop", "1s")

    assert (status, holder["allocation"]) == (1, allocation.id)
    assert ask(empty) == (0, [])
    assert cli.main(["why", "--all"]) == 1
    assert not (tmp_path / "told").exists()


@pytest.mark.parametrize("config", [{}, FORGETFUL], ids=["quiet", "busy"])
def test_collections_that_supersede_each_other_hide_nothing(start, ask, tmp_path, config):
    cluster = start(clients=2, server_config=config)
    source, other = cluster.nodes
    job, _ = lingering(cluster, tmp_path, on=source)
    job.stop(purge=True)
    source.drain().wait_complete()

    def superseded():
        return [e for e in cluster.read("evaluations", namespace="*") if e["Type"] == "_core"]

    def collect_at_once():
        if superseded():
            return True
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: cluster.collect_garbage(), range(8)))
        return roll_the_buffer(other)

    eventually(collect_at_once)

    assert ask(source)[0] == (3 if config else 1)


def test_on_a_busy_cluster_a_purge_is_a_doubt_before_and_after_a_collection(start, ask, tmp_path):
    cluster = start(clients=2, server_config=FORGETFUL)
    source, other = cluster.nodes
    job, _ = lingering(cluster, tmp_path, on=source)
    roll_the_buffer(other)
    assert ask(other) == (0, [])
    source.set_eligible(False)

    job.stop(purge=True)
    assert "Its tasks end within" in said(ask(source))[1]
    roll_the_buffer(other)
    status, words = said(ask(source))
    assert (status, "was purged" in words, "ends within 60 min" in words) == (3, True, True)

    collect_evaluations(cluster, job)
    source.drain().wait_complete()
    status, words = said(ask(source))
    assert (status, "a forced collection" in words, "--longest-stop" in words) == (3, True, True)
    assert not (tmp_path / "told").exists()
    assert ask(source, "--longest-stop", "0s", "--wait", "30s") == (0, [])


def test_a_collection_in_mid_drain_that_the_buffer_has_lost(start, ask, tmp_path):
    cluster = start(clients=3, server_config=FORGETFUL)
    source, spare, other = cluster.nodes
    other.set_eligible(False)
    _, old = lingering(cluster, tmp_path, on=source)
    source.drain()
    eventually(lambda: spare.allocations())
    collect(cluster, old)
    cluster.run("batch", on=spare).wait_running()  # so that no list ends with a deletion
    cluster.run("service", on=spare).wait_healthy()
    roll_the_buffer(other)

    status, words = said(ask(source))

    assert (status, "a forced collection" in words) == (3, True)
    assert not (tmp_path / "told").exists()


def test_without_events(start, ask, drainproof, tmp_path):
    cluster = start(clients=2)
    source, spare = cluster.nodes
    moved = cluster.run("service", on=source)
    moved.wait_healthy()
    job, _ = lingering(cluster, tmp_path, on=spare)
    source.drain().wait_complete()
    moved.stop()
    moved.wait_ended()
    # A scenario lives on events, so from here on the test asks the API.
    (server,), backend = cluster.servers, cluster._context.backend
    backend.agents[server.name].config = {"server": {"enable_event_broker": False}}
    server.restart()
    eventually(lambda: backend.api.leader())

    assert ask(source) == (0, [])
    watched = drainproof("watch", "--artifacts", tmp_path / "out")
    assert (watched.returncode, "enable_event_broker" in watched.stderr) == (3, True)

    backend.api.set_eligible(spare.id, False)
    backend.api.deregister(job.id, "default", purge=True)
    eventually(lambda: backend.api.collect_garbage() or not cluster.read(f"job/{job.id}/evaluations"))
    status, words = said(ask(spare))
    assert (status, "a forced collection" in words, (tmp_path / "told").exists()) == (3, True, False)


def test_the_work_of_a_deleted_namespace(start, ask, tmp_path, monkeypatch):
    cluster = start(clients=1, profile="secure")
    (node,) = cluster.nodes
    first = cluster.run("service")
    job = first.copy_to("preview", shutdown_delay="90s")
    job.wait_healthy()
    job.stop(purge=True)
    cluster.cli("namespace", "delete", "preview").check()
    node.drain().wait_complete()
    monkeypatch.setenv("NOMAD_TOKEN", Acl(cluster).token(POLICY.read_text()).secret)

    status, words = said(ask(node))

    assert (status, "a namespace was deleted" in words) == (3, True)


def test_a_claim_that_no_allocation_leads_to(start, ask, monkeypatch):
    cluster = start(clients=2, profile="csi-acl", server_config=FORGETFUL)
    source, other = cluster.nodes
    plugin = csi.run_plugin(cluster)
    volume = plugin.create_volume()
    job = plugin.run_writer(volume, on=source)
    (old,) = job.wait_healthy()
    tokens = [Acl(cluster).token(rules).secret for rules in (POLICY.read_text(), WITHOUT_LISTS)]
    plugin.slow_down("NodeUnpublishVolume", 60)
    source.drain(ignore_system=True)
    job.stop(purge=True)
    collect(cluster, old)
    roll_the_buffer(other)
    other.drain(ignore_system=True).wait_complete()

    monkeypatch.setenv("NOMAD_TOKEN", tokens[0])
    status, words = said(ask(source))
    assert (status, f"{old.id[:8]} in default still claims the CSI volume {volume.id}" in words) == (1, True)
    assert "still claims" not in said(ask(other))[1]
    monkeypatch.setenv("NOMAD_TOKEN", tokens[1])
    status, words = said(ask(source))
    assert (status, "lacks csi-list-volume" in words) == (3, True)
    assert "NodeUnpublishVolume" not in [note.call for note in plugin.notes(on=source) if note.phase == "end"]


def test_a_node_that_is_down_is_safe_only_if_it_was_drained_first(start, ask):
    quick = {"heartbeat_grace": "1s", "min_heartbeat_ttl": "1s", **FORGETFUL["server"]}
    cluster = start(clients=3, server_config={"server": quick})
    lost, drained, other = cluster.nodes
    drained.drain().wait_complete()
    job = cluster.run("service", on=lost)
    job.wait_healthy()
    lost.set_eligible(False)
    for node in lost, drained:
        node.agent.freeze()
    for node in lost, drained:
        node.wait_status("down")
    assert (ask(lost)[0], ask(drained)) == (3, (0, []))

    job.stop(purge=True)
    roll_the_buffer(other)

    status, holders = ask(lost, "--longest-stop", "0s")
    assert (status, "client-unreachable" in [holder["reason"] for holder in holders]) == (3, True)
