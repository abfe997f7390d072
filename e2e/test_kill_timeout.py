"""A drain waits for a task's `shutdown_delay` and `kill_timeout`, but only if the task needs them."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="kill-timeout", seconds=10)


def drain_and_replace(cluster, job, via):
    """Returns the completed drain, and the life of the allocation that it evicted."""
    source, spare = cluster.nodes
    (old,) = job.wait_healthy(on=source)
    drain = source.drain(via=via).wait_complete()
    job.wait_ended(on=source)
    job.wait_healthy(on=spare)
    life = cluster.life_of(old)
    with premise("the task noted its stop signal"):
        assert life.task.signalled_at
    return drain, life


@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_a_task_that_ignores_its_signal_holds_the_drain(cluster, via):
    job = cluster.run("stubborn", on=cluster.nodes[0], kill_timeout="2s")

    drain, old = drain_and_replace(cluster, job, via)

    with promise("killed-at-kill-timeout"):
        assert old.task.killed
        assert old.task.exited_at
        assert old.task.stopping_at
        assert old.task.exited_at - old.task.stopping_at >= 2
    with promise("drain-waits-for-tasks"):
        assert drain.completed_at - drain.started_at >= 2
        assert not old.task.ran_after(drain.completed_at)


@pytest.mark.parametrize("via", ["cli", "api"])
def test_a_shutdown_delay_holds_the_drain(cluster, via):
    job = cluster.run("service", on=cluster.nodes[0], shutdown_delay="3s")

    drain, old = drain_and_replace(cluster, job, via)

    with promise("signalled-after-shutdown-delay"):
        assert old.task.signalled_at
        assert old.task.stopping_at
        assert old.task.signalled_at - old.task.stopping_at >= 3
    with promise("drain-waits-for-tasks"):
        assert drain.completed_at - drain.started_at >= 3
        assert not old.task.ran_after(drain.completed_at)


@pytest.mark.parametrize("via", ["cli", "api"])
def test_a_task_that_exits_promptly_does_not_hold_the_drain(cluster, via):
    job = cluster.run("service", on=cluster.nodes[0], kill_timeout="30s")

    drain, old = drain_and_replace(cluster, job, via)

    with promise("no-needless-wait"):
        assert old.task.noted("exit")
        assert not old.task.killed
        assert drain.completed_at - drain.started_at < 15


def test_a_task_that_ends_during_its_delay_does_not_hold_the_drain(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, tasks={"app": {"shutdown_delay": "2m"}})
    (old,) = job.wait_healthy(on=source)
    drain = source.drain()
    job.wait_stopping()
    with premise("the task is waiting out its delay"):
        eventually(lambda: cluster.life_of(old).task.stopping_at)

    job.signal_allocation(old, "SIGUSR1")

    with promise("no-needless-wait"):
        drain.wait_complete(timeout=20)
    job.wait_healthy(on=spare)
