"""A job's `disconnect` block holds when a client loses touch with the servers."""

import json
from contextlib import contextmanager

import pytest

from drainproof import consistently, eventually, premise, promise

# The servers miss a client after about 5 s.
WATCHFUL = {"server": {"min_heartbeat_ttl": "1s", "heartbeat_grace": "3s"}}
SECOND = 10**9

pytestmark = pytest.mark.nomad(
    needs=["faults", "loopback"], since="1.8.0", server_config=WATCHFUL, exercises="no-panic"
)


def with_disconnect_block(cluster, folder, name, **block):
    """A bundled job with a count of 0 and this block, which older releases could not parse in its file."""
    job = cluster.run(name, count=0)
    spec = json.loads(cluster.cli("job", "inspect", job.id).check())
    spec["Job"]["TaskGroups"][0]["Disconnect"] = block
    (folder / "job.json").write_text(json.dumps(spec))
    cluster.cli("job", "run", "-detach", "-json", str(folder / "job.json")).check()
    return job


@contextmanager
def servers_frozen(cluster):
    for server in cluster.servers:
        server.freeze()
    try:
        yield
    finally:
        for server in cluster.servers:
            server.thaw()


@pytest.mark.nomad(clients=2, exercises="stays-closed", seconds=16)
def test_a_draining_client_that_loses_the_servers_stops_all_the_work_that_asks_for_it(cluster, tmp_path):
    crowded, quiet = cluster.nodes
    job = with_disconnect_block(cluster, tmp_path, "service", StopOnClientAfter=5 * SECOND)
    for node, count in (quiet, 1), (crowded, 5):
        for candidate in cluster.nodes:
            candidate.set_eligible(candidate is node)
        job.scale(count)
        job.wait_healthy()
    crowded.drain()
    with premise("the drain is held, with three allocations left"):
        eventually(lambda: job.blocked() and len(crowded.allocations()) == 3)
    lone, several = job.running(on=quiet), job.running(on=crowded)

    with servers_frozen(cluster):
        with promise("client-stops-its-one-allocation"):
            eventually(lambda: all(life.task.exited_at for life in cluster.lives_of(lone)), timeout=20)
        with promise("client-stops-several-allocations"):
            eventually(lambda: all(life.task.exited_at for life in cluster.lives_of(several)), timeout=7)


@pytest.mark.nomad(clients=1, exercises="lost-means-down", seconds=20)
def test_work_that_fails_after_its_client_has_reconnected_is_rescheduled(cluster, tmp_path):
    (node,) = cluster.nodes
    job = with_disconnect_block(cluster, tmp_path, "choosy", LostAfter=3600 * SECOND, Replace=False)
    job.scale(1)
    (old,) = job.wait_healthy()
    node.agent.freeze()
    with premise("the servers lose touch with the allocation"):
        eventually(lambda: job.allocations()[0].status == "unknown")
    node.agent.thaw()
    with promise("reconnected-work-is-kept"):
        eventually(lambda: consistently(job.running, duration=1) is None, what="the allocation to stay back")
        assert [allocation.id for allocation in job.running()] == [old.id]

    cluster.cli("alloc", "signal", "-s", "SIGUSR1", old.id).check()

    with premise("the allocation has failed"):
        eventually(lambda: job.allocations()[0].status == "failed")
    with promise("reconnected-work-is-rescheduled"):
        job.wait_running(timeout=10)
