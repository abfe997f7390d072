"""A new leader takes a drain over where it stands. Twists add an election to any other scenario."""

import pytest

from drainproof import consistently, premise, promise

pytestmark = pytest.mark.nomad(clients=1, needs=["faults"])


@pytest.mark.nomad(exercises="drain-finishes", seconds=40)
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


@pytest.mark.nomad(exercises="deadline-honoured", seconds=24)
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
        assert drain.deadline_at
        assert drain.wait_complete().completed_at < drain.deadline_at + 7
