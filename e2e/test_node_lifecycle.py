"""Machines are replaced: `managed_nodes` waits for the new ones, and empties the old ones."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from drainproof import Acl, WaitTimeout, consistently, managed_nodes, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="stays-closed", seconds=6)

DRAINER = 'node { policy = "write" }\nnamespace "*" { capabilities = ["read-job"] }'

# By default it would wait for over an hour before it gave up on a Nomad that leaves work running.
drained_on_exit = partial(managed_nodes, drain_on_exit=True, deadline=60, timeout=20)


@pytest.mark.nomad(needs=["own-cluster"], exercises="no-panic")
def test_a_node_that_joins_late_is_waited_for(cluster):
    node_id = str(uuid.uuid4())
    filters = f"id={node_id}", ["meta.instance=i-0abc", "class=green"]

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        entering = pool.submit(stack.enter_context, managed_nodes(*filters, cluster=cluster, timeout=90))
        with promise("waits-for-the-node"):
            consistently(lambda: not entering.done(), duration=1)

        cluster.add_node({"client": {"node_class": "green", "meta": {"instance": "i-0abc"}}}, node_id=node_id)

        with promise("node-joins"):
            (node,) = entering.result()
            assert (node.id, node.registered, node.eligible) == (node_id, True, True)


@pytest.mark.nomad(exercises="no-panic", seconds=4)
def test_a_node_that_never_joins_is_named_and_nothing_is_drained(cluster):
    (node,) = cluster.nodes
    before = node.last_drain
    filters = f"id={node.id}", "meta.instance=i-never"

    with (
        pytest.raises(WaitTimeout, match=r"last saw none with meta\.instance=i-never$"),
        drained_on_exit(*filters, cluster=cluster, timeout=1),
    ):
        pass

    assert (node.eligible, node.last_drain) == (True, before)


@pytest.mark.nomad(seconds=8)
def test_exit_records_its_meta_and_outlasts_the_drain(cluster):
    (node,) = cluster.nodes
    (slow,) = cluster.run("system", on=node, stop_seconds=3).wait_healthy()
    meta = {"message": "scale in", "instance": "i-0abc"}

    with drained_on_exit(f"id={node.id}", cluster=cluster, meta=meta) as (managed,):
        for eligible in False, True:
            managed.set_eligible(eligible)
            assert managed.eligible == node.eligible == eligible

    with promise("exit-waits-for-the-tasks"):
        assert node.allocations() == []
        assert cluster.life_of(slow).task.noted("exit")
    with promise("drain-is-recorded"):
        assert node.last_drain
        assert (node.last_drain.status, node.last_drain.meta) == ("complete", meta)


@pytest.mark.nomad(profile="secure")
def test_exit_uses_a_token_that_was_rotated_in_between(cluster):
    (node,), acl = cluster.nodes, Acl(cluster)
    system = cluster.run("system", on=node)
    kept = system.wait_healthy()
    cluster.run("service", on=node).wait_healthy()
    token = acl.token(DRAINER)

    with drained_on_exit(f"id={node.id}", cluster=cluster, token=lambda: token.secret, ignore_system=True):
        old, token = token, acl.token(DRAINER)
        acl.revoke(old)
        with premise("the first token no longer works"):
            assert not acl.accepts(old)

    with promise("drain-names-its-token"):
        assert node.last_drain
        assert node.last_drain.accessor_id.removeprefix("token:") == token.accessor
    with promise("only-the-system-job-stays"):
        assert [a.id for a in node.allocations()] == [a.id for a in kept]


@pytest.mark.nomad(clients=2, needs=["faults"])
def test_a_node_that_is_gone_at_exit_does_not_stop_the_others_drain(cluster):
    gone, other = cluster.nodes
    cluster.run("service", on=other).wait_healthy()

    with drained_on_exit(f"id={gone.id}", f"id={other.id}", cluster=cluster) as managed:
        gone.agent.kill()
        gone.purge()
        with promise("purge-deregisters"):
            assert [node.registered for node in managed] == [False, True]

    with promise("exit-waits-for-the-tasks"):
        assert other.last_drain
        assert (other.allocations(), other.last_drain.status) == ([], "complete")


@pytest.mark.nomad(clients=2, needs=["faults"], exercises="max-parallel", seconds=20)
def test_a_blue_green_swap_keeps_the_service_up(cluster):
    blue = cluster.nodes
    count, max_parallel = 3, 1
    job = cluster.run("service", count=count, max_parallel=max_parallel, min_healthy_time="1s")
    job.wait_healthy()

    old = f"name={blue[0].name},{blue[1].name}"
    with drained_on_exit(old, cluster=cluster):
        green = [cluster.add_node({"client": {"node_class": "green"}}) for _ in blue]
        with managed_nodes("class=green", cluster=cluster) as joined:
            assert {node.id for node in joined} == {node.id for node in green}

    with promise("exit-waits-for-the-tasks"):
        assert [node.allocations() for node in blue] == [[], []]
    for node in blue:
        node.agent.stop()
        node.agent.wait_exit()
        node.purge()

    job.wait_healthy(on=green)
    with promise("purge-deregisters"):
        assert [node.registered for node in blue] == [False, False]
    with promise("service-stays-up"):
        tasks = [life.task for life in cluster.lives_of(job.allocations())]
        assert len(tasks) == 2 * count  # each moved once
        assert fewest_serving(tasks) >= count - max_parallel


def fewest_serving(tasks):
    """By the tasks' own notes, just after each was told to stop."""
    spans = [(task.started_at, task.signalled_at) for task in tasks]
    moments = [end for _, end in spans if end]
    return min(sum(start <= now and not (end and end <= now) for start, end in spans) for now in moments)
