"""A finding is old if the baseline shows it about as often, and new if it does so much less often."""

import dataclasses
import subprocess
import sys
from collections import Counter

import pytest
from test_explorer import attempt_of, finding

from drainproof.explore import baseline
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.moves.closing import Drain
from drainproof.explore.moves.cluster import Gc
from drainproof.explore.moves.job_runs import Run
from drainproof.explore.moves.jobs import Purge
from drainproof.explore.schedule import Schedule
from drainproof.judging import results

ONE = Schedule(steps=(Run(job="a"), Drain(node=1)))
OTHER = Schedule(steps=(*ONE.steps, Gc()))
THIRD = Schedule(steps=(*OTHER.steps, Gc()))
NEVER = 10**6


@pytest.fixture
def compare(tmp_path):
    """`every` says for each schedule how many runs it takes to fail: on the baseline, and under test."""

    def compare(every, *, time_for=NEVER, issue_there=None, also=()):
        played = Counter()

        class Pretending:
            def run(self, source, limit, beside):
                while played.total() < time_for and (schedule := source()):
                    played[schedule] += 1
                    for there, runs in zip((True, False), every[schedule], strict=True):
                        shown = [finding("stuck", issue_there if there else None)]
                        shown = shown * (played[schedule] % runs == 0) + list(() if there else also)
                        yield dataclasses.replace(attempt_of(schedule, tmp_path, *shown), on_baseline=there)

        found = Discoveries(tmp_path, excuse_known=True)
        for schedule in every:
            found.add(attempt_of(schedule, tmp_path, finding("stuck")))
        list(baseline.compare(Pretending(), None, found))
        return [discovery.group for discovery in found.by_key.values()], played.total()

    return compare


@pytest.mark.parametrize(
    ("every", "group", "runs"),
    [
        ({ONE: (1, 1)}, "old", 6),
        ({ONE: (25, 25)}, "old", 25),
        ({ONE: (NEVER, 1)}, "new", 6),
        ({ONE: (NEVER, NEVER)}, "undecided", 60),
        ({ONE: (NEVER, 30)}, "undecided", 60),
        ({ONE: (NEVER, 5)}, "new", 45),
        ({ONE: (5, 1)}, "new", 8),
        ({ONE: (1, 1), OTHER: (NEVER, NEVER)}, "old", 12),
        ({ONE: (1, 1), OTHER: (1, 1), THIRD: (NEVER, 1)}, "new", 18),
    ],
    ids=[
        "both",
        "rare on both",
        "regression",
        "never again",
        "twice here and never there",
        "a race here and never there",
        "wider race",
        "luck",
        "two causes",
    ],
)
def test_what_is_old(compare, every, group, runs):
    assert compare(every) == ([group], runs)


def test_rates_get_no_more_runs_than_the_gate_would_give_them(compare):
    assert compare({ONE: (9, 2)}) == (["old"], 20)


def test_what_is_unsettled_when_the_time_is_up_is_undecided(compare):
    assert compare({ONE: (1, 1)}, time_for=5) == (["undecided"], 5)


def test_a_bug_that_the_baseline_is_known_to_have_excuses_no_finding_without_that_cause(compare):
    assert compare({ONE: (1, 1)}, issue_there="2685") == (["new"], 6)


def test_what_is_met_while_comparing_is_compared_too(compare):
    assert compare({ONE: (1, 1)}, also=[finding("lost")]) == (["old", "new"], 6)


@pytest.mark.parametrize(
    ("nomad", "earlier", "status", "group"), [("1.11.3", "1.11.2", 0, "old"), ("1.5.0", "1.5.6", 1, "new")]
)
def test_on_real_nomad(drainproof, tmp_path, nomad, earlier, status, group):
    slow = Run(job="a", node=1, stop_seconds=2.5)
    purge = [Purge(job="a", when="told-to-stop", of="a")] * (group == "old")

    Schedule(clients=2, steps=(slow, Drain(node=1), *purge)).save(tmp_path / "given.yaml")
    options = "--replay", tmp_path / "given.yaml", "--repeat", 1, "--known-issues=fail", "--workers", 6
    done = drainproof("explore", "--nomad", nomad, "--baseline", earlier, "--artifacts", tmp_path, *options)

    assert done.returncode == status, done.output
    assert {path.parent.name for path in tmp_path.glob("*/*.md")} == {group}
    result = results.Run.load(tmp_path).results[1]
    assert result.judgement.outcome == ("failed" if status else "known")
    assert "on the baseline" in result.explanation
    assert (tmp_path / result.folder / "history.jsonl").exists()


def test_an_undecided_finding_is_neither_a_regression_nor_a_pass(tmp_path):
    slow = Run(job="a", node=1, stop_seconds=2.5)
    Schedule(clients=2, steps=(slow, Drain(node=1))).save(tmp_path / "given.yaml")
    without_time = (
        "import sys; from drainproof.commands import explore\n"
        "explore.baseline.LIMIT = 0; sys.exit(explore.main(sys.argv[1:]))"
    )
    options = "--nomad=1.5.0 --baseline=1.5.6 --replay=given.yaml --repeat=1 --known-issues=fail"

    done = subprocess.run(
        [sys.executable, "-c", without_time, *options.split(), "--artifacts=."], cwd=tmp_path
    )

    assert done.returncode == 3
    assert {path.parent.name for path in tmp_path.glob("*/*.md")} == {"undecided"}
    assert results.Run.load(tmp_path).results[1].judgement.outcome == "inconclusive"
    assert "too seldom to tell" in (tmp_path / "junit.xml").read_text()


def test_a_build_is_not_its_own_baseline(drainproof):
    done = drainproof("explore", "--nomad", "1.11.3", "--baseline", "1.11.3")
    assert (done.returncode, "every finding would count as old" in done.stderr) == (2, True)
