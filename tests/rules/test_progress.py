"""drain-advances, health-waits, stays-closed, only-drained-nodes and lost-means-down."""

import pytest
from story import Story

NOT_MARKED, NOT_STOPPED = [{"fault": "not-marked"}], [{"fault": "not-stopped"}]


def draining(max_parallel=1, **job):
    story = Story(version=2).job("j", count=2, max_parallel=max_parallel, **job)
    return story.running("x", "j", "a").running("y", "j", "a").drain(0, "a")


def replaced(healthy=True, **job):
    story = draining(**job).evict(1, "x").place(1.02, "z", "j", "b", previous_id="x")
    return story.start(2, "z", healthy=healthy)


@pytest.mark.parametrize(
    ("story", "verdict"),
    [
        (replaced().evict(3, "y"), "held"),
        (replaced(healthy=None), "held"),
        (draining(), NOT_MARKED),
        (replaced(), NOT_MARKED),
        (replaced(healthy=False), NOT_MARKED),
        (replaced().evict(7.9, "y"), "held"),
        (replaced().evict(8.1, "y"), NOT_MARKED),
        (draining(max_parallel=2).evict(1, "x"), NOT_MARKED),
        (replaced().change(3, "z", status="unknown"), NOT_MARKED),
        (draining(max_parallel=2).end(0.3, "x", "failed").evict(6.2, "y"), "held"),
        (draining(max_parallel=2).end(0.3, "x", "failed").evict(6.4, "y"), NOT_MARKED),
        (draining(max_parallel=0), "not exercised"),
        (draining(max_parallel=0).place(1, "z", "j", "b").start(2, "z"), NOT_MARKED),
        (replaced().cancel(3, "a"), "held"),
        (replaced().fault(3, "kill", "server-1"), "held"),
        (draining().mark(1, "x"), NOT_STOPPED),
        (draining().fault(0.5, "pause-scheduler").mark(1, "x"), "held"),
    ],
)
def test_drain_advances(story, verdict):
    assert story.says("drain-advances") == verdict


@pytest.mark.parametrize(
    ("at", "deploying", "verdict"), [(5, False, "held"), (4.9, False, [{}]), (3, True, "not exercised")]
)
def test_health_waits(at, deploying, verdict):
    story = replaced(healthy=None, group={"min_healthy_time": 3})
    assert story.change(at, "z", healthy=True, in_deployment=deploying).says("health-waits") == verdict


def test_stays_closed():
    assert draining().complete(1, "a").change(2, "a", eligible=True).says("stays-closed") == "held"
    assert draining().cancel(1, "a").says("stays-closed") == "held"
    assert draining().change(1, "a", eligible=True).says("stays-closed") == [{"drain": "running"}]
    reopened = draining().complete(1, "a").change(1, "a", eligible=True)
    assert reopened.says("stays-closed") == [{"drain": "complete"}]


def test_only_drained_nodes():
    rule, broken = "only-drained-nodes", [{"job_type": "service"}]
    assert draining().cancel(0.5, "a").evict(1, "x").says(rule) == "held"
    assert draining().cancel(0.5, "a").evict(6, "x").says(rule) == broken
    assert draining().running("z", "j", "b").evict(1, "z").says(rule) == broken
    assert (
        draining().running("z", "j", "b").change(1, "z", marked=True, by_hand=True).says(rule)
        == "not exercised"
    )


def test_lost_means_down():
    rule = "lost-means-down"
    assert draining().end(2, "x", "lost").says(rule) == [{"job_type": "service"}]
    assert (
        draining()
        .change(1, "a", status="down")
        .change(1.5, "a", status="ready")
        .end(2, "x", "lost")
        .says(rule)
        == "held"
    )
    assert draining().change(1, "a", status="purged").end(2, "x", "lost").says(rule) == "held"
