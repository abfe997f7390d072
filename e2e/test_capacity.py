"""A drain does not wait for room. Its work starts again when there is some."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="replacement-waits", seconds=11)


def test_with_no_room_a_drain_takes_one_allocation_and_then_waits(cluster):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2)
    job.wait_healthy(on=source)
    spare.set_eligible(False)

    drain = source.drain()

    with premise("the replacement cannot be placed"):
        eventually(lambda: job.blocked() and len(source.allocations()) == 1)
    with promise("waits-for-room"):
        consistently(lambda: drain.running and job.running(on=source), duration=2)
    spare.set_eligible(True)
    drain.wait_complete()
    job.wait_healthy(on=spare)


@pytest.mark.nomad(clients=1, seconds=7)
def test_blocked_work_starts_when_the_node_comes_back(cluster):
    """Intended but surprising: a lone allocation is stopped even though it has nowhere to go."""
    (node,) = cluster.nodes
    job = cluster.run("service", on=node)
    (old,) = job.wait_healthy()
    node.drain().wait_complete()
    job.wait_ended()
    with premise("the replacement cannot be placed"):
        eventually(job.blocked)

    node.set_eligible(True)

    with promise("blocked-work-starts"):
        (new,) = job.wait_healthy(timeout=20)
        assert new.id != old.id


def test_a_replacement_that_finds_room_late_still_waits_for_the_old_task(cluster):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, stop_seconds=5)
    (old,) = job.wait_healthy(on=source)
    spare.set_eligible(False)
    source.drain()
    job.wait_stopping()

    spare.set_eligible(True)

    with premise("the old task was still stopping when room appeared"):
        assert source.allocations()
    job.wait_ended(on=source)
    (new,) = job.wait_healthy(on=spare)
    with promise("replacement-waits"):
        assert not cluster.life_of(old).task.ran_after(cluster.life_of(new).started_at)


@pytest.mark.nomad(needs=["faults"], exercises="work-returns")
def test_opening_a_node_is_enough_to_place_blocked_work(cluster):
    """The clients are frozen, since any change that one reports would wake the work too."""
    source, spare = cluster.nodes
    job = cluster.run("service", on=source)
    job.wait_healthy(on=source)
    spare.set_eligible(False)
    source.drain().wait_complete()
    job.wait_ended()
    eventually(job.blocked)
    for node in cluster.nodes:
        node.agent.freeze()

    spare.set_eligible(True)

    with promise("blocked-work-is-placed"):
        eventually(lambda: job.allocations(on=spare), timeout=5)
    for node in cluster.nodes:
        node.agent.thaw()
    job.wait_healthy(on=spare)


PREEMPTS = {
    "server": {"default_scheduler_config": {"preemption_config": {"service_scheduler_enabled": True}}}
}


@pytest.mark.nomad(server_config=PREEMPTS)
def test_a_replacement_that_preempts_waits_for_what_it_evicts(cluster):
    source, spare = cluster.nodes
    lesser = cluster.run("choosy", on=spare, cpu=6000, priority=10, stop_seconds=3)
    (evicted,) = lesser.wait_healthy(on=spare)
    job = cluster.run("choosy", on=source, cpu=6000, priority=90)
    job.wait_healthy(on=source)

    source.drain().wait_complete()

    (new,) = job.wait_healthy(on=spare)
    lesser.wait_ended(on=spare)
    with promise("room-is-free-first"):
        assert not cluster.life_of(evicted).task.ran_after(cluster.life_of(new).started_at)
