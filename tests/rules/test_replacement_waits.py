import pytest
from story import Story

RULE = "replacement-waits"


def evicted(kind="service", **header):
    return Story(**header).job("web", kind).running("old", "web", "a", slot=0).drain(0, "a").evict(1, "old")


def replaced(story, at, node="b", **state):
    return story.place(2, "new", "web", node, **{"slot": 0} | state).start(at, "new")


def overlap(link, kind="service"):
    return [{"link": link, "job_type": kind}]


def test_holds_when_the_old_task_has_exited():
    assert replaced(evicted().end(5, "old"), 5.1, previous_id="old").says(RULE) == "held"


@pytest.mark.parametrize(("previous", "link"), [("old", "direct"), (None, "none"), ("between", "indirect")])
def test_broken_by_any_overlap_however_the_two_are_linked(previous, link):
    assert replaced(evicted().end(5, "old"), 4.9, previous_id=previous).says(RULE) == overlap(link)


def test_the_tasks_own_notes_count_before_nomads_account():
    assert replaced(evicted().end(3, "old").note(5, "old", "alive"), 4).says(RULE) == overlap("none")
    assert replaced(evicted().end(5, "old").note(3, "old", "exit"), 4).says(RULE) == "held"


def test_a_link_to_an_allocation_that_was_deleted_is_a_case_of_its_own():
    story = evicted().change(3, "old", status="removed").note(5, "old", "exit")
    assert replaced(story, 4, previous_id="old").says(RULE) == overlap("removed")


def test_a_deletion_after_the_replacements_start_did_not_let_it_start():
    story = evicted().change(4.5, "old", status="removed").note(5, "old", "exit")
    assert replaced(story, 4).says(RULE) == overlap("none")


def test_an_old_task_that_never_ends_overlaps():
    assert replaced(evicted(), 4).says(RULE, until=6.1) == overlap("none")
    assert replaced(evicted(), 4).says(RULE, until=5.9) == "held"


def test_clocks_may_differ_by_the_skew():
    assert replaced(evicted(clock_skew=1).end(5, "old"), 4.1).says(RULE) == "held"


def test_a_successor_that_never_started_is_passed_over():
    story = evicted().end(5, "old").place(1.5, "between", "web", "b", slot=0, previous_id="old")
    assert replaced(story, 4, previous_id="between").says(RULE) == overlap("indirect")


@pytest.mark.parametrize(("previous", "verdict"), [("namesake", "not exercised"), ("old", overlap("direct"))])
def test_a_canary_is_not_replaced_by_the_successor_of_its_namesake(previous, verdict):
    story = Story().job("web").running("old", "web", "a", slot=0, canary=True).drain(0, "a").evict(1, "old")
    assert replaced(story.end(5, "old"), 4, previous_id=previous).says(RULE) == verdict


@pytest.mark.parametrize(
    ("promoted_at", "previous", "verdict"),
    [(0.5, None, "not exercised"), (0.5, "old", overlap("direct")), (1.5, None, overlap("none"))],
)
def test_a_canary_that_was_promoted_before_the_stop_is_the_replacement(promoted_at, previous, verdict):
    story = Story().job("web").running("old", "web", "a", slot=0)
    story.place(0.1, "canary", "web", "b", slot=0, canary=True).start(0.2, "canary")
    story.change(promoted_at, "canary", canary=False).drain(0, "a").evict(1, "old")
    assert replaced(story.end(5, "old"), 4, previous_id=previous).says(RULE) == verdict


def test_a_system_allocation_is_replaced_only_on_its_own_node():
    assert replaced(evicted("system").end(5, "old"), 4, node="a").says(RULE) == overlap("none", "system")
    assert replaced(evicted("system").end(5, "old"), 4, node="b").says(RULE) == "not exercised"


def test_a_link_counts_even_across_an_update():
    story = evicted().end(5, "old").job("web", at=1.5, version=1)
    assert replaced(story, 4, previous_id="old").says(RULE) == overlap("direct")


@pytest.mark.parametrize(
    "story",
    [
        replaced(evicted(), 4, canary=True),
        replaced(evicted(), 4, slot=1),
        replaced(evicted().change(3, "old", status="lost"), 4),
        replaced(evicted().job("web", at=1.5, version=1), 4),
        replaced(evicted().job("web", at=1.4, purged=True).job("web", at=1.5), 4),
        replaced(Story().job("web").running("old", "web", "a", slot=0).stop(1, "old"), 4),
        replaced(Story().job("web").running("old", "web", "a", slot=0), 4).evict(9, "old"),
    ],
    ids=["canary", "other-name", "lost", "updated", "purged", "not-evicted", "was-there-before"],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"


@pytest.mark.parametrize(
    "job",
    [{"at": 1.5}, {"at": 50, "purged": True}, {"at": -1, "version": 1}],
    ids=["same-version", "purged-later", "updated-before-the-mark"],
)
def test_other_events_of_the_job_are_no_excuse(job):
    assert replaced(evicted().end(5, "old").job("web", **job), 4).says(RULE) == overlap("none")


def test_a_task_is_taken_to_run_on_only_if_nothing_says_otherwise():
    for story in evicted().note(3, "old", "exit"), evicted().task(3, "old", exited_at=3):
        assert replaced(story.task(1.5, "old", "never-started"), 4).says(RULE) == "held"
    assert replaced(evicted().change(3, "old", status="complete"), 4).says(RULE) == "held"
    assert replaced(evicted().task(3, "old", "second", started_at=0, exited_at=3), 4).says(RULE) == overlap(
        "none"
    )
