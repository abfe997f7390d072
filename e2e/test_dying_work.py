"""A drain waits for work that is ending for another reason, and completes when that has ended."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="complete-means-stopped", seconds=12)


def own_exit(cluster, allocation):
    """By the task's own word, since Nomad may have forgotten the allocation."""
    return eventually(lambda: cluster.life_of(allocation).task.noted("exit"), what="the task to exit")


def test_a_job_that_was_stopped_just_before_the_drain(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", on=node, stop_seconds=3)
    (allocation,) = job.wait_healthy()
    job.stop()
    job.wait_stopping()

    drain = node.drain()

    with premise("the task was still stopping when the drain began"):
        assert own_exit(cluster, allocation) > drain.started_at
    drain.wait_complete()


# A purge can crash the leader: see test_purging.py.
@pytest.mark.nomad(needs=["own-cluster"], exercises="drain-finishes")
def test_a_job_that_is_purged_during_the_drain(cluster):
    (node,) = cluster.nodes
    job = cluster.run("batch", on=node, stop_seconds=1)
    job.wait_healthy()
    drain = node.drain()
    with premise("the drain is waiting for the job"):
        consistently(lambda: drain.running, duration=0.5)

    job.stop(purge=True)

    drain.wait_complete()


@pytest.mark.nomad(needs=["loopback"])
def test_a_job_that_was_purged_just_before_the_drain(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", on=node, stop_seconds=3)
    (allocation,) = job.wait_healthy()
    job.stop(purge=True)
    eventually(lambda: cluster.life_of(allocation).task.signalled_at, what="the task to get its signal")

    drain = node.drain()

    with premise("the task was still stopping when the drain began"):
        assert own_exit(cluster, allocation) > drain.started_at
    drain.wait_complete()
    with promise("complete-means-stopped"):
        assert not cluster.life_of(allocation).task.ran_after(drain.completed_at)


@pytest.mark.nomad(needs=["own-cluster"], seconds=14)
def test_an_allocation_that_is_collected_during_its_shutdown_delay(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", on=node, shutdown_delay="4s")
    (allocation,) = job.wait_healthy()
    drain = node.drain()
    eventually(lambda: cluster.life_of(allocation).task.stopping_at, what="the delay to begin")

    cluster.collect_garbage()

    with premise("the collection came during the delay"):
        assert not cluster.life_of(allocation).task.signalled_at
    drain.wait_complete()


@pytest.mark.nomad(since="2.0.3")
def test_work_that_reaches_its_max_run_duration(cluster):
    (node,) = cluster.nodes
    job = cluster.run("timed", limit="3s", stop_seconds=3)
    (allocation,) = job.wait_healthy()

    drain = node.drain()

    with premise("the drain is waiting for the work"):
        assert drain.running
    drain.wait_complete()
    own_exit(cluster, allocation)


@pytest.mark.nomad(clients=2, needs=["own-cluster"], exercises="no-placement-on-ineligible", seconds=16)
def test_a_replacement_starts_although_what_it_waited_for_was_collected(cluster):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, shutdown_delay="3s")
    (old,) = job.wait_healthy(on=source)
    drain = source.drain()
    with premise("the replacement is waiting for a task that is in its delay"):
        eventually(lambda: cluster.life_of(old).task.stopping_at)
        consistently(lambda: [a.status for a in spare.allocations()] == ["pending"], duration=0.5)
    drain.cancel(keep_ineligible=True)

    cluster.collect_garbage()

    own_exit(cluster, old)
    with promise("replacement-outlives-the-collection"):
        job.wait_running(on=spare, timeout=6)
