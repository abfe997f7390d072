from pathlib import Path

import pytest

from drainproof import BadInput
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues, rules
from drainproof.judging.findings import Finding
from drainproof.judging.judge import Judge

SAMPLE = Path(__file__).parent / "samples" / "known-issues-v1.yaml"


def bundled(name):
    return next(issue for issue in known_issues.load() if issue.id == name)


def load(tmp_path, text):
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    return known_issues.load([tmp_path / "mine.yaml"])


@pytest.mark.parametrize(
    ("version", "affected"),
    [
        *[
            (version, True)
            for version in ("1.2.9", "1.3.13", "1.4.0", "1.4.8", "1.5.0", "v1.5.3+ent", "1.5.0-rc.1")
        ],
        *[
            (version, False)
            for version in ("1.3.14", "1.3.16", "1.4.9", "1.5.4-dev", "1.5.4-rc.1+ent", "1.10.0", "2.0.0")
        ],
    ],
)
def test_a_backport_fixes_only_its_own_series(version, affected):
    assert bundled("14348").affects(version) == affected


def test_a_bug_can_be_backported_too():
    sample = known_issues.load([SAMPLE])[-1]
    versions = ["1.8.9", "1.9.1", "1.9.2", "1.9.4", "1.9.5", "1.10.0", "1.10.2", "1.10.3", "1.11.0"]
    assert [version for version in versions if sample.affects(version)] == [
        "1.9.2",
        "1.9.4",
        "1.10.0",
        "1.10.2",
    ]


@pytest.mark.parametrize(
    ("source", "name", "traits", "scenario", "matches"),
    [
        ("rule", "drain-finishes", {"last_allocation": "failed", "more": True}, "any", True),
        ("rule", "drain-finishes", {"last_allocation": "lost"}, "any", False),
        ("rule", "drain-finishes", {}, "any", False),
        ("assertion", "drain-finishes", {"last_allocation": "failed"}, "any", False),
        ("assertion", "our-promise", {}, "tests/test_ours.py::test_it[cli]", True),
        ("assertion", "our-promise", {}, "tests/test_others.py::test_it", False),
    ],
)
def test_only_the_signature_matches(source, name, traits, scenario, matches):
    finding = Finding(source=source, name=name, message="", traits=traits)
    assert known_issues.load([SAMPLE])[-1].explains(finding, scenario) == matches


@pytest.mark.parametrize(
    ("pattern", "covered"),
    [
        ("a.py", True),
        ("a.py::test_x", True),
        ("a.py::test_x[cli]", True),
        ("*[cli]", True),
        ("a.py::test", False),
        ("*[c]", False),
    ],
)
def test_what_names_a_scenario(pattern, covered):
    assert known_issues.covers(pattern, "a.py::test_x[cli]") == covered


def test_a_file_as_people_save_it(tmp_path):
    text = (
        "\ufeffIssues:\r\n- ID: 7\r\n  Summary: x\r\n  Fixed: v1.10.3\r\n  Signatures: {Rule: No-Panic}\r\n"
    )
    issue = load(tmp_path, text)[-1]
    assert (issue.id, issue.affects("1.10.2"), issue.affects("1.10.3")) == ("7", True, False)
    assert issue.explains(Finding(source="rule", name="no-panic", message=""), "any")


def test_a_users_entry_replaces_the_bundled_one(tmp_path):
    issues = load(
        tmp_path, "issues: [{id: 16117, summary: fixed here, fixed: 1.11.3, signatures: {assertion: x}}]"
    )
    assert [issue.summary for issue in issues if issue.id == "16117"] == ["fixed here"]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("signatures: []", "issue x: it has no signature"),
        ("signatures: {when: {a: b}}", "either a `rule` or an `assertion`"),
        ("signatures: {rule: r}, fixed: 1.10", "'1.10' is not a Nomad version"),
        ("signatures: {rule: r}, fixed: 1.5.4, red: 1.5.6", "which it does not affect"),
        ("signatures: {rule: r}, green: 1.5.6", "which it affects"),
        ("signatures: {rule: drain-finishs}", "unknown rule 'drain-finishs': did you mean 'drain-finishes'"),
        ("signatures: {rule: replacement-waits, when: {lnk: none}}", "did you mean 'link'"),
        ("signatures: {rule: replacement-waits, when: {link: non}}", "did you mean 'none'"),
        ("signatures: {rule: drain-finishes, cause: job-purge}", "did you mean 'job-purged'"),
        ("signatures: {rule: drain-finishes, when: }", "`when` is blank"),
        ("signatures: {rule: drain-finishes, when: {}}", "`when` is blank"),
        ("signatures: {rule: drain-finishes, when: {last_allocation: }}", "last_allocation|null"),
        ("signatures: {assertion: a, scenario: }", "`scenario` is blank"),
        ("signatures: {assertion: a, when: {b: c}}", "an assertion has no traits"),
        ("signature: {rule: r}", "did you mean 'signatures'"),
        ("signatures: {rule: r}}, {id: x, summary: s, signatures: {rule: r}", "two issues have the id x"),
    ],
)
def test_a_wrong_entry_is_refused(tmp_path, entry, complaint):
    with pytest.raises(BadInput, match=complaint):
        load(tmp_path, f"issues: [{{id: x, summary: s, {entry}}}]")


def test_every_cause_that_a_release_had_can_still_be_named(tmp_path):
    causes = SAMPLE.with_name("causes-v1.txt").read_text().split()
    signatures = ", ".join(f"{{rule: drain-finishes, cause: {cause}}}" for cause in causes)

    issue = load(tmp_path, f"issues: [{{id: x, summary: s, signatures: [{signatures}]}}]")[-1]

    assert [signature.cause for signature in issue.signatures] == causes


@pytest.mark.parametrize(
    ("cause", "history", "outcome"),
    [
        ("room-came-after-the-stop", "bug-16117", "known"),
        ("room-came-after-the-stop", "near-misses/bug-16117.with-room-all-along", "failed"),
        ("reopened-while-dying", "bug-16117", "failed"),
    ],
)
def test_a_users_entry_asks_the_history_for_its_cause(tmp_path, cause, history, outcome):
    signatures = f"{{rule: replacement-waits, cause: {cause}}}"
    signatures += ", {assertion: replacement-waits, with_rule: true}"
    issues = load(tmp_path, f"issues: [{{id: 16117, summary: ours, signatures: [{signatures}]}}]")
    timeline = Timeline(History.load(SAMPLE.parent.parent / "histories" / f"{history}.jsonl"))

    assert Judge(rules.BUILT_IN, issues)(timeline).outcome == outcome
