import pytest
from story import Story

RULE = "system-last"


def draining(kind="system", plugin=False, **drain):
    story = (
        Story().job("web").running("w", "web", "a").job("sys", kind, plugin=plugin).running("s", "sys", "a")
    )
    return story.drain(0, "a", **drain)


def emptied(**settings):
    return draining(**settings).evict(1, "w").end(2, "w")


BOTH_KINDS = pytest.mark.parametrize(
    "last", [{}, {"kind": "service", "plugin": True}], ids=["system", "plugin"]
)


@BOTH_KINDS
def test_holds_when_marked_after_the_rest_have_ended(last):
    assert emptied(**last).mark(2.1, "s").complete(2.2, "a").says(RULE) == "held"


@BOTH_KINDS
def test_broken_while_the_rest_still_stop(last):
    story = draining(**last).evict(1, "w").mark(1.9, "s").end(2, "w")
    assert story.says(RULE) == [{"fault": "too-early", "others": "stopping"}]


def test_broken_before_the_rest_were_told_to_stop():
    assert draining().mark(1, "s").evict(2, "w").says(RULE) == [{"fault": "too-early", "others": "running"}]


def test_a_stop_without_a_mark_counts_too():
    assert draining().stop(1, "s").says(RULE) == [{"fault": "too-early", "others": "running"}]


@pytest.mark.parametrize("change", [{"version": 1}, {"stopped": True}])
def test_unless_its_job_had_changed_by_then(change):
    assert draining().job("sys", "system", at=0.5, **change).stop(1, "s").says(RULE) == "not exercised"
    assert draining().stop(1, "s").job("sys", "system", at=2, **change).says(RULE) != "not exercised"


def test_or_its_client_was_lost():
    story = draining().change(1, "s", desired="stop", status="lost").complete(2, "a")
    assert story.says(RULE) == "not exercised"


@pytest.mark.parametrize("terms", [{"force": True}, {"deadline": 0.5}])
def test_at_a_deadline_all_go_together(terms):
    assert draining(**terms).mark(1, "w", "s").says(RULE) == "held"


@BOTH_KINDS
def test_broken_when_it_is_never_stopped(last):
    assert emptied(**last).complete(3, "a").says(RULE) == [{"fault": "left-running"}]


def test_a_mark_after_completion_is_too_late():
    assert emptied().complete(3, "a").mark(4, "s").says(RULE) == [{"fault": "left-running"}]


def test_ignore_system_leaves_it():
    assert emptied(ignore_system=True).complete(3, "a").says(RULE) == "held"


@pytest.mark.parametrize("force", [False, True])
def test_broken_when_ignore_system_is_ignored(force):
    assert emptied(ignore_system=True, force=force).mark(3, "s").says(RULE) == [{"fault": "not-ignored"}]


def test_ignore_system_does_not_spare_a_plugin_that_is_a_service():
    plugin = {"kind": "service", "plugin": True, "ignore_system": True}
    assert emptied(**plugin).mark(3, "s").says(RULE) == "held"
    assert emptied(**plugin).complete(3, "a").says(RULE) == [{"fault": "left-running"}]


def test_only_the_terms_of_the_time_count():
    assert emptied().drain(3, "a", ignore_system=True).mark(3.5, "s").says(RULE) == "held"
    assert emptied().drain(3, "a", ignore_system=True).mark(9, "s").says(RULE) == [{"fault": "not-ignored"}]
    assert emptied(ignore_system=True).drain(3, "a").complete(9, "a").says(RULE) == [
        {"fault": "left-running"}
    ]


@pytest.mark.parametrize(
    "story",
    [
        draining(),
        draining().cancel(1, "a"),
        Story().job("sys", "system").running("s", "sys", "a").drain(0, "a").mark(0.1, "s").complete(0.2, "a"),
        Story().job("sys", "system").running("s", "sys", "a").mark(-1, "s").drain(0, "a").complete(0.2, "a"),
    ],
    ids=["unfinished", "cancelled", "nothing-else-there", "marked-by-an-earlier-drain"],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"


def test_one_allocation_that_was_not_told_to_stop_sets_it_apart_from_the_known_case():
    story = draining().running("v", "web", "a").evict(1, "w").mark(1.5, "s")
    assert story.says(RULE) == [{"fault": "too-early", "others": "running"}]


@pytest.mark.parametrize("status", ["failed", "unknown"])
def test_one_that_has_failed_or_is_disconnected_is_not_left_running(status):
    assert emptied().change(1, "s", status=status).complete(3, "a").says(RULE) == "not exercised"


def test_one_that_was_stopped_before_the_drain_is_not_its_doing():
    assert draining().stop(-1, "s").says(RULE) == "not exercised"


def test_terms_that_changed_just_before_or_only_after_do_not_count_against_it():
    assert emptied().drain(3, "a", ignore_system=True).complete(3.5, "a").says(RULE) == "held"
    story = emptied(ignore_system=True).mark(3, "s").drain(4, "a")
    assert story.says(RULE) == [{"fault": "not-ignored"}]


def test_it_is_the_mark_that_counts_and_not_the_stop_that_follows():
    story = draining().evict(1, "w").mark(1.5, "s").end(2, "w").stop(3, "s")
    assert story.says(RULE) == [{"fault": "too-early", "others": "stopping"}]


def test_a_stop_of_one_that_is_disconnected_or_has_failed_is_no_eviction():
    for status in "unknown", "failed":
        assert draining().change(1, "s", status=status).stop(2, "s").says(RULE) == "not exercised"
