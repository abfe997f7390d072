import pytest
from story import Story

from drainproof.history.records import LastDrain


def restarted(story=None, **header):
    story = story or Story(**header).job("j").running("x", "j", "a").note(-9, "x", "start")
    return story.fault(2, "stop", "a").fault(3, "start", "a")


def draining():
    return Story().job("j", "batch").running("x", "j", "a").note(-9, "x", "start").drain(0, "a")


def stopping():
    return (
        Story().job("j").running("x", "j", "a").note(-9, "x", "start").stop(1, "x").note(1.1, "x", "signal")
    )


@pytest.mark.parametrize(
    ("story", "fault"),
    [
        (restarted().note(4, "x", "signal").end(5, "x", "failed"), "task-ended"),
        (restarted().task(4, "x", failure="Setup Failure").end(5, "x", "failed"), "task-ended"),
        (restarted(stopping()).note(4, "x", "start").end(5, "x"), "task-restarted"),
        (restarted(stopping()), "stop-forgotten"),
        (
            restarted(draining()).change(4, "a", drain=None, last_drain=LastDrain(status="draining")),
            "drain-lost",
        ),
        (restarted(Story().change(0, "a", eligible=False)).change(4, "a", eligible=True), "reopened"),
    ],
)
def test_what_a_restart_must_not_do(story, fault):
    assert story.says("survives-restart") == [{"fault": fault}]


@pytest.mark.parametrize(
    "story",
    [
        restarted(),
        restarted().note(4, "x", "exit").task(4, "x", failure="Not Restarting").end(5, "x", "failed"),
        restarted().stop(4, "x").note(4.1, "x", "signal").end(5, "x"),
        restarted().note(40, "x", "signal"),
        restarted().end(3.5, "x", "removed").note(4, "x", "signal"),
        restarted().note(4, "x", "signal").change(4.2, "x", status="complete", timed_out=True),
        restarted(stopping()).end(22, "x"),
        restarted(draining()).act(3.5, "cancel-drain", "a").cancel(4, "a"),
        restarted(draining()).end(4, "x").complete(4.1, "a"),
    ],
    ids=["nothing", "crash", "stop", "later", "purged", "timed-out", "stop-goes-on", "cancel", "completed"],
)
def test_what_may_happen_meanwhile(story):
    assert story.says("survives-restart") == "held"


def test_a_cancel_may_be_overtaken_by_the_clients_own_drain():
    story = restarted(draining()).act(2.1, "cancel-drain", "a").drain(2.2, "a", deadline=60).cancel(2.3, "a")
    assert story.says("survives-restart") == "held"


def test_a_purged_node_comes_back_as_a_new_one():
    story = restarted(draining()).change(2.5, "a", status="purged")
    story.change(4, "a", status="ready", drain=None, eligible=True, last_drain=None)
    assert story.says("survives-restart") == "not exercised"


def test_a_restart_by_hand_counts_although_the_client_reports_only_the_next_run():
    story = restarted().act(3.9, "restart-allocation", "x").note(4, "x", "signal").note(5, "x", "start")
    assert story.says("survives-restart") == "not exercised"


def test_tasks_are_not_judged_where_they_die_with_their_client_or_were_given_up():
    assert restarted(backend="docker").note(4, "x", "signal").says("survives-restart") == "not exercised"
    lost = restarted().change(2.5, "a", status="down").change(3.5, "a", status="ready").note(4, "x", "signal")
    assert lost.says("survives-restart") == "not exercised"


@pytest.mark.parametrize(("asked_at", "verdict"), [(3.9, "held"), (4.1, [{"fault": "task-ended"}])])
def test_a_client_may_hear_of_a_purge_before_we_do(asked_at, verdict):
    story = restarted().act(asked_at, "purge", "j").note(4, "x", "signal")
    story.change(4.2, "j", stopped=True, purged=True).change(4.2, "x", status="removed")
    assert story.says("survives-restart") == verdict
