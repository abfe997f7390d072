"""A change to a job shows in its plan, stays made, and does not reach drained work before it is promoted."""

import json

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=1, needs=["own-cluster"], exercises="complete-means-stopped", seconds=5
)


def registered(cluster, job):
    return json.loads(cluster.cli("job", "inspect", job.id).check())["Job"]


def saved(spec, folder):
    path = folder / "job.json"
    path.write_text(json.dumps({"Job": spec}))
    return str(path)


@pytest.mark.nomad(exercises="no-panic")
def test_a_plan_shows_a_change_to_the_pace_of_drains(cluster, tmp_path):
    spec = registered(cluster, cluster.run("service", count=3))
    (group,) = spec["TaskGroups"]
    group["Count"], group["Migrate"]["MaxParallel"] = 4, 2

    result = cluster.cli("job", "plan", "-no-color", "-json", saved(spec, tmp_path)).wait()

    plan = " ".join(result.output.split())
    with premise("the plan shows the other change"):
        assert 'Count: "3" => "4"' in plan
    with promise("plan-shows-migrate-block"):
        assert "Migrate" in plan
    with promise("plan-shows-the-new-pace"):
        assert 'MaxParallel: "1" => "2"' in plan


@pytest.mark.nomad(clients=2, seconds=12)
def test_drained_work_stays_in_its_datacenter_while_a_canary_tries_another(cluster, tmp_path):
    source, spare = cluster.nodes
    job = cluster.run("rolling", on=source, count=1, canary=1)
    (old,) = job.wait_healthy(on=source)
    abroad = cluster.add_node({"datacenter": "abroad"})
    spec = registered(cluster, job) | {"Datacenters": ["abroad"]}
    spec["TaskGroups"][0]["Update"]["AutoPromote"] = False
    cluster.cli("job", "run", "-detach", "-json", saved(spec, tmp_path)).check()
    with premise("a canary runs in the other datacenter"):
        assert [allocation.canary for allocation in job.wait_running(on=abroad)] == [True]

    source.drain().wait_complete()

    with promise("old-version-is-replaced"):
        (new,) = eventually(lambda: [a for a in job.allocations() if a.previous_id == old.id])
        assert not new.canary
    with promise("old-version-keeps-its-datacenter"):
        assert new.node_id == spare.id


@pytest.mark.nomad(clients=1, exercises="states-add-up", seconds=8)
def test_a_system_job_keeps_an_update_while_its_only_node_drains(cluster):
    job, work = cluster.run("custom", type="system"), cluster.run("batch")
    job.wait_healthy()
    work.wait_healthy()
    drain = cluster.nodes[0].drain()
    job.update(release=2)
    job.signal_allocation(job.allocations()[0], "SIGKILL")
    job.wait_ended()

    job.update(release=3)

    with premise("the node drains while the update is evaluated"):
        consistently(lambda: drain.running, duration=1.5)
