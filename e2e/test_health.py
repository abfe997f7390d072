"""A drain goes on when a replacement's health is decided, and no sooner."""

import sys
import time

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="max-parallel", seconds=16)
checks = pytest.mark.nomad(needs=["loopback"], since="1.4.0")


def sick_service(cluster, tmp_path, **more):
    """Two allocations on the first node. Any later one passes one of its checks, and fails the other."""
    settings = {
        "checked": True,
        "sick_while": tmp_path / "sick",
        "shutdown_delay": 0,
        "python": sys.executable,
    }
    job = cluster.run("web", on=cluster.nodes[0], count=2, **settings, **more)
    job.wait_healthy()
    (tmp_path / "sick").touch()
    return job


@checks
def test_a_running_replacement_that_is_found_unhealthy_lets_the_drain_go_on(cluster, tmp_path):
    source, spare = cluster.nodes
    job = sick_service(cluster, tmp_path, healthy_deadline="3s")

    source.drain().wait_complete(timeout=25)

    with promise("unhealthy-counts-as-decided"):
        assert [(a.status, a.healthy) for a in job.allocations(on=spare)][:1] == [("running", False)]


@checks
def test_with_task_states_a_failing_check_does_not_hold_the_drain(cluster, tmp_path):
    source, spare = cluster.nodes
    job = sick_service(cluster, tmp_path, health_check="task_states")

    source.drain().wait_complete(timeout=25)

    with promise("task-states-decide"):
        assert job.allocations(on=spare)[0].healthy


@checks
def test_the_check_of_a_tasks_own_service_counts_too(cluster, tmp_path):
    source, spare = cluster.nodes
    job = sick_service(cluster, tmp_path, level="task")

    drain = source.drain()

    job.wait_running(on=spare)
    with promise("task-checks-count"):
        consistently(lambda: job.allocations(on=spare)[0].healthy is None, duration=4)
    (tmp_path / "sick").unlink()
    drain.wait_complete()


@checks
def test_a_check_that_fails_again_starts_min_healthy_time_anew(cluster, tmp_path):
    source, spare = cluster.nodes
    job = sick_service(cluster, tmp_path, min_healthy_time=5)
    source.drain()
    (new,) = job.wait_running(on=spare)

    def checks_say(*statuses):
        return {c["Status"] for c in cluster.read(f"client/allocation/{new.id}/checks").values()} == {
            *statuses
        }

    with premise("its checks pass for a moment, and then one fails"):
        (tmp_path / "sick").unlink()
        eventually(lambda: checks_say("success"))
        consistently(lambda: checks_say("success"), duration=1)
        (tmp_path / "sick").touch()
        eventually(lambda: checks_say("success", "failure"))
        consistently(lambda: job.allocations(on=spare)[0].healthy is None, duration=1)
    recovered_at = time.time()
    (tmp_path / "sick").unlink()

    eventually(lambda: job.allocations(on=spare)[0].healthy)
    with promise("health-starts-anew"):
        assert time.time() - recovered_at >= 5


@pytest.mark.nomad(exercises="health-waits")
def test_min_healthy_time_counts_from_the_last_task_that_stays(cluster):
    source, spare = cluster.nodes
    tasks = {
        "app": {},
        "before": {"hook": "prestart", "seconds": 2},
        "beside": {"hook": "prestart", "sidecar": True},
        "cleanup": {"hook": "poststop", "seconds": 0},
    }
    job = cluster.run(
        "custom", on=source, groups={"app": {"count": 2, "min_healthy_time": "2s"}}, tasks=tasks
    )
    job.wait_healthy(on=source)

    source.drain().wait_complete(timeout=30)

    first = cluster.life_of(job.allocations(on=spare)[0])
    with promise("health-waits-for-every-task"):
        assert first.first(lambda state: state.healthy)
        assert first.tasks["app"].reported.started_at
        assert first.first(lambda state: state.healthy).at >= first.tasks["app"].reported.started_at + 1.9


@pytest.mark.nomad(needs=["faults"], exercises="survives-restart")
def test_a_replacement_is_still_judged_after_its_client_restarts(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"count": 2, "min_healthy_time": "3s"}})
    job.wait_healthy(on=source)
    drain = source.drain()
    job.wait_running(on=spare)

    spare.agent.kill()
    with premise("its health was still open"):
        assert job.allocations(on=spare)[0].healthy is None
    spare.agent.start()

    with promise("health-is-decided-after-a-restart"):
        eventually(lambda: job.allocations(on=spare)[0].healthy)
    drain.wait_complete()


@pytest.mark.nomad(exercises="health-waits")
def test_a_task_that_restarts_starts_min_healthy_time_anew(cluster):
    source, spare = cluster.nodes
    once = {"prepare": "[ -e ran ] || { : >ran; sleep 1; exit 1; }"}
    paced = {"count": 2, "min_healthy_time": "3s", "restarts": 1}
    job = cluster.run("custom", on=source, groups={"app": paced}, tasks={"app": once})
    eventually(lambda: [a.tasks["app"].restarts for a in job.running()] == [1, 1])
    job.wait_healthy(on=source)

    source.drain()

    decided = eventually(lambda: [a for a in job.allocations(on=spare) if a.healthy is not None])[0]
    with promise("health-starts-anew"):
        task = decided.tasks["app"]
        assert task.started_at or not decided.healthy
        assert not decided.healthy or (task.restarts, decided.at >= task.started_at + 2.9) == (1, True)
