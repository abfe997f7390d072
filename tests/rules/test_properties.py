"""Seeded random drains by a model of a correct Nomad, and the same drains with one fault each."""

from random import Random

import pytest
import story as stories
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof.history.file import History
from drainproof.history.records import Action, AgentNote, Event, TaskSpec

SEEDS = range(40)
FAULTS = [
    "complete-means-stopped",
    "no-placement-on-ineligible",
    "max-parallel",
    "system-last",
    "deadline-honoured",
    "drain-finishes",
    "kill-timeout",
    "replacement-waits",
    "no-panic",
]


def broken_rules(history):
    """The model waits for a whole wave, where Nomad marks the next allocation as soon as one is healthy."""
    return stories.broken_rules(history) - {"drain-advances"}


def drain(seed, fault=None):
    """Node `a` with a paced service, batch work and perhaps a system job. `fault` names the rule to break."""
    random = Random(seed)
    pace = random.randint(1, 3)
    count, timeout = pace + random.randint(1, 4), random.uniform(2, 6)
    has_system = fault == "system-last" or (fault != "complete-means-stopped" and random.random() < 0.5)
    story = Story().job("web", count=count, max_parallel=pace, tasks={"app": TaskSpec(kill_timeout=timeout)})
    story.job("work", "batch").running("work-0", "work", "a")
    if has_system:
        story.job("sys", "system").running("sys-0", "sys", "a")
    for slot in range(count):
        story.running(f"old-{slot}", "web", "a", slot=slot)
    story.drain(0, "a", deadline=random.choice([None, 3600]))

    now, waiting, victim = 0.0, list(range(count)), random.randrange(count)
    while waiting:
        size = pace + (fault == "max-parallel")
        wave, waiting, marked_at = waiting[:size], waiting[size:], now + 1
        for slot in wave:
            broken = fault if slot == victim else None
            stubborn = random.random() < 0.3 or broken == "kill-timeout"
            exit_at = marked_at + 0.02 + (timeout if stubborn else random.uniform(0.5, 1.5))
            exit_at += random.choice([-1, 5]) * (broken == "kill-timeout")
            start_at = exit_at + random.uniform(0.1, 1) if broken != "replacement-waits" else exit_at - 0.2
            story.evict(marked_at, f"old-{slot}").note(marked_at + 0.02, f"old-{slot}", "signal")
            story.task(exit_at, f"old-{slot}", state="dead", exited_at=exit_at, killed=stubborn)
            story.end(exit_at, f"old-{slot}")
            story.note(exit_at - 0.01, f"old-{slot}", "alive" if stubborn else "exit")
            story.place(
                marked_at + 0.01,
                f"new-{slot}",
                "web",
                random.choice("bc"),
                slot=slot,
                previous_id=f"old-{slot}",
            )
            story.start(start_at, f"new-{slot}")
            now = max(now, exit_at, start_at)

    work_ends = now + random.uniform(1, 3)
    if fault == "deadline-honoured":
        story.evict(work_ends - 0.5, "work-0")
    story.end(work_ends, "work-0")
    if fault == "no-placement-on-ineligible":
        story.job("late", "batch").place(0.5, "late-0", "late", "a").end(0.9, "late-0")
    if fault == "no-panic":
        story.add(AgentNote(at=EPOCH + now, agent="a", what="panic", text="panic: boom"))
    done_at = work_ends + {"complete-means-stopped": -0.5, "drain-finishes": 4.5}.get(
        fault, random.uniform(0.1, 3)
    )
    if has_system:
        story.evict(work_ends - 0.5 if fault == "system-last" else done_at - 0.05, "sys-0").end(
            done_at, "sys-0"
        )
    return story.complete(done_at, "a").history(until=done_at + 10)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_correct_drain_breaks_no_rule_however_early_its_history_ends(seed):
    history = drain(seed)
    for cut in [len(history.records), *Random(seed).sample(range(1, len(history.records)), 10)]:
        records = history.records[: cut + isinstance(history.records[cut - 1], Action)]
        assert (
            broken_rules(History(history.header, records, replace(history.end, at=records[-1].at))) == set()
        )
    assert broken_rules(history) == set()


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_breaks_its_own_rule_and_no_other(fault):
    assert {seed: broken for seed in SEEDS if (broken := broken_rules(drain(seed, fault))) != {fault}} == {}


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_events_that_come_twice_change_no_verdict(fault):
    for seed in SEEDS[:10]:
        history, random = drain(seed, fault), Random(seed)
        records = [
            copy
            for record in history.records
            for copy in [record, replace(record)][: 1 + (isinstance(record, Event) and random.random() < 0.3)]
        ]
        assert broken_rules(History(history.header, records, history.end)) == ({fault} if fault else set())
