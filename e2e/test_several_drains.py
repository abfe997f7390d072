"""Drains of different nodes do not get in each other's way."""

import pytest

from drainproof import premise, promise


@pytest.mark.nomad(clients=4, exercises="drain-finishes", seconds=10)
def test_three_nodes_drain_at_once(cluster):
    *sources, spare = cluster.nodes
    job = cluster.run("service", on=sources, count=3, max_parallel=3)
    job.wait_healthy(on=sources)
    for node in sources:
        node.set_eligible(False)

    drains = [node.drain() for node in sources]

    with premise("all three drains run at once"):
        assert all(drain.running for drain in drains)
    for drain in drains:
        drain.wait_complete()
    job.wait_healthy(on=spare)


@pytest.mark.nomad(
    clients=2, since=["1.3.14", "1.4.9", "1.5.4"], exercises="complete-means-stopped", seconds=14
)
def test_a_drain_that_starts_as_another_finishes_does_not_strand_it(cluster):
    """The first node's task ends while the drainer is busy with the second node. That is a race."""
    first, second = cluster.nodes
    overlaps = 0
    for _ in range(3):
        jobs = [cluster.run("service", on=node, stop_seconds=0.4) for node in (first, second)]
        for job in jobs:
            job.wait_healthy()
        second.set_eligible(False)

        drains = [first.drain()]
        jobs[0].wait_stopping()
        drains.append(second.drain())
        overlaps += drains[0].running

        for drain, job in zip(drains, jobs, strict=True):
            drain.wait_complete()
            job.stop()
        for node in first, second:
            node.set_eligible(True)
    with premise("the second drain began while the first still ran"):
        assert overlaps


@pytest.mark.nomad(clients=2, exercises="deadline-honoured", seconds=20)
def test_force_does_not_wait_for_another_nodes_deadline(cluster):
    """Nomad picks the next deadline in the order of a hash map, so this tries often.

    That order keeps its bias until the map is emptied, so each try has a long drain of its own.
    """
    patient, forced = cluster.nodes
    cluster.run("batch", on=patient).wait_healthy()

    for _ in range(12):
        long_drain = patient.drain(deadline="1h")
        job = cluster.run("batch", on=forced)
        job.wait_healthy()

        forced.drain(force=True).wait_complete()

        with premise("the long drain ran throughout"):
            assert long_drain.running
        long_drain.cancel(keep_ineligible=True)  # or some releases would run the drained work again there
        job.wait_ended()
        job.stop()
        forced.set_eligible(True)


@pytest.mark.nomad(clients=3, exercises="deadline-honoured", seconds=16)
def test_each_node_keeps_its_own_deadline(cluster):
    """Deadlines within 5 s of each other fire together, at the later one. Others have nothing in common."""
    jobs = [cluster.run("batch", on=node) for node in cluster.nodes]
    for job in jobs:
        job.wait_healthy()

    early, *late = [node.drain(deadline=d) for node, d in zip(cluster.nodes, (1, 8, 8.5), strict=True)]

    with promise("own-deadline"):
        assert all(drain.deadline_at for drain in late)
        assert early.wait_complete().completed_at < late[0].deadline_at
        for drain, job in zip(late, jobs[1:], strict=True):
            assert drain.wait_complete().completed_at >= drain.deadline_at
            job.wait_ended(timeout=10)
