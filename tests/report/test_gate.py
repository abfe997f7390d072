import pytest
from runs import result

from drainproof.errors import BadInput
from drainproof.gate.decision import Side, decide
from drainproof.gate.policy import CORE_SUITES, Policy
from drainproof.judging.figures import Figures
from drainproof.judging.known_issues import KnownIssue, Signature
from drainproof.judging.results import Run

SIGNATURES = (Signature(rule="some-rule"),)
ISSUES = [
    KnownIssue(id="old", summary="", signatures=SIGNATURES, fixed=("1.5.4",)),
    KnownIssue(id="old-race", summary="", signatures=SIGNATURES, fixed=("1.2.0",), racy=True),
    KnownIssue(id="open", summary="", signatures=SIGNATURES),
    KnownIssue(id="race", summary="", signatures=SIGNATURES, racy=True),
]
DOCKER = "cuts a node off the network: run it with --backend docker"


def side(*results, version="1.11.3", core=CORE_SUITES, **run):
    cores = [result(f"{suite}::test", core=True) for suite in core]
    return Side(version, Run(results=[*cores, *results], **run))


def gate(candidate, baseline=None, policy=None):
    return decide(candidate, baseline, policy or Policy.load(), ISSUES)


def seen(issue):
    return result(outcome="known", issue=issue)


def missed(issue):
    return result(missed=(issue,))


@pytest.fixture
def policy(tmp_path):
    def load(text):
        (tmp_path / "policy.yaml").write_bytes(text.encode())
        return Policy.load(tmp_path / "policy.yaml")

    return load


@pytest.mark.parametrize("baseline", [None, side(result()), side(result(outcome="failed"))])
def test_an_unknown_failure_always_blocks(baseline, policy):
    lax = policy("required: []")
    assert gate(side(result(), result(outcome="failed")), baseline, lax).answer == "blocked"


def test_a_failure_that_the_baseline_lacks_is_a_regression_and_the_reverse_is_a_fix():
    good, bad = side(result()), side(result(outcome="failed"))
    assert gate(bad, good).regressions == ["a.py::test failed: some-rule: it broke"]
    assert gate(good, bad).fixes == ["a.py::test failed on the baseline, and passes now"]


@pytest.mark.parametrize("results", [[seen("old")], []], ids=["seen", "not-run"])
def test_a_known_issue_that_the_baseline_lacks_blocks(results):
    decision = gate(side(*results, version="1.5.0"), side())

    assert decision.answer == "blocked"
    assert "known issue old" in decision.sections()["Regressions"][0]


def test_a_known_issue_does_not_block_without_a_baseline():
    assert gate(side(seen("old"), version="1.5.0")).answer == "may ship"


def test_a_backported_fix_counts_and_so_does_losing_it():
    patched, plain = side(missed("old"), version="1.5.0"), side(seen("old"), version="1.5.0")

    assert gate(patched, side()).answer == "may ship"
    assert "known issue old (did not reproduce)" in gate(patched, plain).fixes[0]
    assert gate(plain, patched).answer == "blocked"


@pytest.mark.parametrize("before", [seen, missed])
@pytest.mark.parametrize("after", [seen, missed])
def test_luck_with_a_racy_issue_changes_nothing(before, after):
    decision = gate(side(after("race")), side(before("race")))
    assert (decision.answer, decision.fixes, len(decision.unchanged)) == ("may ship", [], 2)

    racy_only = decide(side(after("old-race"), version="1.1.0"), side(), Policy.load(), ISSUES[1:2])
    assert racy_only.answer == "blocked"


@pytest.mark.parametrize(
    ("reason", "answer"),
    [
        (DOCKER, "may ship"),
        ("needs Nomad 1.6.0 or later", "may ship"),
        ("needs an older build to start on: give --upgrade-from", "may ship"),
        ("it is flaky", "inconclusive"),
    ],
)
def test_a_skip_needs_an_accepted_reason(reason, answer):
    assert gate(side(result(outcome="skipped", reason=reason))).answer == answer


@pytest.mark.parametrize(
    "candidate",
    [
        side(result(outcome="inconclusive", reason=DOCKER)),
        side(result(), result(outcome="inconclusive", ran=False)),
        side(core=CORE_SUITES[1:]),
        side(core=()),
        side(problems=("a.py could not be collected",)),
        side(result(outcome="inconclusive"), version="1.5.0"),
    ],
)
def test_what_is_required_and_has_no_verdict_is_inconclusive(candidate):
    assert gate(candidate, side()).answer == "inconclusive"


def test_a_baseline_that_could_not_run_is_inconclusive():
    assert gate(side(), side(result(outcome="inconclusive"), core=())).answer == "inconclusive"


def test_no_policy_excuses_the_core(policy):
    lax = policy('optional: "*"\nmay_skip: [{reason: "*"}]')
    assert gate(side(result(outcome="inconclusive")), policy=lax).answer == "may ship"
    assert (
        gate(side(result(outcome="skipped", reason=DOCKER, core=True)), policy=lax).answer == "inconclusive"
    )


def test_a_policy_can_ask_for_more(policy):
    strict = policy("\ufeffRequired: [a.py, e2e/test_csi*]\r\nMay-Skip: []\r\n")

    assert gate(side(result(outcome="skipped", reason=DOCKER)), policy=strict).doubts == [
        "e2e/test_csi* was not collected",
        f"a.py::test was skipped: {DOCKER}",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("requird: []", "did you mean 'required'"),
        ("version: 2", "version"),
        ("notable_factor: 0.5", "at least 1"),
    ],
)
def test_a_wrong_policy_is_refused(policy, text, message):
    with pytest.raises(BadInput, match=message):
        policy(text)


@pytest.mark.parametrize(("before", "after", "listed"), [(2, 9, 1), (9, 2, 1), (0.5, 1.5, 0), (30, 34, 0)])
def test_only_notable_changes_in_drain_time_are_listed(before, after, listed):
    decision = gate(*(side(result(figures=Figures(drain=seconds))) for seconds in (after, before)))
    assert (len(decision.drain_times), decision.answer) == (listed, "may ship")
