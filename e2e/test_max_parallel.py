"""A group's `migrate` block paces its drain, over all nodes together."""

import sys
from collections import Counter
from itertools import pairwise

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=14)


def waves(cluster, allocations):
    """The sizes of the batches in which the drainer marked them, in order."""
    assert all(life.marked for life in cluster.lives_of(allocations))
    marks = Counter(life.marked.index for life in cluster.lives_of(allocations))
    return [size for _, size in sorted(marks.items())]


@pytest.mark.parametrize("max_parallel", [1, 2])
def test_one_node_empties_in_waves_of_max_parallel(cluster, max_parallel):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2 * max_parallel + 1, max_parallel=max_parallel)
    old = job.wait_healthy(on=source)

    source.drain().wait_complete()

    job.wait_healthy(on=spare)
    with promise("waves-of-max-parallel"):
        sizes = waves(cluster, old)
        assert sizes[0] == max(sizes) == max_parallel


@pytest.mark.nomad(clients=3)
@pytest.mark.parametrize("max_parallel", [1, 2])
def test_several_nodes_share_one_allowance(cluster, max_parallel):
    *sources, spare = cluster.nodes
    job = cluster.run("service", on=sources, count=4, max_parallel=max_parallel, min_healthy_time="2m")
    job.wait_healthy(on=sources)
    for node in sources:
        node.set_eligible(False)

    for node in sources:
        node.drain()

    with promise("one-allowance-over-all-nodes"):
        job.wait_running(on=spare, count=max_parallel)
        consistently(lambda: len(job.running(on=sources)) == 4 - max_parallel, duration=2.5)


@pytest.mark.nomad(clients=3, needs=["own-cluster"], since="1.3.2")
def test_a_mark_counts_before_the_scheduler_has_acted_on_it(cluster):
    first, second, spare = cluster.nodes
    job = cluster.run("service", on=[first, second], count=2, max_parallel=1)
    job.wait_healthy(on=[first, second])
    # A job that is new to the drainer makes it look at every job again.
    cluster.run("batch", on=second).wait_healthy()
    second.set_eligible(False)

    with cluster.scheduler_paused():
        first.drain()
        with premise("the first allocation is marked, and still runs"):
            eventually(lambda: not job.running(on=first))
            assert job.allocations(on=first)[0].live
        second.drain()
        with promise("max-parallel"):
            consistently(lambda: job.running(on=second), duration=2.5)

    job.wait_healthy(on=spare)


def test_the_next_wave_waits_for_min_healthy_time(cluster):
    source, spare = cluster.nodes
    job = cluster.run("service", on=source, count=2, min_healthy_time="3s")
    old = job.wait_healthy(on=source)

    source.drain().wait_complete()

    first_replacement = cluster.life_of(job.allocations(on=spare)[0])
    assert all(life.marked for life in cluster.lives_of(old))
    last_mark = max(life.marked.at for life in cluster.lives_of(old))
    with promise("waits-for-min-healthy-time"):
        assert last_mark - first_replacement.placed.at >= 3


def test_a_replacement_that_never_gets_healthy_holds_the_drain_until_healthy_deadline(cluster):
    source, spare = cluster.nodes
    job = cluster.run("fragile", on=source, count=2, hangs_on=spare.name, healthy_deadline="3s")
    old = job.wait_healthy(on=source)

    source.drain().wait_complete()

    first_replacement = cluster.life_of(job.allocations(on=spare)[0])
    assert all(life.marked for life in cluster.lives_of(old))
    last_mark = max(life.marked.at for life in cluster.lives_of(old))
    with premise("the replacement never got healthy"):
        assert first_replacement.last.healthy is False
    with promise("waits-for-healthy-deadline"):
        assert last_mark - first_replacement.placed.at >= 3


@pytest.mark.nomad(needs=["loopback"], since="1.4.0", seconds=18)
def test_a_failing_check_holds_the_drain(cluster, tmp_path):
    source, spare = cluster.nodes
    sick = tmp_path / "sick"
    job = cluster.run(
        "web", on=source, count=2, checked=True, sick_while=sick, shutdown_delay=0, python=sys.executable
    )
    job.wait_healthy(on=source)
    sick.touch()

    drain = source.drain()

    job.wait_running(on=spare)
    with promise("waits-for-checks"):
        consistently(lambda: job.running(on=source), duration=4)
    sick.unlink()
    drain.wait_complete()
    job.wait_healthy(on=spare)


def test_crashing_replacements_do_not_hold_the_drain(cluster):
    """Intended but surprising: "unhealthy" lets the drain go on, and takes the service to zero."""
    source, spare = cluster.nodes
    job = cluster.run("fragile", on=source, count=2, crashes_on=spare.name, healthy_deadline="3s")
    job.wait_healthy(on=source)

    source.drain().wait_complete()

    with promise("unhealthy-counts-as-decided"):
        eventually(lambda: [a.healthy for a in job.allocations(on=spare)] == [False, False])
        assert job.running(on=source) == []


@pytest.mark.nomad(exercises="work-returns", seconds=9)
def test_a_migration_uses_up_no_reschedule_attempt(cluster):
    first, second = cluster.nodes
    job = cluster.run("fragile", on=first, reschedule_attempts=1)
    job.wait_healthy(on=first)

    for source, target in pairwise([first, second, first]):
        target.set_eligible(True)
        source.drain().wait_complete()
        with promise("migration-is-no-reschedule"):
            (moved,) = job.wait_healthy(on=target)
            assert moved.reschedules == 0
