"""A drain lets batch work finish. At the deadline it stops it, and nothing replaces it."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="deadline-honoured", seconds=11)


def check_drain_waits_for(cluster, job, node):
    (work,) = job.wait_healthy(on=node)

    drain = node.drain()

    with premise("the work was still going on when the drain began"):
        assert job.running(on=node)
    job.wait_ended()
    drain.wait_complete()
    with promise("work-finishes"):
        assert cluster.life_of(work).task.signalled_at is None
        assert [(a.id, a.status) for a in job.allocations()] == [(work.id, "complete")]


@pytest.mark.parametrize("kind", ["batch", "sysbatch"])
def test_a_drain_completes_when_the_work_has_finished(cluster, kind):
    source = cluster.nodes[0]
    check_drain_waits_for(cluster, cluster.run("batch", on=source, type=kind, seconds=4), source)


@pytest.mark.parametrize("kind", ["periodic", "parameterized"])
def test_a_drain_waits_for_a_child_job_too(cluster, kind):
    source = cluster.nodes[0]
    check_drain_waits_for(cluster, cluster.run("parent", kind=kind, seconds=4).launch(on=source), source)


@pytest.mark.parametrize("kind", ["batch", "sysbatch"])
def test_work_that_the_deadline_stops_is_not_replaced(cluster, kind):
    source = cluster.nodes[0]
    job = cluster.run("batch", on=source, type=kind)
    (work,) = job.wait_healthy(on=source)

    drain = source.drain(deadline=2).wait_complete()

    job.wait_ended(on=source)
    with promise("runs-until-the-deadline"):
        assert drain.deadline_at
        assert cluster.life_of(work).task.ran_until(drain.deadline_at)
    with promise("batch-is-not-replaced"):
        consistently(lambda: len(job.allocations()) == 1, duration=2)


@pytest.mark.nomad(exercises="stops-for-a-reason")
def test_work_that_is_moved_by_hand_just_ahead_of_force_goes_on(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, type="batch")
    (work,) = job.wait_running(on=source)
    spare.set_eligible(False)
    drain = source.drain(force=True)

    job.stop_allocation(work)
    eventually(lambda: cluster.life_of(work).stopped)
    spare.set_eligible(True)

    with premise("the stop by hand came before the forced drain had acted"):
        assert cluster.life_of(work).by_hand
    drain.wait_complete()
    with promise("replacement-is-left-alone"):
        (new,) = eventually(lambda: job.allocations(on=spare), timeout=8)
        consistently(lambda: cluster.life_of(new).last.live, duration=1.5)


@pytest.mark.nomad(clients=1, seconds=14)
def test_reopening_the_node_starts_no_second_copy_of_dying_work(cluster):
    (node,) = cluster.nodes
    job = cluster.run("stubborn", on=node, type="batch", kill_timeout="6s")
    job.wait_healthy()
    node.drain(deadline=1).wait_complete()
    job.wait_stopping()

    node.set_eligible(True)

    with premise("the work was still dying when the node reopened"):
        assert not job.allocations()[0].ended
    eventually(lambda: job.allocations()[0].ended)
    with promise("no-second-copy"):
        assert len(job.allocations()) == 1
