"""A verdict says no more than its history proves: holes, held-up events, cut-short scenarios, strictness."""

import dataclasses
from pathlib import Path

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof import BadInput
from drainproof.history import delays
from drainproof.history.file import History
from drainproof.history.records import (
    Action,
    AgentNote,
    Allocation,
    Event,
    Gap,
    JobState,
    LastDrain,
    NodeState,
    Stall,
    TaskNote,
)
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.judging.rules.base import rule
from drainproof.report import terminal, words

HISTORIES = Path(__file__).parent / "histories"


def recorded(name, keep=lambda record: True, /, **end):
    history = History.load(HISTORIES / f"{name}.jsonl")
    return History(history.header, list(filter(keep, history.records)), replace(history.end, **end))


def judged(history, *rules, **options):
    judge = Judge.load(**options)
    return dataclasses.replace(judge, rules=[*judge.rules, *rules])(Timeline(history))


@pytest.mark.parametrize(
    "keep",
    [
        lambda r: False,
        lambda r: not isinstance(r, Event),
        lambda r: not isinstance(r, Allocation),
        lambda r: not isinstance(r, NodeState),
        lambda r: not (isinstance(r, NodeState) and r.last_drain),
        lambda r: isinstance(r, NodeState | Action),
        lambda r: isinstance(r, NodeState | TaskNote),
    ],
    ids=["nothing", "no-events", "no-allocations", "no-nodes", "no-drain", "only-actions", "only-notes"],
)
def test_a_history_that_cannot_be_whole_is_inconclusive(keep):
    judgement = judged(recorded("kill-timeout", keep))
    assert (judgement.outcome, judgement.findings) == ("inconclusive", ())
    assert "not whole" in judgement.reason


def test_no_event_is_owed_for_what_nomad_refused():
    story = Story(version=2).act(0, "drain", "a")
    assert judged(story.history()).outcome == "inconclusive"
    assert judged(story.act(0.1, "refused", "a").history()).outcome == "passed"


@pytest.mark.parametrize(
    ("header", "outcome"),
    [
        ({"exercises": ("drain-finishes",)}, "passed"),
        ({"exercises": ("drain-finishes", "max-parallel")}, "inconclusive"),
        ({"exercises": ("a-rule-that-was-not-loaded",)}, "inconclusive"),
        ({"exercises": ("drain-finishes", "no-panic"), "servers": (), "foreign_work": True}, "passed"),
    ],
)
def test_a_scenario_must_exercise_the_rules_that_it_names(header, outcome):
    assert judged(Story(**header).drain(0, "a").complete(1, "a").history()).outcome == outcome


@pytest.mark.parametrize("servers", [("server-1",), ()], ids=["own", "attached"])
def test_a_pass_that_exercised_nothing_says_so(servers):
    timeline = Timeline(Story(servers=servers).history())
    judgement = Judge.load()(timeline)
    assert judgement.outcome == "passed"
    assert "no drain came to an end" in terminal.what_was_missing(timeline)


def held_up(name, seconds=6):
    """From the completion on, events arrive so much later."""
    history = recorded(name)
    since = Timeline(history).drains[0].ended_at
    records = [
        replace(r, at=r.at + seconds) if isinstance(r, Event) and r.at >= since else r
        for r in history.records
    ]
    return History(
        history.header, sorted(records, key=lambda r: r.at), replace(history.end, at=history.end.at + seconds)
    )


def test_events_that_were_held_up_go_by_a_later_ones_stamp():
    assert judged(held_up("kill-timeout")).outcome == "passed"


@pytest.mark.parametrize(("updated_at", "outcome"), [(2, "passed"), (8, "failed"), (None, "failed")])
def test_a_completion_that_was_held_up_goes_by_its_own_stamp(updated_at, outcome):
    story = Story().job("j", "batch").running("x", "j", "a").drain(0, "a").end(2, "x")
    last = LastDrain(status="complete", updated_at=EPOCH + updated_at if updated_at else 0)
    assert judged(story.change(8.5, "a", drain=None, last_drain=last).history()).outcome == outcome


def test_a_held_up_event_keeps_its_place_before_one_of_our_own_with_a_stale_index():
    job = JobState(at=EPOCH + 5, index=20, id="j", type="batch", version=1)
    purge = JobState(at=EPOCH + 6, index=3, id="k", type="batch", version=0, purged=True)
    names = {"id": "x", "name": "j.g[0]", "job_id": "j", "group": "g", "node_id": "n"}
    placed = Allocation(at=EPOCH + 7, index=21, desired="run", status="pending", modified_at=EPOCH, **names)

    records, _ = delays.undo([job, purge, placed], 0)

    assert [record.index for record in records] == [20, 3, 21]


def test_a_scenario_that_gave_up_on_held_up_events_is_inconclusive():
    history = held_up("kill-timeout")
    end = replace(history.end, how="timeout", name="drain-finishes", message="gave up")
    assert "held up" in judged(History(history.header, history.records, end)).reason


@pytest.mark.parametrize(("seconds", "outcome"), [(1.5, "failed"), (6, "inconclusive")])
def test_a_check_may_have_measured_our_own_stall_even_beside_a_fault(seconds, outcome):
    story = Story().fault(0, "kill", "b").fault(1, "start", "b").add(Stall(at=EPOCH + 8, seconds=seconds))
    assert judged(story.drain(9, "a").complete(9.1, "a").history(how="assertion")).outcome == outcome


def test_a_drain_that_strangers_hold_is_inconclusive():
    history = (
        Story(foreign_work=True)
        .drain(0, "a")
        .history(how="timeout", name="drain-completes", nothing_left=True)
    )
    assert judged(history).outcome == "inconclusive"


@rule("slip", "it crashes")
def slip(timeline):
    raise ValueError


@pytest.mark.parametrize("name", ["bug-overlapping-drains", "bug-resume-panic"])
def test_a_known_issue_swallows_no_crashed_rule_and_no_earlier_gap(name):
    history = recorded(name)
    assert judged(history).outcome == "known"
    assert judged(history, slip).outcome == "inconclusive"
    gap = Gap(at=history.records[0].at, reason="evicted")
    assert judged(History(history.header, [gap, *history.records], history.end)).outcome == "inconclusive"


def test_a_known_issue_swallows_no_assertion_of_its_rules_name():
    assert (
        judged(recorded("bug-overlapping-drains", how="assertion", message="assert 1 == 2")).outcome
        == "failed"
    )
    assert (
        judged(recorded("bug-resume-panic", how="assertion", message="assert 1 == 2")).outcome
        == "inconclusive"
    )


@pytest.mark.parametrize(("node", "outcome"), [("client-1", "known"), ("client-2", "failed")])
def test_a_bare_wait_is_known_if_its_own_drain_is_stuck_for_a_known_cause(node, outcome):
    history = recorded("bug-overlapping-drains", name="drain-completes", awaited_drain=node)
    judgement = judged(history)
    assert (judgement.outcome, bool(judgement.cut_short)) == (outcome, outcome == "known")
    assert ("Cut short" in terminal.explain(judgement, Timeline(history))) == (outcome == "known")


def test_a_known_panic_before_any_drain_is_inconclusive():
    (panic,) = (
        r for r in recorded("bug-resume-panic").records if isinstance(r, AgentNote) and r.what == "panic"
    )
    story = Story().fault(0, "pause-scheduler").fault(1, "resume-scheduler").add(replace(panic, at=EPOCH + 1))
    assert judged(story.history(2)).outcome == "inconclusive"
    assert judged(Story().add(replace(panic, at=EPOCH, text="panic: new")).history(2)).outcome == "failed"


def test_what_came_before_a_known_crash_is_still_judged():
    (panic,) = (
        r for r in recorded("bug-resume-panic").records if isinstance(r, AgentNote) and r.what == "panic"
    )
    story = (
        Story().job("j").running("x", "j", "a").drain(0, "a").complete(1, "a").fault(2, "resume-scheduler")
    )
    story.add(replace(panic, at=EPOCH + 2)).add(Gap(at=EPOCH + 3, reason="gone"))
    assert judged(story.history(4, how="inconclusive", message="gone")).outcome == "failed"


@pytest.mark.parametrize(
    ("scenario", "version", "outcome"),
    [
        (
            "e2e/test_changing_a_drain.py::test_a_cancelled_forced_drain_does_not_end_the_next_drain",
            "1.11.3",
            "failed",
        ),
        (
            "e2e/test_several_drains.py::test_force_does_not_wait_for_another_nodes_deadline",
            "1.11.3",
            "passed",
        ),
        ("e2e/test_system_jobs.py::test_a_system_job_returns_when_its_node_does", "1.11.2", "failed"),
        ("e2e/test_system_jobs.py::test_a_system_job_returns_when_its_node_does", "1.11.2-dev", "passed"),
    ],
    ids=["stale", "racy", "release", "development-build"],
)
def test_strict_fails_an_issue_that_no_longer_reproduces(scenario, version, outcome):
    history = Story(scenario=scenario, nomad_version=version).history()
    assert judged(history).outcome == "passed"
    assert judged(history, known="strict").outcome == outcome


@pytest.mark.parametrize(
    ("version", "outcome"), [("1.5.4-dev", "known"), ("1.5.4", "failed"), ("1.5.5-dev", "failed")]
)
def test_a_development_build_may_lack_the_fixes_of_its_own_release_only(version, outcome):
    history = recorded("bug-14348")
    history = History(replace(history.header, nomad_version=version), history.records, history.end)
    assert judged(history).outcome == outcome


@pytest.mark.parametrize("version", ["1.5.0", "1.11.3"])
def test_a_hunted_issue_fails_under_its_name_on_any_version(version):
    history = recorded("bug-14348")
    history = History(replace(history.header, nomad_version=version), history.records, history.end)
    judgement = judged(history, hunted=["14348"])
    assert (judgement.outcome, judgement.known_issues) == ("failed", ["14348"])
    with pytest.raises(BadInput, match="did you mean '14348'"):
        Judge.load(hunted=["14384"])


@pytest.mark.parametrize("name", [None, "my-promise"])
def test_a_scenarios_own_assertion_does_not_speak_for_nomad(name):
    (finding,) = judged(Story().history(how="assertion", name=name, message="no")).findings
    assert "Nomad" not in words.title(finding)


def test_a_reason_that_only_leads_up_to_its_cause_is_followed():
    text = "Nomad refused the job: 1 error occurred:\n\t* Missing job datacenters\n\nmore"
    assert words.first_lines(text) == "Nomad refused the job: 1 error occurred: Missing job datacenters"
