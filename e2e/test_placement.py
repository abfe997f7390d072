"""A replacement goes where its job allows, and what a drained task holds is free only when it has gone."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="work-returns", seconds=9)

SMALL = {"client": {"cpu_total_compute": 1000}}


@pytest.mark.nomad(needs=["own-cluster"], client_config=SMALL, seconds=13)
def test_room_is_not_given_away_while_a_drained_task_still_uses_it(cluster):
    source, spare = cluster.nodes
    job = cluster.run("choosy", on=source, cpu=600, stop_seconds=6)
    (old,) = job.wait_healthy(on=source)
    drain = source.drain()
    job.wait_stopping()
    drain.cancel()

    newcomer = cluster.run("choosy", cpu=600)

    with premise("the newcomer asked for room while the old task was stopping"):
        eventually(lambda: newcomer.allocations() or newcomer.blocked())
        assert not cluster.life_of(old).task.exited_at
    with promise("room-is-handed-on"):
        job.wait_healthy(on=spare)
        (new,) = newcomer.wait_healthy(on=source)
    with promise("room-is-held-until-exit"):
        assert not cluster.life_of(old).task.ran_after(cluster.life_of(new).started_at)


@pytest.mark.nomad(needs=["own-cluster"], client_config=SMALL)
def test_a_replacement_needs_room_for_its_poststart_task(cluster):
    source, spare = cluster.nodes
    resident, job = (cluster.run("paired", on=node, helper_cpu=600) for node in (spare, source))
    resident.wait_healthy(on=spare)
    job.wait_healthy(on=source)

    source.drain().wait_complete()

    with promise("replacement-is-considered"):
        eventually(lambda: job.blocked() or job.allocations(on=spare))
        assert resident.running(on=spare)
    with promise("poststart-task-needs-room"):
        assert not job.allocations(on=spare)
    resident.stop()
    job.wait_healthy(on=spare)


def test_allocations_share_a_node_if_distinct_hosts_is_false(cluster):
    source, spare = cluster.nodes
    job = cluster.run("choosy", on=[source, spare], count=2, distinct_hosts="false")
    job.wait_healthy(on=[source, spare])

    source.drain().wait_complete()

    with promise("replacement-is-considered"):
        eventually(lambda: job.blocked() or len(job.allocations(on=spare)) == 2)
    with promise("distinct-hosts-can-be-off"):
        assert [reason for reason in job.blocked() if "distinct_hosts" in reason] == []
    job.wait_healthy(on=spare)


@pytest.mark.nomad(needs=["own-cluster"])
def test_distinct_hosts_does_not_count_a_namesake(cluster):
    source, spare = cluster.nodes
    job = cluster.run("choosy", on=source, distinct_hosts="true")
    namesake = job.copy_to("staging", on=spare, distinct_hosts="true")
    job.wait_healthy(on=source)
    namesake.wait_healthy(on=spare)

    source.drain().wait_complete()

    with promise("namesake-is-another-job"):
        eventually(lambda: job.allocations(on=spare), timeout=5)
    job.wait_healthy(on=spare)
