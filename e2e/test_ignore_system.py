"""A drain stops system jobs last, or with `-ignore-system` not at all."""

import pytest

from drainproof import consistently, promise

pytestmark = pytest.mark.nomad(clients=2, exercises="system-last")


@pytest.mark.parametrize("via", [pytest.param("cli", marks=pytest.mark.core), "api"])
def test_ignore_system_leaves_system_jobs_running(cluster, via):
    source, spare = cluster.nodes
    system = cluster.run("system")
    service = cluster.run("service", on=source)
    before = {allocation.id for allocation in system.wait_healthy(on=[source, spare])}
    service.wait_healthy(on=source)

    source.drain(ignore_system=True, via=via).wait_complete()

    service.wait_healthy(on=spare)
    with promise("system-jobs-stay"):
        # Longer than the drainer's batch of 1 s, so that a late stop would show.
        consistently(lambda: {allocation.id for allocation in system.running()} == before, duration=1.5)


@pytest.mark.parametrize("via", ["cli", "api"])
def test_system_jobs_stop_after_the_service(cluster, via):
    source, spare = cluster.nodes
    system = cluster.run("system")
    service = cluster.run("service", on=source, stop_seconds=1)
    evicted, untouched = system.wait_healthy(on=source)[0], system.wait_healthy(on=spare)[0]
    (old,) = service.wait_healthy(on=source)

    source.drain(via=via).wait_complete()

    service.wait_healthy(on=spare)
    with promise("system-jobs-stop"):
        system.wait_ended(on=source, timeout=10)
        assert [allocation.id for allocation in system.running()] == [untouched.id]
    with promise("drain-waits-for-tasks"):
        assert cluster.life_of(evicted).task.signalled_at
        assert cluster.life_of(old).task.exited_at
        assert cluster.life_of(evicted).task.signalled_at > cluster.life_of(old).task.exited_at
