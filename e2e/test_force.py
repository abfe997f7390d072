"""`-force` stops at once the allocations that pacing would hold back for minutes."""

import pytest

from drainproof import consistently, eventually, premise, promise

PACED = {"count": 3, "max_parallel": 1, "min_healthy_time": "2m"}


def check_all_stop_at_once(cluster, job, sources, spare, via):
    old = job.wait_healthy(on=sources)

    drains = [node.drain(force=True, via=via) for node in sources]

    with promise("force-stops-everything"):
        for drain in drains:
            drain.wait_complete(timeout=20)
        job.wait_ended(on=sources, timeout=20)
        assert all(life.marked for life in cluster.lives_of(job.allocations(on=sources)))
        marks = [[life.marked.index for life in cluster.lives_of(job.allocations(on=n))] for n in sources]
        # Each node's go in one batch, but the drainer's ordinary pacing may get its one allocation in first.
        assert sum(len(batch) - batch.count(max(batch)) for batch in marks) <= 1
    with promise("replacements-come-up"):
        eventually(lambda: len(job.running(on=spare)) == len(old))


@pytest.mark.nomad(clients=2, exercises="deadline-honoured")
@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_force_stops_everything_at_once(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, **PACED)
    check_all_stop_at_once(cluster, job, [source], spare, via)


@pytest.mark.nomad(clients=3, exercises="deadline-honoured")
@pytest.mark.parametrize("via", ["cli", "api"])
def test_force_empties_two_nodes_at_once(cluster, via):
    *sources, spare = cluster.nodes
    job = cluster.run("service", on=sources, **PACED | {"count": 4})
    for node in sources:
        node.set_eligible(False)  # or the first drain could send work to the second node
    check_all_stop_at_once(cluster, job, sources, spare, via)


@pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=11)
@pytest.mark.parametrize("via", ["cli", "api"])
def test_without_force_the_same_allocations_are_held_back(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, **PACED)
    job.wait_healthy(on=source)

    drain = source.drain(deadline=None, via=via)

    with premise("the drain moves its first allocation"):
        eventually(lambda: job.running(on=spare))
    with promise("pacing-holds-without-force"):
        consistently(lambda: drain.running and len(job.running(on=source)) == 2, duration=3)
