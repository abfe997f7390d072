"""Whole runs in which something goes wrong. None of them needs a cluster that starts."""

import shlex
import subprocess
import sys

import pytest

from drainproof.judging.results import Run

# Scenarios that get a recorded history in place of a cluster.
SUITE = """
import os, signal, pytest, story
from drainproof.plugin.harness import TRIAL

class Replay:
    unsaved, kept = '', False
    def __init__(self, folder): self.folder = folder
    def finish(self, error, location): return story.Story().history()

@pytest.fixture
def cluster(request, tmp_path, _drainproof_variant):
    if "1.9.7" in request.node.name:
        pytest.skip("too old")
    request.node.stash[TRIAL] = Replay(tmp_path)
    yield
    if "tear_down" in request.node.name:
        raise OSError("the agents would not stop")

@pytest.mark.parametrize("text", ["it's $HOME"])
def test_good(cluster, text): pass
def test_tear_down(cluster): pass
def test_crash(cluster): os._exit(1)
def test_interrupt(cluster): os.kill(os.getpid(), signal.SIGTERM)
def test_late(cluster): pass
"""


@pytest.fixture
def broken_nomad(tmp_path):
    path = tmp_path / "no mad"
    path.write_text(
        '#!/bin/sh\n[ "$1" = version ] && echo "Nomad v1.11.3" || { echo cannot start; exit 1; }\n'
    )
    path.chmod(0o755)
    return path


@pytest.fixture
def run(tmp_path, drainproof, broken_nomad, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    (tmp_path / "test_mine.py").write_text(SUITE)
    return lambda *more: drainproof("run", "test_mine.py", "--nomad=./no mad", "--artifacts=out", *more)


def by_name(folder):
    return {
        result.scenario.partition("::test_")[2].partition("[")[0]: result
        for result in reversed(Run.load(folder).results)
    }


def test_a_crashed_worker_and_a_failed_tear_down_are_inconclusive(tmp_path, run):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")

    (tmp_path / "test_twin.py").write_text(
        SUITE.partition("@pytest.mark")[0] + "def test_crash(cluster): pass"
    )

    (tmp_path / "test_idle.py").write_text("def test_interrupt(): pass")

    assert run("test_twin.py", "test_idle.py", "-n2", "-k", "not interrupt").returncode == 1

    narrowed_by = Run.load(tmp_path / "out").narrowed_by
    assert narrowed_by == ("-k 'not interrupt'", "test_mine.py", "test_twin.py", "test_idle.py")
    twin = Run.load(tmp_path / "out").results[-1]
    assert (twin.scenario, twin.judgement.outcome) == ("test_twin.py::test_crash", "passed")
    results = by_name(tmp_path / "out")
    assert {name: result.judgement.outcome for name, result in results.items()} == {
        "good": "passed",
        "tear_down": "inconclusive",
        "crash": "inconclusive",
        "late": "passed",
    }
    assert "would not stop" in results["tear_down"].judgement.reason
    assert "crashed" in results["crash"].judgement.reason
    left = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert left == ["junit.xml", "notes.txt", "report.html", "results.json"]
    assert (tmp_path / "summary.md").read_text().count("## drainproof: 3 passed") == 1


def test_an_interrupted_run_writes_what_it_has_and_its_commands_work_anywhere(tmp_path, run):
    (tmp_path / "issues.yaml").write_text("issues: []")

    done = run("-n0", "-k", "not crash and not tear_down", "--known-issues-file", "issues.yaml")

    results = by_name(tmp_path / "out")
    assert done.returncode == 2
    assert {name: result.ran for name, result in results.items()} == {
        "good": True,
        "interrupt": False,
        "late": False,
    }
    assert "1 passed, 0 failed, 0 known, 0 skipped, 2 inconclusive (2 never ran)" in done.output
    assert Run.load(tmp_path / "out").problems == ("the run was interrupted",)

    command = f"{results['good'].command} -n0 --artifacts={shlex.quote(str(tmp_path / 'again'))}"
    subprocess.run(command, shell=True, cwd=tmp_path / "out", check=True, capture_output=True)
    assert list(by_name(tmp_path / "again")) == ["good"]


def test_a_scenario_that_matches_nothing_is_an_error(run):
    done = run("-n0", "--scenario=*test_good", "--scenario=test_mine.py::test_lat")

    assert done.returncode == 4
    assert "did you mean test_mine.py::test_late?" in done.output


def test_a_build_on_which_everything_was_skipped_is_not_green(tmp_path, run, report):
    (tmp_path / "old").write_text("#!/bin/sh\necho Nomad v1.9.7")
    (tmp_path / "old").chmod(0o755)

    done = run("-n0", "-k", "test_good", "--nomad=./old")

    assert (done.returncode, "Nothing was tested on 1.9.7" in done.stdout) == (3, True), done.output
    assert report("out")[0] == 3
    for name in "summary.md", "out/report.html", "out/junit.xml":
        assert "Nothing was tested on 1.9.7" in (tmp_path / name).read_text()


def test_skipped_tests_that_are_no_scenarios_are_not_green_either(tmp_path, run):
    (tmp_path / "test_mine.py").write_text("import pytest\ndef test_it(): pytest.skip('no')")

    assert run("-n0").returncode == 3


@pytest.mark.parametrize(("selection", "code"), [("scenario", 3), ("scenario or other", 0)])
def test_under_pytest_a_projects_other_tests_count(tmp_path, broken_nomad, selection, code):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n@pytest.mark.skip\ndef test_scenario(cluster): pass\ndef test_other(): pass"
    )
    command = [sys.executable, "-m", "pytest", f"--nomad={broken_nomad}", "-k", selection]

    assert subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode == code


def test_a_killed_run_leaves_nothing_of_the_green_one_before_it(tmp_path, run):
    assert run("-n0", "-k", "good", "--junitxml=pytest.xml").returncode == 0
    assert (tmp_path / "pytest.xml").exists()
    (tmp_path / "test_mine.py").write_text("import os\nos.kill(os.getpid(), 9)")

    assert run("-n0", "--junitxml", "pytest.xml").returncode == -9

    assert [*(tmp_path / "out").iterdir(), *tmp_path.glob("*.xml")] == []


def test_the_gate_cannot_judge_a_binary_that_does_not_start(tmp_path, drainproof, broken_nomad):
    gate = ["gate", "--candidate", broken_nomad, "--artifacts=out", "-n0"]
    summary = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}

    done = drainproof(*gate, "e2e/test_force.py::test_force_stops_everything_at_once[api]", env=summary)

    assert done.returncode == 3
    assert "INCONCLUSIVE" in done.stdout.splitlines()[-1]
    assert "narrowed to 7 scenarios" in done.stdout.splitlines()[-1]
    assert sum(result.core for result in Run.load(tmp_path / "out").results) == 6
    assert (tmp_path / "summary.md").read_text().startswith("## INCONCLUSIVE")

    again = drainproof(*gate, "-k", "matches_nothing", env=summary)  # the results above must not stand in
    assert (again.returncode, "no scenario was collected" in again.stdout) == (3, True)
