"""From findings to an outcome: known issues, gaps, starvation, and users' own rules."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof import BadInput
from drainproof.history.file import History
from drainproof.history.records import AgentNote, Gap, Stall
from drainproof.history.timeline import Timeline
from drainproof.judging import rules
from drainproof.judging.judge import Judge
from drainproof.judging.known_issues import KnownIssue, Signature

EARLY = KnownIssue(
    id="early",
    summary="completes early",
    fixed=("1.5.4",),
    shown_by="story",
    signatures=(
        Signature(rule="complete-means-stopped", when={"allocation": "stopping"}),
        Signature(assertion="waits"),
    ),
)


def stopping(version="1.5.0"):
    return Story(nomad_version=version).job("web").running("w", "web", "a").drain(0, "a").evict(1, "w")


def good(version="1.5.0"):
    return stopping(version).end(2, "w").complete(3, "a")


def early(version="1.5.0"):
    return stopping(version).complete(2, "a").end(3, "w")


def stuck():
    return stopping().end(2, "w")


def judge(story, excuse_known=True, **end):
    return Judge(rules.BUILT_IN, [EARLY], excuse_known)(Timeline(story.history(**end)))


def test_a_failure_with_the_signature_is_known_only_on_affected_versions():
    assert judge(early("1.5.0")).outcome == "known"
    assert (judge(early("1.5.4")).outcome, judge(early("1.5.4")).known_issues) == ("failed", [])


def test_with_known_issues_fail_it_fails_and_is_still_named():
    judgement = judge(early(), excuse_known=False)
    assert (judgement.outcome, judgement.known_issues) == ("failed", ["early"])


def test_another_case_of_the_same_rule_stays_red():
    story = Story(nomad_version="1.5.0").job("web").running("w", "web", "a").drain(0, "a").complete(1, "a")
    assert judge(story).outcome == "failed"


@pytest.mark.parametrize(("name", "outcome"), [("waits", "known"), ("other", "failed"), (None, "failed")])
def test_a_known_issue_does_not_cover_another_failure_in_the_same_run(name, outcome):
    assert judge(early(), how="assertion", name=name, message="no").outcome == outcome


def test_a_known_issue_does_not_cover_a_failed_premise():
    assert judge(early(), how="inconclusive", message="no premise").outcome == "inconclusive"


@pytest.mark.parametrize("how", ["inconclusive", "skipped"])
def test_a_broken_rule_fails_a_scenario_however_it_ended(how):
    assert judge(early("1.11.3"), how=how, message="why").outcome == "failed"


def test_a_skip_gives_its_reason():
    judgement = judge(good(), how="skipped", message="needs docker")
    assert (judgement.outcome, judgement.reason) == ("skipped", "needs docker")


def test_an_issue_that_its_scenario_no_longer_shows_is_reported():
    assert (judge(good()).outcome, judge(good()).not_reproduced) == ("passed", ("early",))
    assert judge(good("1.5.4")).not_reproduced == ()
    assert judge(early()).not_reproduced == ()
    assert judge(good(), how="inconclusive", message="no premise").not_reproduced == ()


def test_a_failure_of_unknown_cause_does_not_show_that_an_issue_is_gone():
    never_killed = good().running("x", "web", "b").evict(1, "x")
    judgement = judge(never_killed)
    assert (judgement.outcome, judgement.not_reproduced) == ("failed", ())


def test_an_upgrade_has_the_known_issues_of_both_builds():
    story = Story(upgraded_from="1.5.0").job("web").running("w", "web", "a").drain(0, "a").evict(1, "w")
    assert judge(story.complete(2, "a").end(3, "w")).outcome == "known"


def test_a_wait_that_a_rule_explains_is_not_a_second_finding():
    judgement = judge(stuck(), how="timeout", name="drain-finishes", message="gave up")
    assert [(finding.source, finding.name) for finding in judgement.findings] == [("rule", "drain-finishes")]


def test_but_it_stands_if_that_rule_saw_nothing():
    assert judge(good(), how="timeout", name="drain-finishes", message="gave up").outcome == "failed"


@pytest.mark.parametrize("story", [good, stuck])
def test_a_gap_is_never_a_pass_and_never_blames_nomad(story):
    judgement = judge(story().add(Gap(at=EPOCH + 1, reason="evicted")))
    assert (judgement.outcome, judgement.verdicts["drain-finishes"]) == ("inconclusive", "unknown")
    assert "evicted" in judgement.reason


@pytest.mark.parametrize(
    ("how", "killed", "outcome"),
    [("skipped", True, "skipped"), ("skipped", False, "inconclusive"), ("finished", True, "inconclusive")],
)
def test_a_scenario_that_is_skipped_while_it_has_its_server_down_stays_skipped(how, killed, outcome):
    story = good().fault(4, "kill", "server-1") if killed else good()
    assert judge(story.add(Gap(at=EPOCH + 20, reason="no answer")), how=how).outcome == outcome


def test_a_panic_needs_no_events():
    story = (
        good()
        .add(Gap(at=EPOCH, reason="server gone"))
        .add(AgentNote(at=EPOCH, agent="a", what="panic", text="x"))
    )
    assert judge(story).outcome == "failed"


@pytest.mark.parametrize(
    ("at", "seconds", "outcome"),
    [(5, 1.0, "inconclusive"), (5, 0.9, "failed"), (1.9, 3, "failed"), (9.1, 3, "failed")],
)
def test_lateness_is_not_blamed_on_nomad_if_the_machine_stalled_meanwhile(at, seconds, outcome):
    assert judge(stuck().add(Stall(at=EPOCH + at, seconds=seconds))).outcome == outcome


def test_a_stall_does_not_excuse_a_wrong_order_or_an_assertion():
    stall = Stall(at=EPOCH + 2, seconds=5)
    assert judge(early("1.11.3").add(stall)).outcome == "failed"
    assert judge(good().add(stall), how="assertion", message="no").outcome == "failed"
    assert judge(good().add(stall), how="timeout", message="waited").outcome == "inconclusive"


@pytest.mark.parametrize(("began", "outcome"), [(1, "inconclusive"), (2.5, "failed")])
def test_a_stall_excuses_a_time_out_only_if_it_fell_within_the_wait(began, outcome):
    story = good().add(Stall(at=EPOCH + 2, seconds=1.5))
    assert judge(story, how="timeout", message="waited", waiting_since=EPOCH + began).outcome == outcome


@pytest.mark.parametrize(
    ("issue", "options", "outcome"),
    [
        (EARLY, {}, "known"),
        (replace(EARLY, racy=True), {}, "inconclusive"),
        (replace(EARLY, shown_by="another"), {}, "inconclusive"),
        (EARLY, {"excuse_known": False}, "inconclusive"),
        (EARLY, {"hunted": ["early"]}, "inconclusive"),
    ],
)
def test_a_stall_casts_no_doubt_on_a_time_out_that_was_bound_to_come(issue, options, outcome):
    story = good().add(Stall(at=EPOCH + 2, seconds=5))
    timeline = Timeline(story.history(how="timeout", name="waits", message="waited"))
    assert Judge(rules.BUILT_IN, [issue], **options)(timeline).outcome == outcome


def test_nor_on_a_drain_that_was_bound_to_be_stuck():
    recorded = History.load(Path(__file__).with_name("histories") / "bug-collected-mid-drain.jsonl")
    end = replace(recorded.end, at=recorded.end.at + 10)  # long after the rule has found it stuck
    stalled = [*recorded.records, Stall(at=end.at - 0.1, seconds=1.1)]

    assert recorded.end.how == "timeout"
    assert Judge.load()(Timeline(History(recorded.header, stalled, end))).outcome == "known"


OWN_RULE = """
from drainproof import HELD
from drainproof import Violation
from drainproof import rule

@rule("quick", "every drain takes less than LIMIT s")
def quick(timeline):
    for drain in timeline.drains:
        slow = drain.ended_at - drain.start.at > LIMIT
        yield Violation("too slow", [drain.start, drain.end]) if slow else HELD
"""


@pytest.mark.parametrize(
    ("limit", "outcome", "verdict"),
    [("9", "passed", "held"), ("1", "failed", "broken"), ("[]", "inconclusive", "unknown")],
)
def test_users_can_add_a_rule(tmp_path, limit, outcome, verdict):
    (tmp_path / "mine.py").write_text(OWN_RULE.replace("LIMIT", limit))
    judgement = Judge.load([tmp_path / "mine.py"])(Timeline(good("1.11.3").history()))
    assert (judgement.outcome, judgement.verdicts["quick"]) == (outcome, verdict)


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("if slow else HELD", "and False", "neither HELD nor a Violation"),
        ("yield ", "", "must `yield`"),
        ("[drain.start, drain.end]", "[drain]", r"list of events.*mine\.py, line \d"),
        ("[drain.start, drain.end]", "drain.end", "list of events"),
        ("drain.end]", "drain.end], 'slow'", "traits are a mapping"),
    ],
)
def test_a_slip_in_a_rule_is_named_and_is_not_nomads(tmp_path, right, wrong, said):
    (tmp_path / "mine.py").write_text(OWN_RULE.replace("LIMIT", "1").replace(right, wrong))
    judgement = Judge.load([tmp_path / "mine.py"])(Timeline(good("1.11.3").history()))
    assert (judgement.outcome, judgement.verdicts["quick"]) == ("inconclusive", "unknown")
    assert re.search(said, judgement.reason)


@pytest.mark.parametrize(("written", "outcome"), [("1", "known"), ("'1'", "known"), ("2", "failed")])
def test_a_number_can_be_a_trait(tmp_path, written, outcome):
    rules, issues = tmp_path / "mine.py", tmp_path / "mine.yaml"
    rules.write_text(OWN_RULE.replace("LIMIT", "1").replace("drain.end]", "drain.end], {'count': 1}"))
    signature = f"{{rule: quick, when: {{count: {written}}}}}"
    issues.write_text(f"issues: [{{id: mine, summary: It is so., signatures: [{signature}]}}]")
    assert Judge.load([rules], [issues])(Timeline(good("1.11.3").history())).outcome == outcome


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("x = 1", "defines no rule"),
        ("x = (", "SyntaxError"),
        (OWN_RULE.replace('"quick"', '"no-panic"'), "already is"),
    ],
)
def test_a_bad_rule_file_is_named(tmp_path, source, complaint):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(BadInput, match=complaint):
        Judge.load([tmp_path / "mine.py"])
