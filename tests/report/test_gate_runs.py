"""The whole gate, on builds whose runs are stories: what it runs again, and what it then says."""

import itertools
from collections import Counter

import pytest
from msgspec.structs import replace
from runs import build, one_move, recorded, result, saved

from drainproof.cli import main
from drainproof.gate.policy import CORE_SUITES
from drainproof.judging.known_issues import bundled
from drainproof.judging.results import Run
from drainproof.nomad.builds import build as builds
from drainproof.running import suite

NEW, OLD = "1.11.3+patch", "1.11.3"
SCENARIOS = [*(f"{name}::test" for name in CORE_SUITES), "a.py::test[gc@begun]"]
FIRST = SCENARIOS[0]
_clock = itertools.count(1)


class Gate:
    """`behaviour(scenario, attempt)` gives the candidate's story, or its outcome, if it is not the usual."""

    def __init__(self, folder, capsys):
        self.folder, self._capsys = folder, capsys
        self.behaviour = lambda scenario, attempt: None

    def __call__(self, *more, new=NEW, old=OLD):
        self.attempts, self.arguments, self._new = Counter(), [], new
        code = main(["gate", f"--candidate={new}", f"--baseline={old}", f"--artifacts={self.folder}", *more])
        return code, "".join(self._capsys.readouterr())

    def run(self, what, folder, arguments):
        self.arguments.append(arguments)
        given = [argument.partition("=")[::2] for argument in arguments]
        again = [value.split(":", 1) for option, value in given if option == "--only-again"]
        usual = [*SCENARIOS, *(value for option, value in given if option == "--also")]
        names = [name for count, name in again for _ in range(int(count))] or usual
        return Run.load(saved(folder, *(self._play(folder, name, dict(given)["--nomad"]) for name in names)))

    def _play(self, folder, name, version):
        self.attempts[version, name] += 1
        found = self.behaviour(name, self.attempts[version, name]) if version == self._new else None
        more = {"core": name in SCENARIOS[:-1], "twist": "gc@begun" * name.endswith("begun]")}
        if isinstance(found, dict):
            return result(name, version=version, **found, **more)
        story = found or one_move()
        story.header = replace(story.header, scenario=name, nomad_version=version)
        made = recorded(folder, story, f"{next(_clock)}", until=20, **getattr(story, "ending", {}))
        return replace(made, **more)


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    gate = Gate(tmp_path / "out", capsys)
    monkeypatch.setattr(builds, "resolve", build)
    monkeypatch.setattr(suite, "run", gate.run)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return gate


def rescheduled():
    story = one_move()
    story.records = [replace(r, reschedules=1) if getattr(r, "id", "") == "new" else r for r in story.records]
    return story


def slow():
    return one_move(completes=5.5)


def test_a_build_that_behaves_alike_runs_once_with_the_same_twists_as_its_baseline(gate):
    code, said = gate()
    assert (code, set(gate.attempts.values())) == (0, {1})
    ours, theirs = ([a for a in arguments if "twist" in a or "seed" in a] for arguments in gate.arguments)
    assert ours == theirs
    assert ours[:2] == ["--twist=none", "--twist=random"]
    assert ours[2].replace("=", " ") in said.splitlines()[-1]


def test_the_share_of_twists_comes_from_the_option_or_else_the_policy(gate, tmp_path):
    (tmp_path / "policy.yaml").write_text("twist_share: 0.25")
    assert (
        "for 25% of the scenarios, with --seed 7" in gate(f"--policy={tmp_path}/policy.yaml", "--seed=7")[1]
    )
    assert "No twists" in gate(f"--policy={tmp_path}/policy.yaml", "--twist-share=0")[1]
    assert not any("twist" in argument for argument in gate.arguments[0])


def test_a_change_blocks_until_the_printed_line_is_in_the_policy_with_a_reason(gate, tmp_path):
    gate.behaviour = lambda scenario, attempt: rescheduled()
    code, said = gate()
    assert (code, "“counts as a reschedule” is new" in said) == (1, True)
    assert sorted(n for (version, _), n in gate.attempts.items() if version == OLD) == [1] * 5 + [4] * 2
    for report in tmp_path / "summary.md", gate.folder / "report.html":
        assert "What this release changes about drains" in report.read_text()

    (line,) = [line.partition("policy: ")[2] for line in said.splitlines() if "To accept it" in line]
    policy = tmp_path / "policy.yaml"
    policy.write_text(f"accept:\n{line}")
    assert gate(f"--policy={policy}")[0] == 2
    policy.write_text(policy.read_text().replace('reason: ""', "reason: as we meant"))
    code, said = gate(f"--policy={policy}")
    assert (code, "as we meant" in said, set(gate.attempts.values())) == (0, True, {1})


@pytest.mark.parametrize(
    ("story", "odd", "code", "attempts"),
    [
        (slow, lambda attempt: attempt == 1, 0, 2),
        (slow, lambda attempt: attempt < 8, 0, 8),
        (slow, lambda attempt: True, 1, 8),
        (rescheduled, lambda attempt: attempt == 1, 0, 4),
        (rescheduled, lambda attempt: attempt % 2, 1, 16),
    ],
)
def test_only_what_differs_runs_again_until_luck_is_ruled_out(gate, story, odd, code, attempts):
    gate.behaviour = lambda scenario, attempt: story() if scenario == FIRST and odd(attempt) else None
    assert gate()[0] == code
    assert {key: n for key, n in gate.attempts.items() if n > 1} == {
        (NEW, FIRST): attempts,
        (OLD, FIRST): attempts,
    }


@pytest.mark.parametrize(("odd", "code"), [(1, 0), (99, 1)])
def test_a_twisted_run_may_lack_a_verdict_by_luck_but_not_always(gate, odd, code):
    doubtful = one_move()
    doubtful.ending = {"how": "inconclusive", "message": "the twist failed"}
    gate.behaviour = lambda scenario, attempt: doubtful if "gc@" in scenario and attempt <= odd else None
    found, said = gate()
    assert (found, "has become “reaches no verdict”" in said) == (code, code), said


def test_a_twist_that_cannot_apply_blocks_nothing(gate):
    gate.behaviour = lambda scenario, _: {"outcome": "skipped", "reason": "no"} if "gc@" in scenario else None
    assert gate()[0] == 0


def issues(tmp_path, **issue):
    entry = {"id": "ours", "summary": "It breaks.", "link": "https://example.com/1", "shown_by": "b.py::test"}
    (tmp_path / "issues.yaml").write_text(
        str({"issues": [entry | {"signatures": [{"assertion": "x"}]} | issue]})
    )
    return f"--known-issues-file={tmp_path}/issues.yaml"


@pytest.mark.parametrize(
    ("issue", "versions"),
    [
        ({"introduced": ["1.11.4"]}, {"new": "1.11.4"}),
        ({"introduced": ["1.11.4"]}, {"new": "1.11.4-dev"}),
        ({"fixed": ["1.11.4"]}, {"new": "1.11.4-dev+patch", "old": "1.11.4-dev"}),
    ],
)
@pytest.mark.parametrize("shown", [True, False])
def test_an_issue_that_versions_leave_open_is_decided_by_its_scenario(gate, tmp_path, issue, versions, shown):
    known = {"outcome": "known", "issue": "ours"}
    gate.behaviour = lambda scenario, _: known if shown and scenario == "b.py::test" else None
    code, said = gate(issues(tmp_path, **issue), "-k", "something else", **versions)
    assert (code, "b.py::test shows it" in said) == (shown, shown), said


def test_a_race_that_never_shows_is_named_with_all_that_it_takes_to_accept_it(gate, tmp_path):
    code, said = gate(issues(tmp_path, introduced=["1.11.4"], racy=True), new="1.11.4")
    assert (code, gate.attempts["1.11.4", "b.py::test"]) == (1, 20)
    for part in "Regressions (1)", "It breaks.", "https://example.com/1", '- {issue: "ours", reason: ""}':
        assert part in said


def test_each_count_is_that_of_the_issues_below_it(gate):
    said = gate()[1]
    count = sum(issue.affects(OLD) for issue in bundled())
    assert f"Unchanged by version number, not seen in this run ({count})" in said


def test_the_gates_plugin_adds_what_it_needs_thins_out_twists_and_repeats_only_what_is_named(drainproof):
    wanted = "e2e/test_groups.py"
    gating = "-p", "drainproof.plugin.gating", "--twist=none", "--twist=gc@begun", "--collect-only", "-q"

    def collected(*more):
        done = drainproof("run", "e2e/test_drain_record.py", f"--also={wanted}", *gating, *more)
        return [line for line in done.stdout.splitlines() if "::" in line]

    found = collected("--twist-share=0.5")
    twisted = [name for name in found if "gc@" in name]
    plain = [name for name in found if "drain_record" in name and name not in twisted]
    assert {name.partition("::")[0] for name in found} == {*CORE_SUITES, wanted, "e2e/test_drain_record.py"}
    assert 0 < len(twisted) < len(plain)
    assert all("drain_record" in name for name in twisted)

    first = "e2e/test_drain_record.py::test_a_second_drain_has_a_record_of_its_own"
    again = collected("--repeat=3", f"--only-again=3:{first}", f"--only-again=1:{first}[gc@begun]")
    assert [name.removeprefix(first) for name in again] == [
        "[none#1]",
        "[none#2]",
        "[none#3]",
        "[gc@begun#1]",
    ]

    core = "e2e/test_force.py::test_force_stops_everything_at_once[cli]"
    assert len(collected("-k", "in_a_file_that_is_ignored", f"--only-again=1:{core}")) == 1
