"""Each group of each job is paced by its own `migrate` block, and by nothing else."""

from collections import Counter

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=11)

HELD = {"count": 3, "min_healthy_time": "2m"}


def test_each_group_moves_as_many_as_its_own_block_allows(cluster):
    source, _ = cluster.nodes
    allowed = {"first": 2, "second": 1, "third": 0}
    job = cluster.run(
        "custom", on=source, groups={name: HELD | {"max_parallel": n} for name, n in allowed.items()}
    )
    job.wait_healthy(on=source)

    source.drain()

    def as_many_marked_as_allowed():
        return Counter(a.group for a in job.allocations() if a.marked) == Counter(allowed)

    with promise("groups-have-their-own-allowance"):
        eventually(as_many_marked_as_allowed, timeout=10)
        consistently(as_many_marked_as_allowed, duration=2.5)


@pytest.mark.nomad(needs=["own-cluster"], exercises="work-returns", seconds=14)
@pytest.mark.parametrize("force", [False, True], ids=["paced", "forced"])
def test_jobs_of_one_name_in_two_namespaces_both_move(cluster, force):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2)
    jobs = [job, job.copy_to("payments", on=source, count=3, max_parallel=2)]
    for job in jobs:
        job.wait_healthy(on=source)

    source.drain(force=force).wait_complete(timeout=30)

    with promise("namesakes-move"):
        assert [len(job.wait_healthy(on=spare, timeout=20)) for job in jobs] == [2, 3]


def test_the_groups_of_a_job_each_go_on_until_they_have_left(cluster):
    source, spare = cluster.nodes
    counts = {"first": 1, "second": 3, "third": 1}
    job = cluster.run("custom", on=source, groups={name: {"count": n} for name, n in counts.items()})
    job.wait_healthy(on=source)

    source.drain().wait_complete(timeout=30)

    job.wait_healthy(on=spare)


@pytest.mark.nomad(clients=3, exercises="drain-advances", seconds=16)
def test_a_second_drain_uses_the_allowance_that_the_first_has_left(cluster):
    first, second, _ = cluster.nodes
    slow = {"app": {"stop_seconds": 9}}
    job = cluster.run(
        "custom", on=[first, second], groups={"app": {"count": 2, "max_parallel": 2}}, tasks=slow
    )
    job.wait_healthy()
    second.set_eligible(False)
    first.drain()
    with premise("the first node's task is stopping, and nothing else happens"):
        eventually(lambda: cluster.life_of(job.allocations(on=first)[0]).task.stopping_at)
        consistently(first.allocations, duration=0.5)

    second.drain()

    job.wait_stopping(on=second)
