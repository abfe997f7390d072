"""A paced drain outlives its servers: it finishes, keeps its pace, and keeps its deadline."""

import pytest

from drainproof import consistently, premise, promise

pytestmark = pytest.mark.nomad(
    clients=2, profile="ha", needs=["faults"], exercises="max-parallel", seconds=35
)


def drain_under_way(cluster, *, deadline="1h", min_healthy_time="1s"):
    """A drain that has moved one of three allocations."""
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=3, min_healthy_time=min_healthy_time)
    job.wait_healthy(on=source)
    drain = source.drain(deadline=deadline)
    with premise("the drain is part of the way through"):
        job.wait_running(on=spare)
        assert job.running(on=source)
    return job, drain


def check_finishes_in_single_steps(cluster, job, drain):
    source, spare = cluster.nodes
    drain.wait_complete(timeout=120)
    job.wait_healthy(on=spare)
    with promise("max-parallel"):
        marks = [life.marked.index for life in cluster.lives_of(job.allocations(on=source))]
        assert len(set(marks)) == 3


def test_a_new_leader_finishes_the_drain(cluster):
    job, drain = drain_under_way(cluster)
    leader = cluster.wait_leader()

    leader.kill()

    with promise("leader-elected"):
        assert cluster.wait_leader() is not leader
    check_finishes_in_single_steps(cluster, job, drain)


@pytest.mark.nomad(exercises="deadline-honoured")
def test_a_new_leader_keeps_the_deadline(cluster):
    job, drain = drain_under_way(cluster, deadline=12, min_healthy_time="2m")
    source, deadline = cluster.nodes[0], drain.deadline_at
    held = job.running(on=source)
    with premise("allocations are held until the deadline"):
        assert held

    cluster.wait_leader().kill()

    with promise("deadline-is-kept"):
        assert drain.wait_complete().deadline_reached
        job.wait_ended(on=source)
        assert all(life.task.ran_until(deadline) for life in cluster.lives_of(held))
        assert drain.deadline_at == deadline


def test_the_drain_goes_on_after_all_servers_have_restarted(cluster):
    job, drain = drain_under_way(cluster)

    for server in cluster.servers:
        server.kill()
    for server in cluster.servers:
        server.start()

    cluster.wait_leader()
    check_finishes_in_single_steps(cluster, job, drain)


@pytest.mark.nomad(clients=1, profile="default", exercises="drain-finishes", seconds=40)
def test_a_new_leader_notices_the_end_of_a_task_that_was_already_stopping(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", on=node, stop_seconds=8)
    job.wait_healthy()
    drain = node.drain()
    job.wait_stopping()

    cluster.wait_leader().restart()

    cluster.wait_leader()
    with premise("the task was still stopping when the new leader took over"):
        assert node.allocations()
    job.wait_ended()
    with promise("drain-finishes"):
        drain.wait_complete(timeout=22)


@pytest.mark.nomad(clients=1, profile="default", exercises="deadline-honoured", seconds=24)
def test_a_deadline_does_not_start_anew_with_a_new_leader(cluster):
    (node,) = cluster.nodes
    job = cluster.run("batch")
    job.wait_running()
    drain = node.drain(deadline=16)
    consistently(job.running, duration=8)

    cluster.wait_leader().restart()

    cluster.wait_leader()
    with premise("the new leader took over before the deadline"):
        assert drain.running
    with promise("deadline-is-kept"):
        assert drain.wait_complete().completed_at < drain.deadline_at + 7
