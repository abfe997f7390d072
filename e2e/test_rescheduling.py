"""Work that fails on a node that is then drained waits for room, and keeps its history."""

import json
import signal

import pytest

from drainproof import eventually, premise, promise

pytestmark = pytest.mark.nomad(clients=1, needs=["own-cluster"], exercises="drain-finishes", seconds=12)


def crash(cluster, job):
    (allocation,) = job.wait_healthy()
    eventually(lambda: cluster.life_of(allocation).task.noted("start"))
    cluster.cli("alloc", "signal", "-s", "SIGUSR1", allocation.id).check()
    with premise("the allocation has failed"):
        assert [ended.status for ended in job.wait_ended()] == ["failed"]


def test_a_reschedule_that_had_to_wait_for_a_drained_node_still_counts(cluster):
    (node,) = cluster.nodes
    job = cluster.run("choosy")
    crash(cluster, job)
    node.drain().wait_complete()
    with premise("there is no room when the reschedule is due"):
        eventually(job.blocked)

    node.set_eligible(True)

    with promise("failed-work-is-rescheduled"):
        (new,) = job.wait_running()
    with promise("delayed-reschedule-counts"):
        assert new.reschedules == 1


@pytest.mark.nomad(clients=2, seconds=20)
def test_failed_work_that_found_no_room_goes_to_a_drained_node_that_reopens(cluster):
    home, spare = cluster.nodes
    spare.drain().wait_complete()
    job = cluster.run("choosy", cpu=6000)
    crash(cluster, job)
    with premise("other work has taken its room when the reschedule is due"):
        cluster.run("choosy", cpu=6000).wait_running(on=home)
        eventually(job.blocked)

    spare.set_eligible(True)

    with promise("failed-work-is-rescheduled"):
        job.wait_running(on=spare, timeout=10)


def test_a_job_is_never_dead_while_it_waits_to_be_rescheduled(cluster):
    """The status may be wrong for only an instant, so this reads Nomad's events."""
    (node,) = cluster.nodes
    events = cluster.cli("operator", "api", "/v1/event/stream?topic=Job&index=1")
    job = cluster.run("choosy")
    crash(cluster, job)
    node.drain().wait_complete()
    eventually(job.blocked)

    events.signal(signal.SIGKILL)

    frames = [json.loads(line) for line in events.wait().output.splitlines()]
    jobs = [event["Payload"]["Job"] for frame in frames for event in frame.get("Events", ())]
    statuses = [told["Status"] for told in jobs if (told["Namespace"], told["ID"]) == (job.namespace, job.id)]
    with premise("the events follow the job from running to waiting"):
        assert "running" in statuses and statuses[-1] == "pending"
    with promise("waiting-job-is-not-dead"):
        assert "dead" not in statuses
