"""A service leaves service discovery before its `shutdown_delay`, so that traffic can move away."""

import pytest

from drainproof import eventually, premise, promise

consul = pytest.mark.nomad(profile="consul")


@pytest.mark.nomad(clients=2, exercises="deregisters-first", seconds=10)
@pytest.mark.parametrize(
    ("level", "provider"),
    [
        pytest.param("group", "nomad", id="group"),
        pytest.param("task", "nomad", id="task"),
        pytest.param("group", "consul", id="group-consul", marks=consul),
        pytest.param("task", "consul", id="task-consul", marks=consul),
    ],
)
def test_a_service_is_deregistered_before_its_shutdown_delay(cluster, level, provider):
    """Intended but surprising: this holds only when the service and the delay are at the same level."""
    source, spare = cluster.nodes
    job = cluster.run("discoverable", on=source, level=level, provider=provider, shutdown_delay="3s")
    (old,) = job.wait_healthy(on=source)
    with premise("the service is registered"):
        eventually(job.services)

    source.drain().wait_complete()

    job.wait_healthy(on=spare)
    life = cluster.life_of(old)
    with premise("the task noted its stop signal"):
        assert life.task.signalled_at
    with promise("deregistered-first"):
        assert life.deregistered
        assert life.task.ran_until(life.deregistered.at + 1.5)


@pytest.mark.nomad(clients=2, needs=["own-cluster"], exercises="deregisters-first", seconds=18)
def test_services_leave_first_after_a_restart_in_place_and_under_interpolated_names(cluster):
    source, _ = cluster.nodes
    groups = {"app": {"services": 1, "shutdown_delay": "3s", "restarts": 1}}
    tasks = {"app": {"services": 1, "shutdown_delay": "3s", "suffix": "-${NOMAD_ALLOC_INDEX}"}}
    job = cluster.run("custom", on=source, groups=groups, tasks=tasks)
    (old,) = job.wait_healthy(on=source)
    job.restart_allocation(old)
    with premise("it runs again, with both services"):
        eventually(lambda: [a.tasks["app"].restarts for a in job.running()] == [1])
        eventually(lambda: [s[-1].registered for s in cluster.life_of(old).services.values()] == [True, True])

    source.drain().wait_complete()

    job.wait_ended(on=source)
    life = cluster.life_of(old)
    with promise("deregistered-first"):
        assert life.stopped
        assert life.task.ran_until(life.stopped.at + 5)
        assert all(life.task.ran_until(events[-1].at + 1.5) for events in life.services.values())


@pytest.mark.nomad(clients=1, exercises=["delay-comes-first", "deregisters-first"], seconds=9)
def test_a_restart_waits_for_the_shutdown_delay(cluster):
    """The rules compare the restart with the drain that follows it."""
    (node,) = cluster.nodes
    job = cluster.run("custom", tasks={"app": {"services": 1, "shutdown_delay": "3s"}})
    (allocation,) = job.wait_healthy()
    eventually(job.services)

    job.restart_allocation(allocation)

    with promise("task-restarts"):
        eventually(lambda: [note.what for note in cluster.life_of(allocation).notes].count("prepared") == 2)
        eventually(job.services)
    node.drain().wait_complete()


@pytest.mark.nomad(clients=1, exercises=["delay-comes-first", "deregisters-first"], seconds=10)
def test_the_end_of_a_leader_gives_the_other_tasks_their_delays(cluster):
    (node,) = cluster.nodes
    settings = {"services": 1, "shutdown_delay": "2s"}
    tasks = {"leader": {"leader": True, "seconds": 3}, "app": settings}
    job = cluster.run("custom", type="batch", groups={"app": settings}, tasks=tasks)
    (allocation,) = job.wait_running()

    node.drain().wait_complete()

    with promise("leader-ends-its-group"):
        assert cluster.life_of(allocation).tasks["app"].signalled_at
