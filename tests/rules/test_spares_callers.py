"""spares-callers, and what Consul changes for the rules about services."""

import pytest
from story import EPOCH, Story

from drainproof.history.records import Requests, TaskSpec

GROUP, TASK = ({"level": level, "provider": "nomad"} for level in ("group", "task"))


def stopped(*, signal, leaves, delay=4, task=None, noted=True, provider="nomad", exits=None, **header):
    """A service that has answered until its task's signal. The servers stop it at 0."""
    tasks = {"app": TaskSpec(kill_timeout=5, shutdown_delay=delay if task else 0)}
    story = Story(**header).job("web", tasks=tasks, group={"shutdown_delay": 0 if task else delay})
    story.running("x", "web", "a").service(-8, "x", task=task, provider=provider).drain(-1, "a").evict(0, "x")
    story.task(signal, "x", killing_at=0.02 if task else signal)
    if noted:
        story.note(signal, "x", "signal")
    if leaves is not None:
        story.service(leaves, "x", task=task, provider=provider, registered=False)
    story.end(exits or signal + 0.1, "x")
    return called(story, -5, signal - 0.05, task=task)


def called(story, first, last, error="", task=None):
    where = {"caller": "web", "allocation_id": "x", "service_id": f"_nomad-task-x-{task or 'group-g'}-web-"}
    return story.add(
        Requests(at=EPOCH + first, until=EPOCH + last, count=9, slowest=0.01, error=error, **where)
    )


@pytest.mark.parametrize(("task", "traits"), [(None, GROUP), ("app", TASK)])
@pytest.mark.parametrize(
    ("signal", "leaves", "failing", "held"),
    [
        (4.1, 0.1, None, True),
        (4.1, 0.1, (4.2, 9), True),  # this caller lags by more than the delay
        (4.1, 0.1, (1, 2), True),  # the task fails by itself, before any signal
        (0.2, 0.1, (0.3, 2), False),  # the delay is skipped
        (0.2, 0.1, None, True),  # and nobody calls: that is for kill-timeout to say
        (4.1, 4.0, (4.2, 6), False),  # it leaves as the delay ends
        (4.1, None, (4.2, 9), False),
        (0.2, 0.1, (4.2, 9), True),
    ],
)
def test_callers_are_owed_the_delay(task, traits, signal, leaves, failing, held):
    story = stopped(signal=signal, leaves=leaves, task=task)
    if failing:
        called(story, *failing, "connection refused", task)

    assert story.says("spares-callers") == ("held" if held else [traits])


@pytest.mark.parametrize(("leaves", "verdict"), [(1.0, "held"), (2.0, [GROUP])])
def test_with_no_delay_a_service_still_has_to_leave_promptly(leaves, verdict):
    story = called(stopped(signal=0.1, leaves=leaves, delay=0), 0.2, leaves, "connection refused")

    assert story.says("spares-callers") == verdict


def test_a_service_that_nobody_called_shows_nothing():
    story = stopped(signal=0.2, leaves=0.1)
    story.records = [record for record in story.records if not isinstance(record, Requests)]

    assert story.says("spares-callers") == "not exercised"


@pytest.mark.parametrize(("task", "verdict"), [(None, [GROUP]), ("app", "held")])
def test_a_task_without_notes_that_ends_within_its_own_delay_may_have_crashed(task, verdict):
    story = called(
        stopped(signal=0.2, leaves=0.1, task=task, noted=False), 0.4, 2, "connection refused", task
    )

    assert story.says("spares-callers") == verdict


def test_a_stop_by_hand_may_skip_the_delay():
    story = called(stopped(signal=0.2, leaves=0.1), 0.3, 2, "connection refused").change(
        0.5, "x", skips_delay=True
    )

    assert story.says("spares-callers") == "held"


def test_a_service_that_consul_had_withdrawn_for_its_checks_is_owed_no_more():
    story = stopped(signal=4.1, leaves=4.0, provider="consul")
    story.service(-3, "x", provider="consul", passing=False)

    assert called(story, 4.2, 6, "connection refused").says("spares-callers") == "held"


@pytest.mark.parametrize("rule", ["spares-callers", "deregisters-first", "no-stale-service"])
@pytest.mark.parametrize(
    ("provider", "down", "leaves", "held"),
    [
        ("consul", None, 20, False),
        ("consul", "consul-of-a", 20, True),
        ("consul", "consul-of-a", 40, False),
        ("consul", "consul-of-b", 20, False),
        ("nomad", "consul-of-a", 20, False),
    ],
)
def test_only_its_own_consul_agents_fault_lets_a_service_leave_late(rule, provider, down, leaves, held):
    story = called(stopped(signal=4.1, leaves=leaves, provider=provider), 4.2, leaves, "connection refused")
    if down:
        story.fault(-2, "kill", down).fault(10, "start", down)

    assert story.says(rule) == ("held" if held else [{"level": "group", "provider": provider}])
