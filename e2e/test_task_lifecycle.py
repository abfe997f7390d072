"""A drain keeps the order of a group's tasks, and waits for the last of them."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="complete-means-stopped", seconds=11)


def poststop_exit(cluster, allocation):
    return eventually(
        lambda: cluster.life_of(allocation).tasks["poststop"].noted("exit"),
        what="the poststop task to finish",
    )


@pytest.mark.nomad(exercises="stop-order")
def test_tasks_stop_and_start_in_their_order(cluster):
    source, spare = cluster.nodes
    job = cluster.run("lifecycle", on=source)
    (old,) = job.wait_healthy(on=source)

    drain = source.drain().wait_complete()

    (new,) = job.wait_healthy(on=spare)
    with promise("poststop-runs"):
        poststop_exit(cluster, old)
    stopped, started = cluster.life_of(old).tasks, cluster.life_of(new).tasks
    with promise("sidecar-outlives-main"):
        assert stopped["main"].exited_at
        assert stopped["sidecar"].signalled_at
        assert stopped["main"].exited_at < stopped["sidecar"].signalled_at
    with promise("poststop-follows-main"):
        assert stopped["poststop"].started_at
        assert stopped["main"].exited_at < stopped["poststop"].started_at
    with promise("prestart-precedes-main"):
        assert started["prestart"].exited_at
        assert started["main"].started_at
        assert started["prestart"].exited_at < started["main"].started_at
    with promise("drain-waits-for-tasks"):
        assert not stopped["poststop"].ran_after(drain.completed_at)


@pytest.mark.nomad(clients=1, seconds=13)
def test_a_drain_waits_for_the_poststop_task_of_a_failed_allocation(cluster):
    (node,) = cluster.nodes
    job = cluster.run("lifecycle", on=node, fails_after=1, poststop_seconds=4)
    (allocation,) = job.allocations()
    with premise("the main task has failed"):
        eventually(lambda: (main := job.allocations()[0].tasks.get("main")) and main.state == "dead")

    drain = node.drain()

    drain.wait_complete()
    finished_at = poststop_exit(cluster, allocation)
    with premise("the poststop task had not finished when the drain began"):
        assert drain.started_at < finished_at
    with promise("complete-means-stopped"):
        assert not cluster.life_of(allocation).tasks["poststop"].ran_after(drain.completed_at)
