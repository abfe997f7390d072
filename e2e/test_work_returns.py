"""Work that a drain took away, or kept away, comes back however the room for it appears."""

import pytest

from drainproof import consistently, eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="work-returns", seconds=9)


@pytest.mark.parametrize("when", ["during", "after"])
def test_disabling_a_drain_brings_work_back(cluster, when):
    (node,) = cluster.nodes
    system, service = cluster.run("system"), cluster.run("service")
    holder = cluster.run("batch", seconds=3600 if when == "during" else 0)
    system.wait_healthy()
    service.wait_healthy()
    eventually(lambda: holder.running() if when == "during" else holder.wait_ended())
    drain = node.drain()
    service.wait_ended()
    if when == "after":
        drain.wait_complete()
        system.wait_ended()
    latecomer = cluster.run("system")
    with premise("nothing can be placed"):
        consistently(lambda: not latecomer.allocations(), duration=0.5)

    drain.cancel()

    with promise("blocked-work-starts"):
        service.wait_running(timeout=10)
    with promise("system-job-returns"):
        system.wait_running(timeout=10)
    with promise("new-system-job-arrives"):
        latecomer.wait_running(timeout=10)


@pytest.mark.nomad(needs=["own-cluster"])
def test_a_new_node_takes_the_work_that_had_no_room(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", count=2, max_parallel=2)
    job.wait_healthy()
    node.drain().wait_complete()
    with premise("nothing has been replaced"):
        assert len(job.wait_ended()) == 2

    newcomer = cluster.add_node()

    with promise("blocked-work-starts"):
        job.wait_running(on=newcomer, count=2, timeout=15)


@pytest.mark.nomad(clients=2, seconds=16)
def test_work_returns_while_a_canary_awaits_promotion(cluster):
    source, spare = cluster.nodes
    job = cluster.run("custom", on=source, groups={"app": {"count": 2}})
    job.wait_healthy(on=source)
    spare.set_eligible(False)
    job.update(on=source, release=2, groups={"app": {"count": 2, "canary": 1}})
    with premise("a healthy canary awaits promotion"):
        eventually(lambda: any(a.canary and a.healthy for a in job.running()))
    source.drain(force=True).wait_complete()
    job.wait_ended(on=source)

    spare.set_eligible(True)

    with promise("returns-beside-a-canary"):
        job.wait_running(on=spare, count=2, timeout=7)


@pytest.mark.nomad(seconds=14)
def test_work_returns_after_a_failed_deployment(cluster):
    (node,) = cluster.nodes
    job = cluster.run("custom")
    job.wait_healthy()
    job.update(release=2, groups={"app": {"canary": 1}})
    with premise("a canary awaits promotion"):
        eventually(lambda: any(a.canary for a in job.running()))
    job.fail_deployment()
    node.drain(force=True).wait_complete()
    job.wait_ended()

    node.set_eligible(True)

    with promise("returns-after-a-failed-deployment"):
        job.wait_running(timeout=7)


def finished_on_one_node(cluster):
    """Sysbatch work that has finished and been collected on the first node, and still runs on the second."""
    done, busy = cluster.nodes
    seconds = f'$([ "${{node.unique.id}}" = {busy.id} ] && echo 3600 || echo 0)'
    job = cluster.run("custom", type="sysbatch", tasks={"app": {"seconds": seconds}})
    job.wait_running(on=busy)
    job.wait_ended(on=done)
    cluster.collect_garbage()
    return job


@pytest.mark.nomad(clients=2, needs=["own-cluster"], exercises="runs-once")
@pytest.mark.parametrize("ending", ["cancelled", "forced"])
def test_another_nodes_drain_does_not_repeat_finished_work(cluster, ending):
    done, busy = cluster.nodes
    job = finished_on_one_node(cluster)

    drain = busy.drain(force=ending == "forced")
    drain.cancel() if ending == "cancelled" else drain.wait_complete()

    with promise("finished-work-stays-finished"):
        consistently(lambda: len(job.allocations(on=done)) == 1, duration=2)


@pytest.mark.nomad(exercises="deadline-honoured")
def test_batch_work_that_is_queued_again_is_not_forgotten(cluster):
    """New releases do not replace drained batch work. One that sets out to must go through with it."""
    (node,) = cluster.nodes
    job = cluster.run("batch")
    job.wait_running()
    node.drain(force=True).wait_complete()
    job.wait_ended()

    node.set_eligible(True)
