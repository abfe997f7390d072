from itertools import product
from math import comb
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from runs import result

from drainproof.errors import BadInput
from drainproof.gate import rates
from drainproof.gate.decision import Side, decide, further_attempts, undecided
from drainproof.gate.policy import CORE_SUITES, Policy
from drainproof.judging.figures import Figures
from drainproof.judging.known_issues import KnownIssue, Signature
from drainproof.judging.results import GateVerdict, Run
from drainproof.report.matrix import Matrix
from drainproof.report.publish import publish
from drainproof.support.luck import Rate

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
    assert (decision.answer, decision.fixes) == ("may ship", [])
    assert len(decision.unchanged + decision.presumed_unchanged) == 2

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
        ("twist_share: 50", "from 0 to 1"),
        ("accept: {reason: why not}", "either an `issue` or a `change`"),
        ("accept: {change: '*', reason: why not}", "not the id of a change"),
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


def attempts(shown, of, issue="race", scenario="a.py::test"):
    return [result(scenario, "known", issue=issue) if n < shown else result(scenario) for n in range(of)]


def test_passed_to_known_is_a_regression_though_the_baseline_shows_the_issue_elsewhere():
    elsewhere = attempts(1, 1, "open", "b.py::test")
    decision = gate(side(*attempts(1, 1, "open"), *elsewhere), side(*attempts(0, 1), *elsewhere))

    assert decision.answer == "blocked"
    assert "a.py::test shows it in 1 of 1" in decision.regressions[0]
    assert "some-rule: it broke" in decision.regressions[0]


@pytest.mark.parametrize(
    ("issue", "before", "after", "of", "answer"),
    [
        ("race", 0, 6, 6, "blocked"),
        ("race", 0, 5, 6, "may ship"),
        ("race", 2, 14, 20, "blocked"),
        ("race", 5, 10, 20, "may ship"),
        ("open", 0, 1, 6, "may ship"),
        ("open", 0, 10, 20, "blocked"),
    ],
)
def test_rates_are_compared(issue, before, after, of, answer):
    assert gate(side(*attempts(after, of, issue)), side(*attempts(before, of, issue))).answer == answer


@pytest.mark.parametrize(
    ("before", "after", "of", "up_to", "more"),
    [
        (0, 1, 1, 6, True),
        (1, 1, 1, 6, False),
        (1, 0, 1, 6, False),
        (0, 1, 6, 20, False),
        (0, 4, 6, 20, True),
        (0, 6, 6, 20, False),
    ],
)
def test_more_attempts_are_gathered_only_while_they_can_decide(before, after, of, up_to, more):
    sides = side(*attempts(after, of)), side(*attempts(before, of))
    assert undecided(*sides, Policy.load(), ISSUES, up_to) == ["a.py::test"] * more


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.9])
def test_a_build_against_itself_is_all_but_never_blocked(rate):
    """Exactly, over every way in which the rounds of gathering can go."""

    def blocked(before, after, rounds):
        if not rounds:
            return rates.is_worse(before, after, racy=False)
        if before.attempts and not rates.is_open(before, after, rounds[0]):
            return blocked(before, after, rounds[1:])
        more = rounds[0] - before.attempts
        odds = [comb(more, n) * rate**n * (1 - rate) ** (more - n) for n in range(more + 1)]
        return sum(
            odds[b]
            * odds[a]
            * blocked(Rate(before.shown + b, rounds[0]), Rate(after.shown + a, rounds[0]), rounds[1:])
            for b, a in product(range(more + 1), repeat=2)
        )

    assert blocked(Rate(0, 0), Rate(0, 0), (1, *rates.ROUNDS)) < 0.002


def test_each_issue_that_goes_only_by_version_is_an_item():
    items = gate(side(version="1.1.0"), side()).sections()["Regressions"]
    assert [item.partition(":")[0] for item in items] == ["known issue old", "known issue old-race"]


@pytest.mark.parametrize(("unjudged", "answer"), [(2, "may ship"), (3, "inconclusive")])
def test_most_twisted_runs_must_reach_a_verdict(unjudged, answer):
    outcomes = ["inconclusive"] * unjudged + ["passed"] * 7 + ["skipped"] * 20
    twisted = [result(f"a.py::test{n}[gc]", outcome, twist="gc") for n, outcome in enumerate(outcomes)]
    assert gate(side(*twisted)).answer == answer


def test_luck_with_a_race_does_not_part_two_builds_that_may_both_predate_its_fix():
    before, after = (side(*attempts(n, 6, "old-race"), version="1.2.0-dev") for n in (0, 1))
    assert gate(after, before).answer == "may ship"


def test_a_policy_can_accept_a_named_issue_but_no_failure(policy):
    lenient = policy("accept: {issue: OLD, reason: we never purge}")
    decision = gate(side(seen("old"), version="1.5.0"), side(), lenient)

    assert (decision.answer, decision.accepted) == ("may ship", ["known issue old: we never purge"])
    assert (
        gate(side(seen("old"), result(outcome="failed"), version="1.5.0"), side(), lenient).answer
        == "blocked"
    )
    with pytest.raises(BadInput, match="did you mean 'olt'"):
        lenient.check_names(["olt"])


@pytest.mark.parametrize(
    "text",
    [
        "may_skip: [{reason: }]",
        "may_skip: [{scenario: ' '}]",
        "accept: {issue: old, reason: ' '}",
        "accept: {issue: old, reason: }",
    ],
)
def test_a_blank_reason_is_refused(policy, text):
    with pytest.raises(BadInput, match=r"blank|missing required field `reason`"):
        policy(text)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--baseline", ""], "is blank"),
        (["--policy="], "is blank"),
        (["--attach=127.0.0.1:1"], "run as the agents"),
    ],
)
def test_the_gate_signs_for_nothing_that_it_did_not_compare(drainproof, arguments, said):
    done = drainproof("gate", "--candidate", "1.11.3", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("answer", "failures", "errors"), [("may ship", 0, 0), ("blocked", 1, 0), ("inconclusive", 0, 1)]
)
def test_junit_and_results_carry_the_verdict(tmp_path, answer, failures, errors):
    verdict = GateVerdict(answer=answer, headline="SO", sections={"Regressions": ["one"]})
    publish(Matrix(Run(results=[result()], gate=verdict)), tmp_path)

    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (root.get("failures"), root.get("errors")) == (str(failures), str(errors))
    assert Run.load(tmp_path).gate == verdict


def twisted(letters, name="some-rule"):
    """Attempts at one pair, such as `FPP` for a failure and two passes."""
    attempts = [result("a.py::test[gc]", "failed" if x == "F" else "passed", twist="gc") for x in letters]
    renamed = ([replace(finding, name=name) for finding in r.judgement.findings] for r in attempts)
    return [
        replace(r, judgement=replace(r.judgement, findings=tuple(findings)))
        for r, findings in zip(attempts, renamed, strict=True)
    ]


@pytest.mark.parametrize(
    ("after", "before", "answer", "more"),
    [
        (twisted("F"), twisted("F"), "may ship", 0),
        (twisted("F"), twisted("P"), "blocked", 5),
        (twisted("F"), twisted("F", "another-rule"), "blocked", 5),
        (twisted("FPPPPP"), twisted("PPPFPP"), "may ship", 0),
        (twisted("FPPPPP"), twisted("PPPPPP"), "blocked", 14),
        (twisted("F" + "P" * 19), twisted("P" * 20), "blocked", 0),
        (twisted("FFFFFF"), twisted("PPPPPP"), "blocked", 0),
        (twisted("F" * 20), twisted("F" + "P" * 19), "blocked", 0),
        ([*twisted("F"), result(outcome="failed")], [*twisted("P"), result()], "blocked", 0),
    ],
)
def test_only_the_baselines_own_failure_excuses_one_under_a_twist(after, before, answer, more):
    decision = gate(side(*after), side(*before))

    assert (decision.answer, bool(decision.shared)) == (answer, answer == "may ship")
    again = further_attempts(side(*after), side(*before), Policy.load(), (), ())
    assert again == ({"a.py::test[gc]": more} if more else {})
