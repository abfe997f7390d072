"""A running drain can be given other terms, or be cancelled and started again."""

import time

import pytest

from drainproof import NomadError, consistently, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="deadline-honoured")


@pytest.fixture
def node(cluster):
    return cluster.nodes[0]


@pytest.fixture
def work(cluster, node):
    """Batch work that keeps any drain of the node running until its deadline."""
    job = cluster.run("batch", on=node)
    job.wait_healthy()
    return job


def test_a_new_deadline_replaces_the_old_one(cluster, node, work):
    drain = node.drain(deadline="1h")

    node.drain(deadline=2)

    with promise("new-deadline-counts"):
        drain.wait_complete(timeout=15)
        (stopped,) = work.wait_ended()
        assert drain.deadline_reached
        assert drain.deadline_at
        assert cluster.life_of(stopped).task.ran_until(drain.deadline_at)


@pytest.mark.nomad(seconds=11)
@pytest.mark.parametrize("later", ["1h", None], ids=["a-later-one", "none"])
def test_a_deadline_that_was_lifted_does_not_fire(node, work, later):
    drain = node.drain(deadline=4)
    first_deadline = drain.deadline_at

    node.drain(deadline=later)

    with premise("the first deadline had not passed"):
        assert first_deadline
        assert time.time() < first_deadline
    with promise("lifted-deadline-is-gone"):
        consistently(lambda: drain.running and work.running(), duration=6)


@pytest.mark.nomad(seconds=13)
def test_a_cancelled_drain_leaves_no_deadline_behind_and_can_start_again(node, work):
    first = node.drain(deadline=4)
    first.cancel()
    with premise("the drain was cancelled before its deadline"):
        assert first.deadline_at
        assert time.time() < first.deadline_at

    second = node.drain(deadline="1h")

    with promise("lifted-deadline-is-gone"):
        consistently(lambda: second.running and work.running(), duration=6)
    node.drain(force=True)
    second.wait_complete()
    work.wait_ended()


def test_a_cancelled_forced_drain_does_not_end_the_next_drain(cluster, node, work):
    (allocation,) = work.running()
    forced = node.drain(force=True)
    time.sleep(0.2)  # for the drainer to take it up; it then waits 1 s before it acts
    forced.cancel()

    patient = node.drain(deadline="1h")

    with premise("the forced drain had not yet acted"):
        mark = cluster.life_of(allocation).marked
        assert mark is None or mark.at > patient.started_at
    with promise("deadline-honoured"):
        consistently(lambda: patient.running, duration=3)


@pytest.mark.nomad(exercises="stays-closed", seconds=13)
def test_a_cancelled_forced_drain_leaves_the_node_its_system_job(cluster, node, work):
    system = cluster.run("system")
    (allocation,) = system.wait_healthy()
    forced = node.drain(force=True)
    time.sleep(0.2)  # as above

    forced.cancel()

    with premise("the forced drain had not yet acted"):
        assert not cluster.life_of(allocation).marked
    time.sleep(2)  # by now it has, if it is going to
    with promise("system-job-stays-or-returns"):
        system.wait_running(timeout=7)


@pytest.mark.parametrize("via", ["cli", "api"])
def test_a_draining_node_cannot_be_made_eligible(node, work, via):
    drain = node.drain()

    with promise("eligibility-is-refused"):
        with pytest.raises(NomadError, match="while it is draining"):
            node.set_eligible(True, via=via)
        assert drain.running
        assert not node.eligible


@pytest.mark.nomad(exercises="stays-closed", seconds=4)
def test_an_empty_node_completes_at_once_and_stays_ineligible(node):
    drain = node.drain().wait_complete()

    with promise("empty-node-completes"):
        assert not drain.deadline_reached
        assert not node.eligible


@pytest.mark.nomad(exercises="deadline-honoured")
def test_a_cancelled_drains_deadline_stops_nothing(node, work):
    drain = node.drain(deadline=2)

    drain.cancel()

    with premise("the drain was cancelled before its deadline"):
        assert drain.deadline_at
        assert time.time() < drain.deadline_at
    with promise("lifted-deadline-is-gone"):
        assert node.last_drain
        consistently(lambda: work.running() and node.last_drain.status == "canceled", duration=4)
        assert "Node drain complete" not in node.events()


def test_a_new_deadline_counts_from_now_and_the_drain_keeps_its_start(cluster, node, work):
    drain = node.drain(deadline=None, meta={"ticket": "OPS-7"})
    before = cluster.read(f"node/{node.id}")
    consistently(lambda: drain.running, duration=2)

    node.drain(deadline="1h")

    after = cluster.read(f"node/{node.id}")
    with promise("update-changes-only-the-terms"):
        assert drain.deadline_at
        assert node.last_drain
        assert drain.deadline_at - drain.started_at > 3601
        assert after["DrainStrategy"]["StartedAt"] == before["DrainStrategy"]["StartedAt"]
        assert after["LastDrain"]["StartedAt"] == before["LastDrain"]["StartedAt"]
        assert after["LastDrain"]["UpdatedAt"] > before["LastDrain"]["UpdatedAt"]
        assert node.last_drain.meta == {"ticket": "OPS-7"}
