"""The split, and what `report` and `gate --from` make of shards that do not add up."""

import itertools
import os
from pathlib import Path

import pytest
from msgspec.structs import replace
from runs import build, result, saved

from drainproof.cli import main
from drainproof.gate.policy import CORE_SUITES
from drainproof.judging.judge import Judge
from drainproof.judging.results import Run, Shard
from drainproof.nomad.builds import build as builds
from drainproof.plugin.sharding import split

SAMPLE = Path(__file__).parent.parent / "samples" / "run-v2"
RULES = tuple(rule.name for rule in Judge.load().rules)
NEW, OLD = "1.11.3", "1.11.2"
SCENARIOS = [*(f"{suite}::test" for suite in CORE_SUITES), "a.py::test", "b.py::test", "c.py::test"]
SKIPS = """
import pytest

@pytest.fixture
def cluster(_drainproof_variant): pytest.skip("no need")
"""
_clock = itertools.count(1)


def test_the_split_is_even_and_ignores_the_order():
    costs = {f"test{n}": float(n % 7 * 10) for n in range(100)} | {"long": 400.0}
    shards = split(costs, 4)
    loads = [sum(costs[name] for name in costs if shards[name] == n) for n in (1, 2, 3, 4)]
    assert max(loads) - min(loads) <= 10
    assert split(dict(reversed(costs.items())), 4) == shards
    assert split({"a": 0, "b": 0}, 10**12) == {"a": 1, "b": 2}


def test_real_shards_are_exactly_the_selection(tmp_path, drainproof):
    """Each file falls to one shard, and the workers of the others must still count it."""
    nomad = tmp_path / "nomad"
    nomad.write_text("#!/bin/sh\necho Nomad v1.11.3\n")
    nomad.chmod(0o755)
    for name, seconds in ("a", 30), ("b", 20), ("c", 9), ("d", 1):
        test = f"@pytest.mark.nomad(seconds={seconds})\ndef test_{name}(cluster): pass\n"
        (tmp_path / f"test_{name}.py").write_text(SKIPS + test)

    def run(shard, folder, *more):
        given = ".", "--nomad=./nomad", "-k", "not test_d", f"--shard={shard}", f"--artifacts={folder}"
        done = drainproof("run", *given, *more, env={"PYTHONHASHSEED": shard[0]})
        assert done.returncode == 0, done.output
        assert sorted(os.listdir(tmp_path / folder)) == ["junit.xml", "report.html", "results.json"]  # noqa: PTH208
        return done.output, [r.scenario[-1] for r in Run.load(tmp_path / folder).results]

    assert run("1/2", "runs/1", "-n0")[1] == ["a"]
    assert run("2/2", "runs/2", "-n2")[1] == ["b", "c"]
    said, names = run("4/4", "empty", "-n2")
    assert (names, "Shard 4 of 4 is empty" in said) == ([], True)
    main(["report", str(tmp_path / "runs"), f"--artifacts={tmp_path / 'whole'}"])
    assert Run.load(tmp_path / "whole").problems == ()
    assert drainproof("run", ".", "--nomad=./nomad", "-k", "nothing", "--shard=1/2").returncode == 5


@pytest.fixture
def shard(tmp_path):
    """Saves one of three shards. The third has no core scenario, whose lack would show anyway."""

    def save(index, version=NEW, change=lambda results: results, problems=(), **odd):
        names = SCENARIOS[3 * index - 3 : 3 * index]
        results = [
            result(name, version=version, core=name.startswith("e2e"), setup=odd.get("setup", ""))
            for name in names
        ]
        usual = Shard(
            index=index,
            count=3,
            selection="all",
            size=len(names),
            planned={build(version).sha256: names},
            started_at=next(_clock),
            builds=(build(version),),
            upgrade_from=build(OLD).sha256 * (version != OLD),
            rules=RULES,
        )
        folder = tmp_path / "in" / str(usual.started_at)
        return saved(folder, *change(results), shards=(replace(usual, **odd),), problems=problems)

    return save


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(builds, "resolve", build)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    return lambda *words: (main([*map(str, words), "--artifacts=out"]), "".join(capsys.readouterr()))


@pytest.fixture
def gate(command, shard):
    """All but the candidate's third shard are there."""
    shard(1), shard(2), shard(1, OLD), shard(2, OLD), shard(3, OLD)
    return lambda *more: command("gate", f"--candidate={NEW}", f"--baseline={OLD}", "--from", "in", *more)


def showing(issue):
    return lambda results: [*results[:2], result(results[2].scenario, "known", issue=issue)]


def test_whole_shards_may_ship_even_if_one_is_there_twice(gate, shard):
    third = shard(3)
    assert gate(third)[0] == 0
    shard(3)
    code, said = gate()
    assert (code, said.splitlines()[-1][:8]) == (0, "MAY SHIP")


def test_a_second_run_of_a_shard_does_not_undo_a_failure(gate, shard):
    shard(3, change=lambda results: [*results[:2], result("c.py::test", "failed")]), shard(3)
    assert gate()[0] == 1


@pytest.mark.parametrize(
    ("third", "doubt"),
    [
        ({"index": 2}, "shard 3 of 3 is missing for Nomad 1.11.3"),
        ({"change": lambda results: results[:2]}, "shard 3 of 3 was cut short"),
        ({"change": lambda results: [replace(r, ran=False) for r in results]}, "shard 3 of 3 was cut short"),
        ({"size": 4}, "shard 3 of 3 was cut short"),
        ({"problems": ("the run did not finish",)}, "did not finish"),
        ({"version": "1.11.4"}, "neither the candidate nor the baseline"),
        ({"selection": "other"}, "others are here, but of another build, selection"),
        ({"count": 4}, "shards 1, 2, 4 of 4 are missing"),
        ({"count": 10**12}, "more of 1000000000000 are missing"),
        ({"setup": "docker"}, "of different runs are mixed"),
        ({"consul": "other"}, "of different runs are mixed"),
        ({"csi_plugin": "other"}, "of different runs are mixed"),
        ({"twists": ("random",)}, "of different runs are mixed"),
        ({"seed": 1}, "of different runs are mixed"),
        ({"change": lambda results: [replace(r, folder="gone") for r in results]}, "could not be compared"),
        ({"time_scale": 9.0}, "--time-scale 9"),
        ({"upgrade_from": ""}, "without --upgrade-from 1.11.2"),
        ({"rules": RULES[1:]}, f"without the rule(s) {RULES[0]}"),
        ({"change": showing("ours")}, "show known issue ours"),
    ],
)
def test_a_shard_that_does_not_fit_never_ships(tmp_path, gate, shard, third, doubt):
    shard(**{"index": 3} | third)
    code, said = gate()
    assert (code, doubt in said) == (3, True), said
    assert Run.load(tmp_path / "out").gate.answer == "inconclusive"


def test_one_sighting_of_a_race_needs_the_attempts_that_a_gate_would_gather(gate, shard):
    race = next(i for i in Judge.load().known_issues if i.racy and i.affects(OLD) and i.affects(NEW))
    shard(3, change=showing(race.id))
    code, said = gate()
    assert (code, "too few attempts of c.py::test" in said) == (3, True)


def test_the_baseline_must_be_whole_too_and_of_the_same_selection(command, shard):
    gate = "gate", f"--candidate={NEW}", f"--baseline={OLD}", "--from=in"
    shard(1), shard(2), shard(3)
    assert "shards of Nomad 1.11.2" in command(*gate)[1]
    shard(1, OLD, selection="other"), shard(2, OLD, selection="other")
    assert "shard 3 of 3 is missing for Nomad 1.11.2" in command(*gate)[1]
    shard(3, OLD, selection="other")
    assert command(*gate)[0] == 3


def test_shards_without_the_twists_that_the_gate_asks_for_do_not_do(gate, shard):
    shard(3)
    assert "No twists." in gate()[1].splitlines()[-1]
    code, said = gate("--twist-share=0.5")
    assert (code, "not twisted as the gate asks" in said) == (3, True)


def test_the_gate_refuses_what_it_would_ignore(gate):
    code, said = gate("-k", "force")
    assert (code, "give this to the shards: -k force" in said) == (2, True)


def test_the_report_misses_a_shard_until_it_comes(tmp_path, command, shard):
    shard(1), shard(3)
    code, said = command("report", "in")
    assert (code, "Incomplete: shard 2 of 3 is missing" in said) == (3, True)
    for name in "summary.md", "out/report.html", "out/junit.xml":
        assert "shard 2 of 3 is missing" in (tmp_path / name).read_text()
    assert command("report", "out", shard(2))[0] == 0


def test_one_night_does_not_stand_in_for_another(command, shard):
    shard(1), shard(2), shard(3)
    for index in 1, 3:
        folder = shard(index)
        run = Run.load(folder)
        replace(run, shards=(replace(run.shards[0], started_at=86400 + index),)).save(folder)
    code, said = command("report", "in")
    assert code == 3
    assert said.partition("shard 2 of 3 is missing")[2].splitlines()[0].endswith("on 1970-01-02")


def test_the_second_format_still_opens(command):
    code, said = command("report", SAMPLE)
    assert (code, "shard 2 of 2 is missing" in said) == (3, True)
