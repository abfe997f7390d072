"""work-returns and placement-fits."""

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof.history.records import Deployment, Evaluation, Fit, Misfit, Reschedule, Room
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.work_returns import undecided

ONCE = {"reschedule": Reschedule(attempts=1, delay=10, max_delay=10)}
QUIET = "not exercised"


def running(kind="service", state=None, **job):
    return Story().job("j", kind, **job).running("old", "j", "a", slot=0, **state or {})


def evicted(kind="service", **job):
    return running(kind, **job).drain(0, "a").evict(1, "old").end(2, "old").complete(2.1, "a")


def lost(kind="service", **job):
    return running(kind, **job).change(1, "a", status="down").change(2, "old", desired="stop", status="lost")


def cut_off(**group):
    story = running(group={"lost_after": 3600} | group).change(1, "a", status="disconnected")
    return story.change(2, "old", status="unknown")


def failed(kind="service", state=None, group=ONCE):
    return running(kind, state, group=group).end(2, "old", "failed")


def failed_replacement():
    story = cut_off(**ONCE).place(12, "new", "j", "b", slot=0, previous_id="old", reschedules=1)
    return story.end(13, "new", "failed")


def room(at, fits=True, node=""):
    return Room(at=EPOCH + at, namespace="default", job_id="j", group="g", node_id=node, fits=fits)


def fit(at, nodes="abc"):
    return Fit(at=EPOCH + at, namespace="default", job_id="j", group="g", suited=(), with_room=tuple(nodes))


def deployment(status, canaries=0):
    return Deployment(
        at=EPOCH - 5, index=0, id="d", job_id="j", job_version=0, status=status,
        unpromoted=bool(canaries), canaries={"g": canaries} if canaries else {},
    )  # fmt: skip


def unplaced(at):
    return Evaluation(
        at=EPOCH + at, index=0, id="e", job_id="j", trigger="", status="blocked", unplaced=("g",)
    )


def short(after, job_type="service", short_of="count"):
    return [{"job_type": job_type, "short_of": short_of, "after": after}]


def canary(name="new", at=-4):
    return running().add(deployment("running", 1)).place(at, name, "j", "b", slot=0, canary=True)


CASES = {
    "back": (evicted().place(3, "new", "j", "b", slot=0).start(4, "new").add(fit(30)), "held"),
    "by-the-dry-run": (evicted().add(room(8)), short("drain")),
    "by-our-reckoning": (evicted().add(room(8, fits=False)).add(fit(8)), short("drain")),
    "one-of-two": (evicted(count=2).place(3, "new", "j", "b", slot=0).add(fit(9)), short("drain")),
    "no-room": (evicted().add(room(8, fits=False)).add(fit(8, "")), QUIET),
    "room-on-a-closed-node": (evicted().add(fit(8, "a")), QUIET),
    "room-has-gone": (evicted().add(fit(8)).add(fit(9, "")), QUIET),
    "too-soon": (evicted().add(room(6.9)).add(fit(6.9)), QUIET),
    "node-just-opened": (evicted().change(5, "b", eligible=True).add(fit(9, "b")).add(room(9)), QUIET),
    "another-node-changed": (evicted().change(5, "c", eligible=True).add(fit(9)), short("drain")),
    "room-just-freed": (evicted().job("k").running("x", "k", "b").end(5, "x").add(fit(9, "b")), QUIET),
    "client-just-started": (evicted().fault(2, "kill", "b").fault(3, "start", "b").add(fit(9, "b")), QUIET),
    "meta-just-changed": (evicted().act(5, "cli", "node meta apply").add(fit(9)), QUIET),
    "another-command": (evicted().act(5, "cli", "job status").add(fit(9)), short("drain")),
    "paused": (evicted().fault(2, "pause-scheduler").add(fit(30)), QUIET),
    "stopped": (evicted().job("j", at=2, stopped=True).add(fit(30)), QUIET),
    "template": (Story().job("j", "batch", template=True).add(fit(30)), QUIET),
    "never-placed": (Story().job("j", "batch").add(fit(30)), short("other", "batch")),
    "system": (evicted("system").change(3, "a", eligible=True).add(fit(9, "a")), short("drain", "system")),
    "system-on-a-new-node": (running("system").add(fit(9, "b")), short("other", "system")),
    "system-stopped-by-hand": (
        running("system")
        .change(1, "old", marked=True, by_hand=True)
        .stop(1.1, "old")
        .end(2, "old")
        .add(fit(30, "a")),
        QUIET,
    ),
    "sysbatch": (running("sysbatch").add(fit(9)), QUIET),
    "lost": (lost().add(fit(9)), short("lost-node")),
    "lost-batch": (
        lost("batch").change(3, "old", status="complete").add(fit(9)),
        short("lost-node", "batch"),
    ),
    "lost-and-back": (lost().place(2, "new", "j", "b", slot=0).start(3, "new"), "held"),
    "left-on-a-dead-node": (running().change(1, "a", status="down").add(fit(9)), short("lost-node")),
    "not-to-be-replaced": (lost(group={"replaces_unreachable": False}).add(fit(90)), QUIET),
    "still-stopping-alone": (lost(group={"stop_after": 20}).add(fit(31)), QUIET),
    "has-stopped-alone": (lost(group={"stop_after": 20}).add(fit(33)), short("lost-node")),
    "cut-off": (cut_off(**ONCE).add(fit(18)), short("lost-node")),
    "cut-off-in-its-delay": (cut_off(**ONCE).add(fit(16)), QUIET),
    "expired-after-its-replacement-failed": (
        failed_replacement().change(20, "old", desired="stop", status="lost").add(fit(90)),
        QUIET,
    ),
    "stopped-for-a-failed-replacement": (
        failed_replacement().change(20, "old", status="running").stop(21, "old").end(22, "old").add(fit(90)),
        short("lost-node"),
    ),
    "failed": (failed().add(fit(18)), short("failure")),
    "failed-in-its-delay": (failed().add(fit(16)), QUIET),
    "failed-for-good": (failed(state={"reschedules": 1}).add(fit(90)), QUIET),
    "failed-by-an-unknown-policy": (failed(group={}).add(fit(90)), QUIET),
    "failed-system": (failed("system").add(fit(90, "a")), QUIET),
    "failed-in-a-deployment": (
        failed(state={"in_deployment": True}).add(deployment("running")).add(fit(90)),
        QUIET,
    ),
    "failed-and-let-go": (
        failed(state={"in_deployment": True, "rescheduling": True}).add(deployment("running")).add(fit(90)),
        short("failure"),
    ),
    "service-that-ended": (running().end(2, "old").add(fit(9)), short("other")),
    "batch-that-ended": (running("batch").end(2, "old").add(fit(30)), QUIET),
    "out-of-time": (running().change(2, "old", status="complete", timed_out=True).add(fit(30)), QUIET),
    "drained-batch": (evicted("batch").add(fit(30)), QUIET),
    "drained-batch-that-was-queued": (
        evicted("batch").add(unplaced(1.1)).add(fit(30)),
        short("drain", "batch"),
    ),
    "batch-stopped-by-hand-and-then-drained": (
        running("batch")
        .change(1, "old", marked=True, by_hand=True)
        .stop(1.1, "old")
        .add(unplaced(1.1))
        .add(replace(unplaced(1.2), id="f", trigger="node-drain", status="complete", unplaced=()))
        .end(2, "old")
        .add(fit(30)),
        QUIET,
    ),
    "paused-deployment": (evicted().add(deployment("paused")).add(fit(30)), QUIET),
    "has-its-canary": (canary().add(fit(30)), QUIET),
    "drained-canary": (
        canary().evict(1, "new").end(2, "new").add(fit(9)),
        short("drain", short_of="canaries"),
    ),
    "canary-is-no-stand-in": (canary().evict(1, "old").end(2, "old").add(fit(9)), short("drain")),
    "new-slot-awaits-promotion": (canary().job("j", at=-4.5, count=2).add(fit(30)), QUIET),
}


@pytest.mark.parametrize("case", CASES)
def test_work_returns(case):
    story, verdict = CASES[case]
    assert story.says("work-returns") == verdict


def test_a_servers_restart_is_an_excuse_only_until_it_is_seen_at_work():
    def restarted():
        return evicted().fault(2.5, "kill", "server-1").fault(4, "start", "server-1")

    def at_work():
        done = Evaluation(at=EPOCH + 7, index=99, id="e", job_id="k", trigger="", status="complete")
        return restarted().job("k", at=6.9, count=0).add(done)

    assert restarted().add(fit(20)).says("work-returns") == QUIET
    assert at_work().add(fit(11)).says("work-returns") == QUIET
    assert at_work().add(fit(15)).says("work-returns") == short("drain")


def test_it_says_how_long_a_trial_has_to_wait_for_its_verdict():
    assert list(undecided(Timeline(evicted().add(fit(3)).history(3)))) == [EPOCH + 7]
    assert list(undecided(Timeline(evicted().add(fit(3, "a")).history(3)))) == []


def test_placement_fits():
    misfit = Misfit(at=EPOCH + 9, allocation_id="old", lacking="memory")

    assert running().says("placement-fits") == QUIET
    assert running().add(fit(9)).says("placement-fits") == "held"
    assert running().add(fit(9)).add(misfit).add(misfit).says("placement-fits") == [{"lacking": "memory"}]
