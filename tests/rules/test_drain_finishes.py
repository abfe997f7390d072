import pytest
from story import Story

RULE = "drain-finishes"


def draining(kind="service", **header):
    return Story(**header).job("web", kind).running("w", "web", "a").drain(0, "a")


def emptied(**header):
    return draining(**header).evict(1, "w").end(2, "w")


def stuck(fate):
    return [{"last_allocation": fate}]


@pytest.mark.parametrize(("moment", "verdict"), [(2.1, "held"), (5.9, "held"), (6.1, stuck("complete"))])
def test_an_empty_node_has_four_seconds(moment, verdict):
    assert emptied().complete(moment, "a").says(RULE) == verdict


def test_the_time_scale_stretches_that():
    assert emptied(time_scale=2).complete(9.9, "a").says(RULE) == "held"


def test_being_rescued_by_the_deadline_or_a_cancel_is_no_excuse():
    assert emptied().complete(60, "a", by_deadline=True).says(RULE) == stuck("complete")
    assert emptied().cancel(60, "a").says(RULE) == stuck("complete")


def test_the_clock_starts_with_the_last_allocation():
    story = emptied().job("work", "batch").running("b", "work", "a").end(50, "b", "failed")
    assert story.says(RULE, until=53.9) == "not exercised"
    assert story.says(RULE, until=54.1) == stuck("failed")


@pytest.mark.parametrize(
    ("story", "fate"),
    [
        (Story().drain(0, "a"), "none"),
        (draining("system"), "none"),
        (draining("sysbatch").end(2, "w"), "sysbatch"),
        (draining().change(2, "w", status="lost"), "lost"),
        (draining().job("web", at=1, purged=True).end(2, "w"), "job-purged"),
        (emptied().job("web", at=3, purged=True), "complete"),
        (draining().change(2, "w", status="removed"), "collected"),
        (
            Story().job("web").running("w", "web", "a").stop(-1, "w").drain(0, "a").end(2, "w"),
            "stopping-before-drain",
        ),
        (emptied().fault(1.5, "kill", "server-1").fault(1.6, "start", "server-1"), "stopping-at-election"),
        (emptied().job("x").running("y", "x", "b").mark(3.4, "y"), "ended-during-batch"),
        (emptied().job("x").running("y", "x", "b").mark(3.6, "y"), "complete"),
    ],
)
def test_each_way_to_be_stuck_has_its_own_signature(story, fate):
    assert story.says(RULE) == stuck(fate)


@pytest.mark.parametrize(("moment", "verdict"), [(63.9, "held"), (64.1, stuck("complete"))])
def test_servers_that_were_down_have_time_to_recover(moment, verdict):
    story = emptied().fault(3, "kill", "server-1").fault(40, "start", "server-1")
    assert story.complete(moment, "a").says(RULE) == verdict


@pytest.mark.parametrize("fault", [("kill", "a"), ("freeze", "b"), ("pause-scheduler", None), ("gc", None)])
def test_other_faults_are_no_excuse(fault):
    assert emptied().fault(1.5, *fault).says(RULE) == stuck("complete")


def test_nor_is_a_fault_that_comes_when_it_is_already_late():
    assert emptied().fault(6.1, "kill", "server-1").says(RULE) == stuck("complete")


@pytest.mark.parametrize(
    "story",
    [
        draining(),
        emptied().cancel(3, "a"),
        emptied(foreign_work=True),
        emptied().fault(3, "kill", "server-1"),
    ],
    ids=["still-waiting", "cancelled", "foreign-work", "no-server"],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"


@pytest.mark.parametrize(
    ("story", "fate"),
    [
        (draining().job("web", at=1, version=1).end(2, "w"), "complete"),
        (draining().stop(0.09, "w").end(2, "w"), "stopping-before-drain"),
        (draining().stop(0.11, "w").end(2, "w"), "complete"),
        (draining().stop(0.05, "w").change(2, "w", status="lost"), "lost"),
        (draining().fault(1, "start", "server-1").end(2, "w"), "complete"),
        (draining().fault(1, "start", "server-1").evict(30, "w").end(31, "w"), "complete"),
    ],
)
def test_a_known_signature_is_not_lent_to_a_case_that_only_resembles_it(story, fate):
    assert story.says(RULE) == stuck(fate)


def test_a_lost_allocation_that_is_reported_alive_again_holds_the_drain():
    story = Story().job("j").running("x", "j", "a").stop(-3, "x").end(-3, "x", "lost")
    story.change(-1, "x", status="running").drain(0, "a").end(20, "x")

    assert story.says("drain-finishes", until=23) == "not exercised"
    assert story.says("drain-finishes") == [{"last_allocation": "stopping-before-drain"}]
