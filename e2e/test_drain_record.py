"""A node keeps a record of its last drain, and an event for each step."""

import time
from datetime import datetime

import pytest

from drainproof import consistently, eventually, promise

pytestmark = pytest.mark.nomad(clients=1, exercises="stays-closed", seconds=6)


def test_a_completed_drain_is_recorded_with_its_message_and_meta(cluster):
    (node,) = cluster.nodes
    cluster.run("service", on=node).wait_healthy()
    drain = node.next_drain()

    flags = ["-m", "kernel update", "-meta", "ticket=OPS 7=b", "-meta", "by=ci"]
    cluster.cli("node", "drain", "-enable", "-yes", "-detach", *flags, node.id).check()

    drain.wait_complete()
    with promise("drain-is-recorded"):
        assert node.last_drain
        assert node.last_drain.status == "complete"
        assert node.last_drain.meta == {"message": "kernel update", "ticket": "OPS 7=b", "by": "ci"}
        events = [message for message in node.events() if "drain" in message]
        assert list(dict.fromkeys(reversed(events)))[:2] == ["Node drain complete", "Node drain strategy set"]


def test_a_changed_and_cancelled_drain_is_recorded(cluster):
    (node,) = cluster.nodes
    cluster.run("batch", on=node).wait_healthy()

    node.drain(meta={"message": "kernel update"})
    with promise("drain-is-recorded"):
        assert node.last_drain
        assert node.last_drain.status == "draining"
    node.drain(deadline="2h")
    cluster.cli("node", "drain", "-disable", "-yes", "-m", "wrong node", node.id).check()

    with promise("drain-is-recorded"):
        eventually(lambda: node.last_drain.status == "canceled")
        assert node.last_drain.meta == {"message": "kernel update", "cancel_message": "wrong node"}
        events = [message for message in node.events() if "drain" in message]
        assert [message.split()[-1] for message in events[-3:]] == ["set", "updated", "disabled"]


def test_a_second_drain_has_a_record_of_its_own(cluster):
    (node,) = cluster.nodes
    first = node.drain(meta={"message": "kernel update"}).wait_complete()
    record = cluster.read(f"node/{node.id}")["LastDrain"]
    first.cancel(keep_ineligible=True)
    with promise("idle-cancel-leaves-the-record"):
        assert node.last_drain
        consistently(lambda: node.last_drain.status == "complete" and not node.eligible, duration=1.1)

    node.drain().wait_complete()

    with promise("drain-is-recorded"):
        assert node.last_drain.meta == {}
        assert cluster.read(f"node/{node.id}")["LastDrain"]["StartedAt"] > record["StartedAt"]


def test_a_change_of_eligibility_is_recorded_and_moves_nothing(cluster):
    (node,) = cluster.nodes
    node.drain().wait_complete()
    node.set_eligible(True)
    job = cluster.run("service")
    job.wait_healthy()

    node.set_eligible(False)

    with promise("eligibility-is-recorded"):
        assert [event.split()[3] for event in node.events() if "marked as" in event] == [
            "eligible",
            "ineligible",
        ]
        assert node.last_drain
        assert node.last_drain.status == "complete"
    with promise("cordon-moves-nothing"):
        job.update()
        consistently(job.running, duration=1.5)


@pytest.mark.nomad(needs=["own-cluster"], seconds=9)
@pytest.mark.parametrize("ending", ["complete", "canceled"])
def test_the_record_says_when_the_drain_began_and_ended(cluster, ending):
    (node,) = cluster.nodes
    job = cluster.run("batch")
    job.wait_running()
    drain = node.drain(deadline="1h")
    consistently(job.running, duration=2.5)
    ended_after = time.time()

    if ending == "complete":
        node.drain(force=True).wait_complete()
    else:
        drain.cancel()

    with promise("times-are-recorded"):  # Nomad rounds them down to a second
        assert node.last_drain
        record = eventually(lambda: node.last_drain.status == ending and node.last_drain)
        assert record.started_at == pytest.approx(drain.started_at - 0.5, abs=1.5)
        assert ended_after - 1 <= record.updated_at <= time.time()
        stamps = [datetime.fromisoformat(e["Timestamp"]) for e in cluster.read(f"node/{node.id}")["Events"]]
        assert ended_after - 1 <= stamps[-1].timestamp() <= time.time()
