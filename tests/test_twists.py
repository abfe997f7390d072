"""Twists: which one a scenario gets, when it fires, and what becomes of a pair that proves nothing."""

import json
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from story import EPOCH, Story

from drainproof import BadInput, Inconclusive, NomadError, WaitTimeout, premise, twist, twists
from drainproof.history import outages
from drainproof.history.file import History
from drainproof.history.records import Action, Allocation, Fault, NodeState, Twisted
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.twisting.director import is_the_twists_doing

BUNDLED = twists.load()
IDS = [f"e2e/test_x.py::test_{number}" for number in range(300)]

TWISTS = """
import time
from drainproof import Unsupported, promise, twist

@twist("closes")
def closes(cluster):
    spare = cluster.add_node()
    spare.set_eligible(False)
    node = yield
    cluster.measure(node.name, 1)

@twist("dawdles", at="begun")
def dawdles(cluster):
    node = yield
    node.wait_empty()

@twist("unfit")
def unfit(cluster):
    yield
    raise Unsupported("it is Tuesday")

@twist("slips")
def slips(cluster):
    yield
    raise KeyError("oops")

@twist("objects")
def objects(cluster):
    yield
    with promise("my-promise"):
        assert cluster.nodes == []
"""

SCENARIOS = """
import pytest
from drainproof import consistently, eventually

pytestmark = pytest.mark.nomad(clients=1)

def test_drains(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", stop_seconds=1, namespace="payments")
    job.wait_healthy()
    node.drain().wait_complete()
    assert cluster.nodes == [node]

def test_never_drains(cluster):
    consistently(lambda: cluster.nodes, duration=0.2)

def test_must_act_in_time(cluster):
    (node,) = cluster.nodes
    job = cluster.run("service", stop_seconds=2)
    job.wait_healthy()
    node.drain()
    job.wait_stopping()
    cluster.read("nodes")
    assert node.allocations()
"""


def chosen(wish, seed=0, upgrades=False):
    return [str(twists.choose(wish, BUNDLED, scenario, seed, upgrades=upgrades)) for scenario in IDS]


def test_a_seed_spreads_the_twists_and_their_moments_and_another_seed_differs():
    pairs = chosen("random", upgrades=True)

    assert set(Counter(pair.partition("@")[0] for pair in pairs)) == set(BUNDLED)
    assert {pair.partition("@")[2] for pair in chosen("gc")} == set(BUNDLED["gc"].moments)
    assert sum(a != b for a, b in zip(pairs, chosen("random", 1, upgrades=True), strict=True)) > 250


def test_without_a_build_to_upgrade_from_only_the_upgrades_are_drawn_again():
    for with_it, without in zip(chosen("random", upgrades=True), chosen("random"), strict=True):
        assert not without.startswith("upgrade")
        assert with_it == without or with_it.startswith("upgrade")


def test_wishes_are_read_as_people_type_them():
    assert twists.wishes([" GC@Begun,none", "all"], BUNDLED) == ["gc@begun", "none", *BUNDLED]


@pytest.mark.parametrize(
    ("wish", "complaint"),
    [
        ("restart-clients", "did you mean 'restart-client'"),
        ("quiet@before", "quiet has an unknown moment 'before': choose from last-mark"),
        ("random@begun", "only a twist's own name takes a moment"),
        ("", "unknown twist ''"),
    ],
)
def test_a_wrong_wish_is_refused(wish, complaint):
    with pytest.raises(BadInput, match=complaint):
        twists.wishes([wish], BUNDLED)


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("all", {}, "cannot name a twist"),
        ("a@b", {}, "cannot name a twist"),
        ("x", {"at": ["begin"]}, "did you mean 'begun'"),
        ("x", {"neds": ["faults"]}, "did you mean 'needs'"),
        ("x", {}, "needs a `yield`"),
    ],
)
def test_a_wrong_declaration_is_refused(name, arguments, complaint):
    with pytest.raises(BadInput, match=complaint):
        twist(name, **arguments)(lambda cluster: None)


def test_an_id_from_a_report_selects_its_own_twist_and_no_other(drainproof):
    test = "e2e/test_force.py::test_force_stops_everything_at_once"
    named = [f"--scenario={test}[api][gc@stopping]", f"--scenario={test}[cli]"]

    listed = re.findall(
        r"at_once\[(.*)\]", drainproof("run", "e2e/test_force.py", *named, "--co", "-q").output
    )

    assert sorted(listed) == ["api-gc@stopping", "cli-none"]


def test_the_guide_describes_each_twist_in_its_own_words():
    page = (Path(__file__).parent.parent / "docs" / "guides" / "twists.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (.*) \|", page.partition("## Moments")[0], re.MULTILINE)

    assert dict(rows) == {name: found.play.__doc__ for name, found in BUNDLED.items()}


def twisted(at, **header):
    story = Story(twist="gc@begun", **header)
    return story.add(Twisted(at=EPOCH + at, name="gc", moment="begun", node_id="a"))


@pytest.mark.parametrize(
    ("fired_at", "scenario", "outcome"),
    [
        (0.5, "story", "known"),
        (50, "story", "failed"),
        (
            0.5,
            "e2e/test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[sysbatch][x]",
            "failed",
        ),
    ],
    ids=["brought-on", "before-the-twist", "its-own"],
)
def test_a_check_that_fails_after_a_known_issue_is_excused_only_if_the_twist_brought_that_on(
    fired_at, scenario, outcome
):
    story = twisted(fired_at, scenario=scenario).job("work", "sysbatch").running("w", "work", "a")
    history = story.drain(0, "a").end(2, "w").history(how="assertion", name="unrelated")

    judgement = Judge.load()(Timeline(history))

    assert (judgement.outcome, judgement.known_issues) == (outcome, ["sysbatch-ends-mid-drain"])


def test_a_twisted_scenario_that_exercised_nothing_is_no_pass():
    story = twisted(0.5, exercises=("max-parallel",)).drain(0, "a").complete(1, "a")

    judgement = Judge.load()(Timeline(story.history()))

    assert (judgement.outcome, "has to exercise max-parallel" in judgement.reason) == ("skipped", True)


@pytest.fixture
def run(drainproof, nomad, tmp_path):
    """Returns the results by the twists in their ids."""
    (tmp_path / "mine.py").write_text(TWISTS)
    (tmp_path / "test_mine.py").write_text(SCENARIOS)

    def run(test, *wishes):
        given = [f"--twist={wish}" for wish in wishes]
        drainproof("run", f"test_mine.py::{test}", "--twists-file=mine.py", "--artifacts=out", *given)
        results = json.loads((tmp_path / "out" / "results.json").read_text())["results"]
        for result in results:
            result["history"] = History.load(tmp_path / "out" / result["folder"] / "history.jsonl")
        return {result["scenario"].partition("[")[2][:-1]: result for result in results}

    return run


def outcome(result):
    return result["judgement"]["outcome"], result["judgement"].get("reason", "")


def first(result, kind, test=lambda _: True):
    return next(r.at for r in result["history"].records if isinstance(r, kind) and test(r))


def test_a_twist_fires_at_its_moment_unseen_by_the_scenario(run):
    results = run("test_drains", "closes@before", "closes@stopping", "closes@completion")

    assert {outcome(result) for result in results.values()} == {("passed", "")}
    before, stopping, done = (results[f"closes@{moment}"] for moment in ("before", "stopping", "completion"))
    assert first(before, Twisted) < first(before, Action, lambda action: action.name == "drain")
    told = first(stopping, Allocation, lambda allocation: allocation.desired == "stop")
    assert told < first(stopping, Twisted) < first(stopping, Allocation, lambda allocation: allocation.ended)
    assert first(done, NodeState, lambda node: node.last_drain and not node.drain) < first(done, Twisted)
    assert done["history"].header.twist == "closes@completion"
    words = shlex.split(done["command"])
    assert [word for word in words if word.startswith("--twist=")] == ["--twist=closes@completion"]
    assert any(word.endswith("test_mine.py::test_drains") for word in words)


def test_no_event_of_another_namespace_is_lost_when_a_server_starts_again(run):
    results = run("test_drains", "restart-server@begun", "restore-snapshot@before")

    for result in results.values():
        assert outcome(result)[0] in ("passed", "known"), result["explanation"]
        assert first(result, Fault, lambda fault: fault.name == "start") < result["history"].end.at


def test_a_twist_that_goes_wrong_never_leaves_a_pass(run):
    results = run("test_drains", "unfit@begun", "slips@completion", "objects@before")

    assert outcome(results["unfit@begun"]) == ("skipped", "the twist unfit does not apply: it is Tuesday")
    assert outcome(results["slips@completion"]) == (
        "inconclusive",
        "the twist slips failed: KeyError('oops')",
    )
    assert [found["name"] for found in results["objects@before"]["judgement"]["findings"]] == ["my-promise"]


def test_a_twist_whose_moment_never_comes_is_a_skip(run):
    (result,) = run("test_never_drains", "gc@begun").values()

    assert outcome(result) == ("skipped", "the twist gc does not apply: no drain came to any of its moments")


def test_a_scenario_that_was_held_up_until_too_late_is_a_skip(run):
    (result,) = run("test_must_act_in_time", "dawdles").values()

    assert outcome(result)[0] == "skipped"
    assert "it held up the scenario's next step" in outcome(result)[1]


def lost(cause):
    with pytest.raises(Inconclusive) as caught, premise("it is so"):
        raise cause
    return caught.value


@pytest.mark.parametrize(
    ("error", "excused"),
    [
        (lost(AssertionError()), [True, True, True]),
        (lost(WaitTimeout("waited")), [False, True, True]),
        (AssertionError(), [False, False, True]),
        (NomadError("the task is not running", 500), [False, True, True]),
        (NomadError("no answer", unreachable=True), [False, False, False]),
        (Inconclusive("a client is gone"), [False, False, False]),
        (None, [False, False, False]),
    ],
    ids=["premise", "awaited-premise", "check", "refusal", "silence", "crash", "none"],
)
def test_what_is_put_down_to_a_twist(error, excused):
    cases = [(False, False), (True, False), (True, True)]

    assert [is_the_twists_doing(error, held_up=held, overtaken=late) for held, late in cases] == excused


@pytest.mark.parametrize(("signal", "leaves"), [("SIGINT", True), ("SIGHUP", False)])
def test_a_client_that_was_interrupted_is_away_until_it_starts_again(signal, leaves):
    sent = Fault(at=1, name="signal", agent="a", detail=signal)

    assert outages.under_way([sent]) == leaves
    assert not outages.under_way([sent, Fault(at=2, name="start", agent="a")])
