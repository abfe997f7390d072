"""A drain in the middle of a deployment lets both finish."""

from functools import partial

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=20)


def releases(cluster, allocations):
    """By the tasks' own notes, which may come a moment after Nomad has called them healthy."""

    def release_of(allocation):
        notes = cluster.life_of(allocation).notes
        return next((note.detail for note in notes if note.what == "release"), None)

    return [eventually(partial(release_of, a), what="a task to note its release") for a in allocations]


def test_a_drain_during_a_rolling_update(cluster):
    source, spare = cluster.nodes
    job = cluster.run("rolling", on=source, count=3)
    job.wait_healthy(on=source)
    job.update(on=source, release=2, min_healthy_time="1s")
    with premise("the update is under way"):
        assert job.deployment_status == "running"

    drain = source.drain()

    with promise("deployment-succeeds"):
        new = job.wait_healthy(on=spare, timeout=40)
        assert releases(cluster, new) == ["2", "2", "2"]
    drain.wait_complete()


def two_canaries(cluster, healthy):
    """A job on the first node, with two canaries on the second. Only so many of them get healthy there."""
    home, canary_node = cluster.nodes
    job = cluster.run("rolling", on=home, count=2)
    job.wait_healthy(on=home)
    job.update(on=canary_node, release=2, canary=2, hangs_on=canary_node.name, hangs_from=healthy)
    with premise(f"two canaries run, and {healthy} of them are healthy"):
        job.wait_running(on=canary_node, count=2)
        eventually(lambda: len(healthy_canaries(job, canary_node)) == healthy)
    return job


def healthy_canaries(job, node):
    return [allocation for allocation in job.running(on=node) if allocation.canary and allocation.healthy]


def test_a_drain_of_canaries_that_are_not_yet_healthy(cluster):
    home, canary_node = cluster.nodes
    job = two_canaries(cluster, healthy=0)

    drain = canary_node.drain()

    with promise("deployment-survives-drained-canaries"):
        new = job.wait_healthy(on=home, timeout=25)
        assert releases(cluster, new) == ["2", "2"]
    drain.wait_complete()


def test_a_drain_of_canaries_of_which_one_is_healthy(cluster):
    home, canary_node = cluster.nodes
    job = two_canaries(cluster, healthy=1)

    canary_node.drain().wait_complete()

    with promise("deployment-survives-drained-canaries"):
        eventually(lambda: job.deployment_status == "successful" or len(healthy_canaries(job, home)) == 2)
    with promise("healthy-canaries-are-promoted"):
        assert releases(cluster, job.wait_healthy(on=home, timeout=10)) == ["2", "2"]


def one_canary(cluster, home, canary_node):
    job = cluster.run("custom", on=home)
    job.wait_healthy(on=home)
    job.update(on=canary_node, release=2, groups={"app": {"canary": 1}})
    return job


@pytest.mark.nomad(exercises="work-returns", seconds=12)
def test_a_drained_canary_comes_back_as_a_canary(cluster):
    home, canary_node = cluster.nodes
    job = one_canary(cluster, home, canary_node)
    with premise("a healthy canary awaits promotion"):
        eventually(lambda: healthy_canaries(job, canary_node))

    canary_node.drain().wait_complete()

    with promise("canary-stays-a-canary"):
        assert releases(cluster, eventually(lambda: healthy_canaries(job, home), timeout=15)) == ["2"]
        consistently(lambda: job.allocations()[0].live and job.deployment_status == "running", duration=1.5)


@pytest.mark.nomad(exercises="work-returns", seconds=18)
def test_a_canary_comes_back_although_the_old_version_is_drained_with_it(cluster):
    source, spare = cluster.nodes
    job = one_canary(cluster, source, canary_node=source)
    with premise("a healthy canary awaits promotion, and the evaluation that its health sets off has come"):
        (canary,) = eventually(lambda: healthy_canaries(job, source))
        evaluations = partial(cluster.read, f"job/{job.id}/evaluations")
        eventually(lambda: any(evaluation["CreateIndex"] > canary.index for evaluation in evaluations()))

    source.drain().wait_complete()

    with promise("canary-stays-a-canary"):
        new = eventually(lambda: healthy_canaries(job, spare), timeout=12)
        assert releases(cluster, new) == ["2"]


@pytest.mark.nomad(exercises="disk-follows", seconds=14)
def test_a_promoted_canary_hands_over_like_any_other_allocation(cluster):
    home, canary_node = cluster.nodes
    group = {"count": 3, "migrate_disk": True}  # so that the canary and its replacement are not enough
    job = cluster.run("custom", on=home, groups={"app": group}, tasks={"app": {"stop_seconds": 15}})
    job.wait_healthy(on=home)
    writer = {"prepare": 'touch "$NOMAD_ALLOC_DIR/data/$NOMAD_ALLOC_ID"', "stop_seconds": 1.5}
    group |= {"canary": 1}
    job.update(on=canary_node, release=2, groups={"app": group}, tasks={"app": writer})
    (canary,) = eventually(lambda: healthy_canaries(job, canary_node))
    canary_node.set_eligible(False)
    job.promote()

    canary_node.drain(force=True)

    with premise("the canary ends while its deployment still waits for the old version to stop"):
        eventually(lambda: cluster.life_of(canary).ended)
        assert job.deployment_status == "running"
    with promise("promoted-canary-hands-over"):
        (new,) = eventually(lambda: [a for a in job.running(on=home) if a.live and a.name == canary.name])
        assert new.previous_id == canary.id


@pytest.mark.nomad(needs=["own-cluster"], exercises="placed-for-a-reason", seconds=14)
def test_work_that_has_moved_before_keeps_its_version_beside_a_canary(cluster):
    first, second = cluster.nodes
    job = cluster.run("custom", on=first)
    job.wait_healthy(on=first)
    first.drain().wait_complete()
    job.wait_healthy(on=second)
    with premise("nothing belongs to the first deployment any more, so it is collected"):
        assert not any(allocation.in_deployment for allocation in job.allocations(on=second))
        cluster.collect_garbage()
        eventually(lambda: not cluster.read(f"job/{job.id}/deployments"))
    first.set_eligible(True)
    job.update(on=first, release=2, groups={"app": {"canary": 1}})
    with premise("a healthy canary awaits promotion"):
        eventually(lambda: healthy_canaries(job, first))

    second.drain().wait_complete()

    with promise("old-version-stays-until-promotion"):
        others = [allocation for allocation in job.wait_running(on=first, count=2) if not allocation.canary]
        assert releases(cluster, others) == ["1"]
