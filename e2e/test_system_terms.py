"""Whether system jobs stay is decided by the drain's latest terms, however the drain ends."""

import pytest

from drainproof import consistently, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="system-last", seconds=10)


def system_job_and_work(cluster):
    jobs = cluster.run("system"), cluster.run("batch")
    for job in jobs:
        job.wait_healthy()
    return jobs


@pytest.mark.parametrize("ignore", [True, False], ids=["ignored", "stopped"])
@pytest.mark.parametrize("ending", [{"force": True}, {"deadline": 1}], ids=["force", "deadline"])
def test_the_latest_terms_decide(cluster, ending, ignore):
    (node,) = cluster.nodes
    system, work = system_job_and_work(cluster)
    node.drain(ignore_system=not ignore)

    node.drain(ignore_system=ignore, **ending).wait_complete()

    work.wait_ended()
    with promise("latest-terms-decide"):
        consistently(system.running, duration=1) if ignore else system.wait_ended(timeout=10)


def test_an_evaluation_during_a_drain_does_not_stop_a_system_job(cluster):
    (node,) = cluster.nodes
    system, work = system_job_and_work(cluster)
    drain = node.drain(ignore_system=True)

    system.update()

    with promise("system-jobs-stay"):
        consistently(system.running, duration=1.5)
        work.stop()
        drain.wait_complete()
        assert system.running()
