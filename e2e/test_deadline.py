"""Allocations that pacing holds back run until the drain's deadline, and are stopped soon after it.

With `max_parallel = 1` and replacements that take long to count as healthy, a drain moves one
allocation and then has to wait.
"""

import pytest

from drainproof import consistently, eventually, premise, promise

PACED = {"count": 3, "max_parallel": 1, "min_healthy_time": "2m"}


def check_held_until_the_deadline(cluster, job, sources, spare, via):
    old = job.wait_healthy(on=sources)

    drains = [node.drain(deadline=2.5, via=via) for node in sources]

    deadlines = {node.id: drain.deadline_at for node, drain in zip(sources, drains, strict=True)}
    with promise("deadline-stops-the-rest"):
        assert all(deadlines.values())
        for drain in drains:
            drain.wait_complete(timeout=20)
        job.wait_ended(on=sources, timeout=20)
    assert all(life.marked for life in cluster.lives_of(old))
    _first, *held = sorted(cluster.lives_of(old), key=lambda life: life.marked.at)
    with promise("runs-until-the-deadline"):
        assert [life.last for life in held if not life.task.ran_until(deadlines[life.last.node_id])] == []
        assert any(drain.deadline_reached for drain in drains)
    with promise("replacements-come-up"):
        eventually(lambda: len(job.running(on=spare)) == len(old))


@pytest.mark.nomad(clients=2, exercises="deadline-honoured", seconds=10)
@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_held_allocations_run_until_the_deadline(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, **PACED)
    check_held_until_the_deadline(cluster, job, [source], spare, via)


@pytest.mark.nomad(clients=3, exercises="deadline-honoured", seconds=10)
@pytest.mark.parametrize("via", ["cli", "api"])
def test_the_deadline_holds_on_two_nodes_at_once(cluster, via):
    *sources, spare = cluster.nodes
    job = cluster.run("service", on=sources, **PACED | {"count": 4})
    for node in sources:
        node.set_eligible(False)  # or the first drain could send work to the second node
    check_held_until_the_deadline(cluster, job, sources, spare, via)


@pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=12)
@pytest.mark.parametrize("via", ["cli", "api"])
def test_a_distant_deadline_stops_nothing_early(cluster, via):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, **PACED)
    job.wait_healthy(on=source)

    drain = source.drain(deadline="1h", via=via)

    with premise("the drain moves its first allocation"):
        eventually(lambda: job.running(on=spare))
    with promise("runs-until-the-deadline"):
        consistently(lambda: drain.running and len(job.running(on=source)) == 2, duration=4)


@pytest.mark.nomad(clients=1, exercises="deadline-honoured", seconds=9)
def test_the_deadline_also_stops_work_that_waits_to_be_restarted(cluster):
    (node,) = cluster.nodes
    patient = {"app": {"restarts": 3, "restart_delay": "5m"}}
    job = cluster.run("custom", type="batch", groups=patient, tasks={"app": {"seconds": 0, "exit_code": 1}})
    with premise("it is waiting"):
        eventually(lambda: any(a.tasks and a.tasks["app"].restarts for a in job.allocations()))

    node.drain(deadline=2).wait_complete()

    with promise("deadline-stops-everything"):
        job.wait_ended(on=node, timeout=15)
