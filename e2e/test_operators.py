"""What an operator does by hand during a drain takes effect, and the drain goes on."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(
    clients=2, needs=["own-cluster"], exercises="complete-means-stopped", seconds=10
)


def held_drain(cluster, task=None, **group):
    """A drain that has moved one of two allocations. Returns it with the job and the other one."""
    source, _ = cluster.nodes
    groups = {"app": {"count": 2, "min_healthy_time": "2m"} | group}
    job = cluster.run("custom", on=source, groups=groups, tasks={"app": task or {}})
    job.wait_healthy(on=source)
    drain = source.drain()
    with premise("pacing holds the second allocation back"):
        job.wait_stopping()
        (held,) = job.running(on=source)
    return drain, job, held


def test_a_stop_by_hand_releases_a_held_allocation_without_its_delay(cluster):
    """Both the group and the task have a delay, and each alone is as long as the bound."""
    drain, job, held = held_drain(cluster, task={"shutdown_delay": "4s"}, shutdown_delay="4s")

    job.stop_allocation(held, skip_delay=True)

    drain.wait_complete()
    job.wait_ended(on=cluster.nodes[0])
    life = cluster.life_of(held)
    with promise("delay-is-skipped"):
        assert life.by_hand
        assert life.stopped
        assert life.task.signalled_at
        assert life.task.signalled_at < life.stopped.modified_at + 4


@pytest.mark.nomad(exercises="max-parallel")
def test_a_held_allocation_can_be_restarted_in_place(cluster):
    drain, job, held = held_drain(cluster)

    job.restart_allocation(held)

    with promise("restarts-in-place"):
        eventually(lambda: cluster.life_of(held).task.reported.restarts and job.running(on=cluster.nodes[0]))
        assert drain.running


def test_a_task_that_is_slow_to_stop_can_be_killed(cluster):
    source, _ = cluster.nodes
    job = cluster.run("stubborn", on=source, kill_timeout="25s")
    (allocation,) = job.wait_healthy()
    drain = source.drain()
    eventually(lambda: cluster.life_of(allocation).task.signalled_at)

    job.signal_allocation(allocation, "SIGKILL")

    with promise("signal-ends-the-wait"):
        job.wait_ended(on=source, timeout=10)
    drain.wait_complete()


@pytest.mark.nomad(exercises=["deadline-honoured", "complete-means-stopped"])
def test_batch_work_and_a_system_job_can_be_stopped_by_hand(cluster):
    source, _ = cluster.nodes
    jobs = [cluster.run("system", on=source), cluster.run("batch", on=source)]
    allocations = [job.wait_healthy(on=source)[0] for job in jobs]
    drain = source.drain()

    for job, allocation in zip(jobs, allocations, strict=True):
        job.stop_allocation(allocation)

    drain.wait_complete()


@pytest.mark.nomad(exercises="work-returns", seconds=14)
@pytest.mark.parametrize(("decision", "release"), [("promote", "2"), ("fail_deployment", "1")])
def test_old_work_moves_as_it_is_until_its_deployment_is_decided(cluster, decision, release):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"count": 2}})
    job.wait_healthy(on=source)
    job.update(on=spare, release=2, groups={"app": {"count": 2, "canary": 1}})
    with premise("a healthy canary awaits promotion"):
        eventually(lambda: any(a.canary and a.healthy for a in job.running()))

    def releases():
        lives = cluster.lives_of([a for a in job.running(on=spare) if not a.canary])
        return [note.detail for life in lives for note in life.notes if note.what == "release"]

    source.drain(force=True).wait_complete()

    with promise("old-version-moves"):
        eventually(lambda: releases() == ["1", "1"], timeout=15)

    getattr(job, decision)()

    with promise("decision-takes-effect"):
        eventually(lambda: releases() == [release, release], timeout=20)


@pytest.mark.nomad(exercises="work-returns")
@pytest.mark.parametrize("verb", ["pause", "fail"])
def test_drained_work_is_replaced_while_its_deployment_stands_still(cluster, verb):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"update_healthy": "2m"}})
    job.wait_running(on=source)
    deployment = cluster.read(f"job/{job.id}/deployment")["ID"]
    cluster.cli("deployment", verb, *(["-detach"] if verb == "fail" else []), deployment).check()
    eventually(lambda: job.deployment_status != "running")

    source.drain(force=True).wait_complete()

    with promise("replaced-all-the-same"):
        job.wait_running(on=spare, timeout=10)
