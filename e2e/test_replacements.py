"""A replacement takes over the place of the allocation that was drained, and nothing else changes."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="work-returns", seconds=11)


def test_a_replacement_keeps_its_name_its_priority_and_its_lineage(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, priority=70, groups={"app": {"count": 3, "max_parallel": 2}})
    old = job.wait_healthy(on=source)
    deployment = cluster.read(f"job/{job.id}/deployment")

    source.drain().wait_complete()

    new = job.wait_healthy(on=spare)
    with premise("nothing has been collected"):
        assert len(cluster.read(f"job/{job.id}/allocations")) >= len(old) + len(new)
    with promise("keeps-its-place"):
        assert [(a.name, a.previous_id, a.canary) for a in new] == [(a.name, a.id, False) for a in old]
        assert [cluster.read(f"allocation/{a.id}")["NextAllocation"] for a in old] == [a.id for a in new]
        assert {a.why_stopped for a in job.allocations(on=source)} == {"alloc is being migrated"}
    with promise("evaluated-at-its-priority"):
        evaluations = cluster.read(f"job/{job.id}/evaluations")
        assert {e["Priority"] for e in evaluations if e["TriggeredBy"] == "node-drain"} == {70}
    with promise("finished-deployment-is-left-alone"):
        assert cluster.read(f"deployment/{deployment['ID']}")["TaskGroups"] == deployment["TaskGroups"]
        members = cluster.read(f"deployment/allocations/{deployment['ID']}")
        assert not {a.id for a in new} & {member["ID"] for member in members}
        assert len(cluster.read(f"job/{job.id}/deployments")) == len(
            cluster.read(f"job/{job.id}/versions")["Versions"]
        )


@pytest.mark.nomad(clients=3)
def test_other_nodes_keep_their_work_even_if_they_are_ineligible(cluster):
    source, bystander, spare = cluster.nodes
    job = cluster.run("custom", on=[source, bystander], groups={"app": {"count": 2, "distinct_hosts": True}})
    system = cluster.run("system")
    job.wait_healthy()
    system.wait_healthy()
    stays = {allocation.id for allocation in bystander.allocations()}
    bystander.set_eligible(False)

    source.drain().wait_complete()

    job.wait_healthy(on=spare, count=1)
    with promise("bystanders-stay"):
        consistently(lambda: {a.id for a in bystander.allocations() if a.live} == stays, duration=1.5)


@pytest.mark.nomad(exercises="complete-means-stopped", seconds=14)
def test_batch_work_that_fails_during_a_drain_is_rescheduled_elsewhere(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, type="batch", tasks={"app": {"seconds": 3, "exit_code": 1}})
    job.wait_running(on=source)

    drain = source.drain()

    with premise("the work was still going on when the drain began"):
        assert drain.running
    drain.wait_complete()
    with promise("failed-work-is-rescheduled"):
        assert eventually(lambda: job.allocations(on=spare), timeout=15)[0].reschedules == 1


def test_an_allocation_that_has_not_started_yet_moves_too(cluster):
    source, spare = cluster.nodes
    waits_here = {
        "hook": "prestart",
        "seconds": f'$([ "${{node.unique.id}}" = {source.id} ] && echo 3600 || echo 0)',
    }
    job = cluster.run("custom", on=source, tasks={"setup": waits_here, "app": {}})
    (old,) = job.wait_running(on=source)

    source.drain(deadline=1).wait_complete()

    with promise("unstarted-work-moves"):
        job.wait_healthy(on=spare, count=1)
        assert cluster.life_of(old).tasks["app"].started_at is None


@pytest.mark.nomad(exercises="no-placement-on-ineligible", seconds=14)
@pytest.mark.parametrize("change", ["update", "scale"])
def test_a_job_that_changes_during_a_held_drain_stays_off_the_node(cluster, change):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"count": 2, "min_healthy_time": "2m"}})
    job.wait_healthy(on=source)
    drain = source.drain()
    job.wait_running(on=spare)

    job.update(release=2) if change == "update" else job.scale(3)

    with promise("change-goes-elsewhere"):
        job.wait_running(on=spare, count=2, timeout=20)
    source.drain(deadline=1)
    drain.wait_complete()
    job.wait_ended(on=source)
