"""A service leaves service discovery before its `shutdown_delay`, so that traffic can move away."""

import pytest

from drainproof import eventually, premise, promise


@pytest.mark.nomad(clients=2, exercises="deregisters-first", seconds=10)
@pytest.mark.parametrize("level", ["group", "task"])
def test_a_service_is_deregistered_before_its_shutdown_delay(cluster, level):
    """Intended but surprising: this holds only when the service and the delay are at the same level."""
    source, spare = cluster.nodes
    job = cluster.run("discoverable", on=source, level=level, shutdown_delay="3s")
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
