import pytest
from story import Story

RULE = "max-parallel"
TOO_FAST = [{"earlier_mark_pending": False}]


def three(max_parallel=1, nodes="aaa", kind="service", header=None, plugin=False, **drain):
    story = Story(**header or {}).job("web", kind, count=3, max_parallel=max_parallel, plugin=plugin)
    for name, node in zip("xyz", nodes, strict=True):
        story.running(name, "web", node)
    for node in sorted(set(nodes)):
        story.drain(0, node, **drain)
    return story


def replaced(story, at, healthy=True):
    return story.place(at, "new", "web", "c").start(at + 0.5, "new", healthy=healthy)


@pytest.mark.parametrize("healthy", [True, False])
def test_the_next_mark_may_follow_once_a_replacements_health_is_set(healthy):
    assert replaced(three().evict(1, "x"), 1.1, healthy).evict(3, "y").says(RULE) == "held"


def test_broken_while_the_replacements_health_is_not_set():
    assert replaced(three().evict(1, "x"), 1.1, healthy=None).evict(3, "y").says(RULE) == TOO_FAST


def test_health_that_comes_after_the_mark_is_too_late():
    assert replaced(three().evict(1, "x").evict(3, "y"), 2.6).says(RULE) == TOO_FAST


@pytest.mark.parametrize(("marks", "verdict"), [("xy", "held"), ("xyz", TOO_FAST)])
def test_a_wave_is_at_most_max_parallel(marks, verdict):
    assert three(max_parallel=2).mark(1, *marks).says(RULE) == verdict


def test_nodes_share_the_allowance():
    assert three(nodes="abb").evict(1, "x").evict(3, "y").says(RULE) == TOO_FAST


def test_a_mark_counts_before_the_scheduler_has_acted_on_it():
    assert three().mark(1, "x").mark(3, "y").says(RULE) == [{"earlier_mark_pending": True}]


@pytest.mark.parametrize(("stopped_at", "pending"), [(1.8, True), (1.7, False)])
def test_what_counts_is_whether_it_had_acted_when_the_drainer_decided(stopped_at, pending):
    story = three().mark(1, "x").stop(stopped_at, "x").mark(3, "y")
    assert story.says(RULE) == [{"earlier_mark_pending": pending}]


@pytest.mark.parametrize(("failed_at", "verdict"), [(7.6, "held"), (7.4, TOO_FAST)])
def test_the_drainer_cannot_know_of_a_failure_after_it_has_decided(failed_at, verdict):
    assert three().end(failed_at, "z", "failed").mark(10, "x").says(RULE) == verdict


@pytest.mark.parametrize(("forced_at", "verdict"), [(7.6, "held"), (7.4, TOO_FAST)])
def test_nor_of_work_that_another_nodes_deadline_ends(forced_at, verdict):
    story = three(nodes="aab").drain(forced_at - 1, "b", force=True).evict(forced_at, "z")
    assert story.mark(10, "x").says(RULE) == verdict


@pytest.mark.parametrize(("scaled_at", "verdict"), [(7, "held"), (6, TOO_FAST)])
def test_nor_of_a_new_count(scaled_at, verdict):
    assert three().job("web", at=scaled_at, count=9, version=1).mark(10, "x").says(RULE) == verdict


def test_a_later_version_is_no_excuse():
    assert three().mark(1, "x", "y").job("web", at=2, count=1, version=1).says(RULE) == TOO_FAST


def test_groups_and_jobs_do_not_cover_for_each_other():
    story = three().job("other", count=1).running("o", "other", "b")
    assert story.mark(1, "x", "y").says(RULE) == TOO_FAST


def test_a_deadline_excuses_only_marks_after_it():
    assert three(deadline=5).mark(4.9, "x", "y").says(RULE) == TOO_FAST
    assert three(deadline=5).mark(5.1, "x", "y").says(RULE) == "not exercised"
    assert three(deadline=5, header={"clock_skew": 1}).mark(4.1, "x", "y").says(RULE) == "not exercised"


def test_a_deadline_that_was_lifted_excuses_nothing():
    assert three(deadline=5).drain(1, "a", deadline=500).mark(6, "x", "y").says(RULE) == TOO_FAST


def test_a_mark_that_lands_just_after_a_cancel_is_still_the_drains():
    assert three().cancel(0.5, "a").mark(1, "x", "y").says(RULE) == TOO_FAST


@pytest.mark.parametrize(
    "story",
    [
        three(force=True).mark(1, "x", "y", "z"),
        three(max_parallel=3).mark(1, "x", "y", "z"),
        three(kind="batch").mark(1, "x", "y"),
        three(plugin=True).mark(1, "x", "y"),
        three().cancel(1, "a").mark(9, "x", "y"),
    ],
    ids=["force", "nothing-to-keep", "batch", "plugin", "stopped-by-hand"],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"


def test_a_forced_drain_excuses_its_marks_even_if_another_has_replaced_it():
    assert (
        three(force=True).cancel(0.3, "a").drain(0.4, "a").mark(1, "x", "y", "z").says(RULE)
        == "not exercised"
    )
