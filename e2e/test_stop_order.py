"""Each task is stopped in its turn, with its own delay, signal and time-out."""

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="kill-timeout", seconds=11)


def drained(cluster, job):
    """The life of the job's only allocation, once a drain has ended it."""
    (allocation,) = job.wait_healthy()
    with premise("every task is ready for its signal"):
        eventually(lambda: all(task.noted("start") for task in cluster.life_of(allocation).tasks.values()))
    cluster.nodes[0].drain().wait_complete()
    job.wait_ended()
    return cluster.life_of(allocation)


@pytest.mark.nomad(exercises="stop-order", seconds=14)
def test_the_leader_goes_first_then_the_main_tasks_together_then_the_sidecars(cluster):
    slow = {"stop_seconds": 1.5}
    tasks = {
        "leader": slow | {"leader": True},
        "one": slow,
        "two": slow,
        "before": {"hook": "prestart", "sidecar": True},
        "after": {"hook": "poststart", "sidecar": True},
    }

    life = drained(cluster, cluster.run("custom", tasks=tasks))

    with promise("every-task-ends-by-itself"):
        assert {name for name, task in life.tasks.items() if task.signalled_at and task.noted("exit")} == set(
            tasks
        )


@pytest.mark.nomad(exercises=["kill-timeout", "deregisters-first", "no-stale-service"], seconds=13)
def test_the_delays_of_a_group_and_its_task_add_up_and_all_their_services_leave_first(cluster):
    delayed = {"app": {"shutdown_delay": "2500ms", "services": 2}}
    job = cluster.run("custom", groups=delayed, tasks=delayed)
    with premise("four services are registered"):
        eventually(lambda: len(job.services()) == 4)

    life = drained(cluster, job)

    with promise("delays-add-up"):
        assert life.task.signalled_at
        assert life.stopped
        assert 5 <= life.task.signalled_at - life.stopped.modified_at < 7.5


def test_a_groups_delay_holds_without_services_and_follows_an_update_in_place(cluster):
    job = cluster.run("custom", groups={"app": {"shutdown_delay": "500ms"}})
    (allocation,) = job.wait_healthy()
    job.update(groups={"app": {"shutdown_delay": "3s"}})
    with premise("the update was made in place"):
        assert [a.id for a in job.wait_healthy()] == [allocation.id]

    life = drained(cluster, job)

    with promise("updated-delay-counts"):
        assert life.task.signalled_at
        assert life.stopped
        assert life.task.signalled_at - life.stopped.modified_at >= 3


@pytest.mark.nomad(seconds=14)
def test_each_task_gets_its_own_kill_timeout(cluster):
    tasks = {
        "patient": {"stop_seconds": 6, "kill_timeout": "10s"},
        "hasty": {"stop_seconds": 60, "kill_timeout": "1s"},
    }

    life = drained(cluster, cluster.run("custom", tasks=tasks))

    with promise("own-kill-timeout"):
        assert life.tasks["patient"].noted("exit")
        assert life.tasks["hasty"].exited_at
        assert life.tasks["hasty"].stopping_at
        assert 1 <= life.tasks["hasty"].exited_at - life.tasks["hasty"].stopping_at < 4


@pytest.mark.nomad(client_config={"client": {"max_kill_timeout": "2s"}}, seconds=9)
def test_the_clients_max_kill_timeout_caps_the_jobs(cluster):
    life = drained(cluster, cluster.run("stubborn", kill_timeout="25s"))

    with promise("killed-at-max-kill-timeout"):
        assert life.task.killed


@pytest.mark.parametrize("terms", [{"force": True}, {"deadline": 1}], ids=["force", "deadline"])
def test_work_that_is_cut_short_still_gets_its_delay_its_time_and_its_poststop_task(cluster, terms):
    tasks = {"app": {"shutdown_delay": "1s", "stop_seconds": 1.5}, "tidy": {"hook": "poststop", "seconds": 0}}
    job = cluster.run("custom", type="batch", groups={"app": {"shutdown_delay": "1s"}}, tasks=tasks)
    (allocation,) = job.wait_healthy()

    cluster.nodes[0].drain(**terms).wait_complete()

    with promise("stopped-gracefully"):
        job.wait_ended()
        assert all(task.noted("exit") for task in cluster.life_of(allocation).tasks.values())


@pytest.mark.nomad(exercises=["system-last", "complete-means-stopped"])
def test_a_quick_allocation_does_not_end_the_wait_for_a_slow_one(cluster):
    system = cluster.run("system", stop_seconds=1)
    jobs = [system, cluster.run("service"), cluster.run("service", stop_seconds=3)]
    for job in jobs:
        job.wait_healthy()

    cluster.nodes[0].drain().wait_complete()

    with promise("all-end-as-complete"):
        assert [job.wait_ended()[0].status for job in jobs] == ["complete"] * 3


@pytest.mark.nomad(exercises="complete-means-stopped")
def test_a_task_that_fails_as_it_stops_is_not_restarted(cluster):
    node = cluster.nodes[0]
    job = cluster.run(
        "custom", on=node, groups={"app": {"restarts": 3}}, tasks={"app": {"last_words": "exit 1"}}
    )
    (old,) = job.wait_healthy()
    eventually(lambda: cluster.life_of(old).task.noted("prepared"))

    node.drain().wait_complete()

    job.wait_ended(on=node)
    life = cluster.life_of(old)
    with promise("stopped-for-good"):
        assert (life.last.status, life.task.reported.restarts) == ("complete", 0)


@pytest.mark.nomad(exercises="deadline-honoured")
def test_a_task_that_only_waits_does_not_hold_the_drain(cluster):
    """One waits to be restarted, and the other for a prestart task."""
    node = cluster.nodes[0]
    patient = {"app": {"restarts": 3, "restart_delay": "5m"}}
    crashed = cluster.run("custom", on=node, groups=patient, tasks={"app": {"seconds": 0, "exit_code": 1}})
    unstarted = cluster.run("custom", on=node, tasks={"app": {}, "before": {"hook": "prestart"}})
    with premise("both are waiting"):
        eventually(lambda: any(a.tasks and a.tasks["app"].restarts for a in crashed.allocations()))
        eventually(lambda: any(life.started_at for life in cluster.lives_of(unstarted.allocations())))

    node.drain(force=True).wait_complete()

    with promise("waiting-tasks-stop-at-once"):
        (first,), (second,) = (
            crashed.wait_ended(on=node, timeout=10),
            unstarted.wait_ended(on=node, timeout=10),
        )
        assert cluster.life_of(first).task.started_at < cluster.life_of(first).marked.at
        assert not cluster.life_of(second).tasks["app"].started_at
