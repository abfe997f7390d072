"""A drain empties a node of every namespace's work."""

import pytest

from drainproof import premise, promise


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
