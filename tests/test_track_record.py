import json
from collections import Counter

import pytest
from msgspec.structs import replace

from drainproof.commands.track_record import report
from drainproof.judging.findings import Finding, Judgement
from drainproof.judging.known_issues import KnownIssue, Signature
from drainproof.judging.results import Result, Run
from drainproof.support.builds import Build

BUG = KnownIssue(
    id="bug",
    summary="",
    signatures=(Signature(assertion="it"),),
    fixed=("1.5.4",),
    shown_by="s",
    red="1.5.0",
    green="1.5.6",
)
ISSUES = {"it": "bug", "another-known-issue": "another"}


def result(version, outcome, *names):
    findings = tuple(
        Finding(source="assertion", name=name, message="", known_issue=ISSUES.get(name)) for name in names
    )
    judgement = Judgement(outcome=outcome, findings=findings, reason="why")
    return Result(scenario="s", build=Build(version, version, "nomad", ""), judgement=judgement)


@pytest.mark.parametrize(
    ("red", "green", "status", "words"),
    [
        (("known", "it"), ("passed",), 0, "red on 1.5.0; green on 1.5.6"),
        (("passed",), ("passed",), 1, "1.5.0 did not show it"),
        (("known", "another-known-issue"), ("passed",), 1, "1.5.0 did not show it"),
        (("failed", "it", "crash"), ("passed",), 1, "1.5.0 failed in another way"),
        (("known", "it"), ("failed", "it"), 1, "1.5.6 did not pass"),
        (("known", "it"), ("known", "another-known-issue"), 1, "1.5.6 did not pass"),
        (("inconclusive", "it"), ("passed",), 3, "1.5.0 was inconclusive: why"),
        (("known", "it"), ("skipped",), 3, "1.5.6 was skipped: why"),
    ],
)
def test_only_the_signature_on_red_and_a_pass_on_green_are_proof(capsys, red, green, status, words):
    assert report([BUG], [result("1.5.0", *red), result("1.5.6", *green)]) == status
    assert words in capsys.readouterr().out


def test_a_scenario_that_did_not_run_is_no_proof():
    assert report([BUG], [result("1.5.0", "known", "it")]) == 3


def test_it_proves_a_real_bug_and_writes_its_report(drainproof, tmp_path):
    done = drainproof("track-record", "14348", "--reports", "reports")
    assert done.returncode == 0, done.output
    assert "14348  red on 1.5.0; green on 1.5.6" in done.stdout
    text = (tmp_path / "reports" / "14348.md").read_text()
    assert text.startswith("# A drain completes") and "Seen on Nomad 1.5.0" in text
    assert text.index("cat >job-1.json") < text.index("-json job-1.json") < text.rindex("nomad node drain")


def test_a_race_is_red_if_any_attempt_shows_it_and_green_only_if_none_does():
    red = [result("1.5.0", "passed"), result("1.5.0", "known", "it")]
    assert report([BUG], [*red, result("1.5.6", "passed")]) == 0
    assert report([BUG], [*red, result("1.5.6", "passed"), result("1.5.6", "failed", "it")]) == 1


def test_only_a_race_gets_several_attempts(drainproof, tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import pytest\npytestmark = pytest.mark.nomad(clients=1)\n"
        "@pytest.mark.parametrize('way', ['up'])\ndef test_race(cluster, way): pytest.skip()\n"
        "def test_sure(cluster): pytest.skip()\n"
    )
    common = {"summary": "It breaks.", "signatures": [{"assertion": "it"}], "red": "1.11.3"}
    issues = [
        common | {"id": "race", "shown_by": "test_mine.py::test_race[up]", "racy": True},
        common | {"id": "sure", "shown_by": "test_mine.py::test_sure"},
    ]
    (tmp_path / "mine.yaml").write_text(json.dumps({"version": 1, "issues": issues}))

    done = drainproof("track-record", "race", "sure", "--known-issues-file=mine.yaml", "--artifacts=out")

    runs = Counter(result.scenario for result in Run.load(tmp_path / "out").results)
    assert runs == {"test_mine.py::test_race[up]": 5, "test_mine.py::test_sure": 1}, done.output


def test_an_unknown_id_is_bad_usage(drainproof):
    done = drainproof("track-record", "14349")
    assert done.returncode == 2
    assert "did you mean '14348'" in done.stderr


@pytest.mark.parametrize(("rule", "cut_short", "status"), [("b", "", 0), ("a", "", 1), ("b", "a crash", 1)])
def test_another_bug_on_green_is_no_matter_unless_it_could_hide_this_one(rule, cut_short, status):
    bug = replace(BUG, signatures=(Signature(rule="a"),))
    finding = Finding(source="rule", name=rule, message="", known_issue="another")
    judgement = Judgement(outcome="known", findings=(finding,), cut_short=cut_short)
    green = replace(result("1.5.6", "known"), judgement=judgement)

    assert report([bug], [result("1.5.0", "known", "it"), green]) == status
