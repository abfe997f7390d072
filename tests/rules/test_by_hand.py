"""What operators, clients and the scheduler may do beside the drainer. None of it is Nomad's fault."""

import pytest
from story import Story, broken_rules

from drainproof.history.records import TaskSpec

DELAYED = {"app": TaskSpec(kill_timeout=5, shutdown_delay=8)}


def stop_by_hand(story, at, name, *, skip_delay=False):
    return story.change(at, name, marked=True, by_hand=True, skips_delay=skip_delay).stop(at + 0.01, name)


def paced(**job):
    story = Story().job("web", count=2, **job).running("x", "web", "a").running("y", "web", "a")
    return story.drain(0, "a").evict(1, "x")


def test_a_stop_by_hand_is_not_paced():
    assert stop_by_hand(paced(), 2, "y").says("max-parallel") == "held"
    assert paced().evict(2, "y").says("max-parallel") != "held"


def test_the_drainer_may_not_yet_have_seen_a_stop_by_hand():
    def drained_at(moment):
        story = Story(version=2).job("web", count=2).running("x", "web", "a").running("y", "web", "b")
        return stop_by_hand(story.drain(0, "a"), 0.5, "y").evict(moment, "x").says("max-parallel")

    assert drained_at(1) == "held"
    assert drained_at(4) == [{"earlier_mark_pending": False}]


def test_with_max_parallel_0_nothing_may_be_marked():
    story = Story().job("web", max_parallel=0).running("x", "web", "a").drain(0, "a")
    assert story.says("drain-advances") == "not exercised"
    assert story.evict(1, "x").says("max-parallel") == [{"earlier_mark_pending": False}]


@pytest.mark.parametrize(("skip_delay", "verdict"), [(True, "held"), (False, [{"fault": "signalled-early"}])])
def test_only_no_shutdown_delay_skips_the_delays(skip_delay, verdict):
    story = Story().job("web", tasks=DELAYED, group={"shutdown_delay": 3}).running("x", "web", "a")
    stop_by_hand(story, 1, "x", skip_delay=skip_delay).note(1.1, "x", "signal").end(2, "x")
    assert story.says("kill-timeout") == verdict


def test_a_task_that_is_signalled_or_restarted_by_hand_may_end_early_but_not_late():
    def ending(at):
        story = Story().job("web", tasks=DELAYED).running("x", "web", "a").stop(1, "x")
        story.task(2, "x", prodded=True)
        return story.note(2.1, "x", "signal").task(at, "x", exited_at=at, killed=True).end(at, "x")

    assert ending(2.2).says("kill-timeout") == "held"
    assert ending(30).says("kill-timeout") == [{"fault": "overstayed"}]


def test_a_client_that_was_already_stopping_a_group_owes_no_new_delay():
    story = (
        Story()
        .job("web", group={"shutdown_delay": 3})
        .running("x", "web", "a")
        .task(0.5, "x", killing_at=0.5)
    )
    assert story.note(0.6, "x", "signal").stop(1, "x").end(2, "x").says("kill-timeout") == "held"


@pytest.mark.parametrize("kind", ["batch", "sysbatch", "system"])
def test_any_work_may_be_stopped_by_hand_before_its_turn(kind):
    story = Story().job("other", kind).running("x", "other", "a")
    story.job("holder", "batch").running("h", "holder", "a").drain(0, "a")
    assert (
        broken_rules(stop_by_hand(story.act(1.9, "stop-allocation", "x"), 2, "x").end(3, "x").history(9))
        == set()
    )


@pytest.mark.parametrize(
    ("state", "broken"),
    [
        ({"desired": "evict"}, set()),
        ({"desired": "stop", "why_stopped": "alloc not needed due to job update"}, set()),
        ({"desired": "stop", "why_stopped": "alloc not needed as node is tainted"}, {"system-last"}),
    ],
)
def test_the_scheduler_may_stop_a_system_job_for_a_reason_of_its_own(state, broken):
    story = Story(version=2).job("sys", "system").running("s", "sys", "a")
    story.job("holder", "batch").running("h", "holder", "a").drain(0, "a")
    assert (
        broken_rules(story.change(2, "s", **state).end(3, "s").history(9)) - {"stops-for-a-reason"} == broken
    )


def test_two_namespaces_jobs_of_one_name_are_two_jobs():
    story = Story().job("web", count=2).running("x", "web", "a").running("y", "web", "a")
    story.job("web", "system", at=-14, namespace="other").drain(0, "a").evict(1, "x").evict(1, "y")
    assert story.says("max-parallel") == [{"earlier_mark_pending": False}]


@pytest.mark.parametrize(("target", "excused"), [("x", True), ("another", False)])
def test_a_signal_by_hand_counts_if_the_allocation_is_deleted_before_its_client_reports_it(target, excused):
    story = Story(version=2).job("j", tasks=DELAYED).running("x", "j", "a").stop(1, "x")
    story.act(2, "signal-allocation", target).note(2.1, "x", "signal").note(2.2, "x", "exit")

    verdict = story.change(2.3, "x", status="removed").says("kill-timeout")

    assert verdict == ("held" if excused else [{"fault": "signalled-early"}])


def test_a_client_stops_its_tasks_for_a_purge_of_its_node_before_any_drain_does():
    story = Story(version=2).job("j", tasks=DELAYED).running("x", "j", "a")
    story.change(-8, "a", status="purged").change(-7.9, "a", status="ready")

    assert story.stop(1, "x").note(1.1, "x", "signal").end(2, "x").says("kill-timeout") == "not exercised"
