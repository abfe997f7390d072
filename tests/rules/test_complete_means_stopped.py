import pytest
from story import Story

from drainproof.history.records import TaskSpec

RULE = "complete-means-stopped"


def draining(kind="service", **job):
    return Story().job("web", kind, **job).running("w", "web", "a").drain(0, "a")


def test_holds_when_the_allocation_ends_first():
    assert draining().evict(1, "w").end(2, "w").complete(2.01, "a").says(RULE) == "held"


def test_broken_while_an_allocation_is_stopping():
    assert draining().evict(1, "w").complete(2, "a").end(2.01, "w").says(RULE) == [{"allocation": "stopping"}]


@pytest.mark.parametrize("kind", ["service", "batch", "sysbatch"])
def test_broken_while_an_allocation_was_never_stopped(kind):
    assert draining(kind).complete(2, "a").says(RULE) == [{"allocation": "running"}]


def test_the_tasks_own_word_counts_against_nomads():
    story = draining().evict(1, "w").end(2, "w").complete(3, "a").note(3.1, "w", "alive")
    assert story.says(RULE) == [{"allocation": "complete", "poststop": False}]


@pytest.mark.parametrize(
    ("skew", "verdict"), [(0.5, "held"), (0.2, [{"allocation": "complete", "poststop": False}])]
)
def test_the_tasks_clock_may_be_ahead_by_the_skew(skew, verdict):
    story = Story(clock_skew=skew).job("web").running("w", "web", "a").drain(0, "a")
    assert story.evict(1, "w").end(2, "w").complete(3, "a").note(3.4, "w", "exit").says(RULE) == verdict


def test_a_poststop_task_counts_even_if_its_allocation_failed_before_the_drain():
    tasks = {"app": TaskSpec(kill_timeout=5), "after": TaskSpec(kill_timeout=5, hook="poststop")}
    story = Story().job("web", tasks=tasks).running("w", "web", "a").end(-1, "w", "failed")
    story.drain(0, "a").complete(0.1, "a").note(3, "w", "exit", task="after")
    assert story.says(RULE) == [{"allocation": "failed", "poststop": True}]


def test_a_lost_allocation_may_still_run():
    story = draining().change(1, "w", status="lost").complete(2, "a").note(9, "w", "alive")
    assert story.says(RULE) == "held"


def test_being_lost_later_is_no_excuse():
    assert draining().complete(2, "a").change(3, "w", status="lost").says(RULE) == [{"allocation": "running"}]


@pytest.mark.parametrize(
    "story",
    [
        draining("system").complete(1, "a"),
        draining(plugin=True).complete(1, "a"),
        draining().complete(1, "a", by_deadline=True),
        draining().cancel(1, "a"),
        draining(),
        Story().job("web").running("w", "web", "b").drain(0, "a").complete(1, "a"),
        Story().job("web").drain(0, "a").complete(1, "a").place(2, "w", "web", "a"),
        Story().job("web").running("w", "web", "a").end(-1, "w").drain(0, "a").complete(1, "a"),
    ],
    ids=[
        "system",
        "plugin",
        "deadline",
        "cancelled",
        "unfinished",
        "other-node",
        "placed-later",
        "ended-before",
    ],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"
