"""A drain empties a node of every namespace's work."""

import pytest

from drainproof import eventually, premise, promise


@pytest.mark.nomad(clients=2, needs=["own-cluster"], exercises="complete-means-stopped")
def test_jobs_of_every_namespace_move(cluster):
    source, spare = cluster.nodes
    jobs = [cluster.run("service", on=source, namespace=name) for name in ("default", "payments")]
    with premise("the jobs run in two namespaces"):
        assert [job.wait_healthy(on=source)[0].namespace for job in jobs] == ["default", "payments"]

    source.drain().wait_complete()

    with promise("every-namespace-moves"):
        for job in jobs:
            job.wait_healthy(on=spare)


@pytest.mark.nomad(
    clients=2,
    needs=["own-cluster"],
    exercises=["deregisters-first", "disk-follows", "stop-order"],
    seconds=12,
)
def test_work_outside_the_default_namespace_gets_all_the_same_care(cluster):
    source, spare = cluster.nodes
    groups = {"app": {"services": 1, "shutdown_delay": "2s", "migrate_disk": True}}
    writer = {"services": 2, "shutdown_delay": "3s", "prepare": 'echo 1 >>"$NOMAD_ALLOC_DIR/data/starts"'}
    tasks = {"app": writer, "after": {"hook": "poststop", "seconds": 0}}
    job = cluster.run("custom", groups={"app": {"count": 0}}).copy_to(
        "payments", on=source, groups=groups, tasks=tasks
    )
    (old,) = job.wait_healthy(on=source)
    with premise("its three services are registered"):
        eventually(lambda: len(cluster.life_of(old).services) == 3)

    source.drain().wait_complete()

    (new,) = job.wait_healthy(on=spare)
    with promise("every-namespace-is-served"):
        eventually(lambda: cluster.read_files(new, "alloc/data") == {"starts": b"1\n1\n"})
        eventually(lambda: len(cluster.life_of(new).services) == 3)
