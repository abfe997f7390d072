"""No command leaves an earlier verdict to pass for its own, and none destroys a file of someone else's."""

import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from estates import job
from estates import saved as saved_job
from runs import result

from drainproof import cli
from drainproof.commands import afresh
from drainproof.judging.results import Run
from drainproof.report.matrix import Matrix
from drainproof.report.publish import publish

GREEN = {"junit.xml", "report.html", "results.json"}


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    green(tmp_path / "out")
    return tmp_path / "out"


def green(folder):
    publish(Matrix(Run(results=[result()])), folder)


def left_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_with_the_option_clears_the_folder_even_on_bad_usage(command, out, drainproof):
    (out / "notes.txt").write_text("mine")
    has_it = "--artifacts" in drainproof(command, "--help", "--artifacts=out").stdout
    assert left_in(out) == {*GREEN, "notes.txt"}

    if has_it:
        assert drainproof(command, "--artifacts", "out", "--no-such-option").returncode in (2, 4)
        assert left_in(out) == {"notes.txt"}
    assert has_it == (command in afresh.WITH_ARTIFACTS)


def test_pytest_itself_clears_it(out):
    subprocess.run([sys.executable, "-m", "pytest", "--artifacts=out", "--cluster=none"], check=False)

    assert left_in(out) == set()


@pytest.mark.parametrize(("command", "inner"), [("gate", "candidate-2"), ("bisect", "step-1")])
def test_the_runs_inside_go_too_but_no_other_run(out, command, inner):
    green(out / inner)
    green(out / "monday")

    with pytest.raises(SystemExit):
        cli.main([command, "--artifacts=out"])

    assert left_in(out) == {f"monday/{name}" for name in GREEN}


@pytest.mark.parametrize(
    "words",
    ["report out missing", "report . missing", "report out/results.json missing", "gate --from=out"],
)
def test_results_that_are_read_stay(out, words):
    with suppress(SystemExit):
        assert cli.main([*words.split(), "--artifacts=out"]) == 2

    assert left_in(out) == {"results.json"}


def test_a_rehearsal_that_fails_leaves_nothing_of_the_one_before(out, tmp_path, drainproof, nomad):
    pair = saved_job(tmp_path, job("pair", 2))
    assert drainproof("rehearse", pair, "--artifacts=out", "--nomad", nomad.path).returncode == 0
    assert "rehearsal.json" in left_in(out)

    assert cli.main(["rehearse", "missing.hcl", "--artifacts=out", "--nomad", nomad.path]) == 2

    assert left_in(out) == set()


@pytest.mark.parametrize("name", sorted(GREEN))
def test_a_namesake_that_is_not_ours_is_refused_and_kept(out, name, capsys):
    shutil.copytree(out, "other")
    (out / name).write_text("<testsuites/> of another tool")

    assert cli.main(["report", "other", "--artifacts=out"]) == 2

    assert f"did not write {out / name}" in capsys.readouterr().err
    assert left_in(out) == {name}
    assert (out / name).read_text() == "<testsuites/> of another tool"


@pytest.mark.parametrize(
    ("words", "name"),
    [("run --junitxml test_a.py", "test_a.py"), ("track-record 14348 --reports .", "14348.md")],
)
def test_no_other_option_replaces_a_file_of_the_users(tmp_path, drainproof, words, name):
    (tmp_path / name).write_text("# mine")

    done = drainproof(*words.split())

    assert (done.returncode, name in done.stderr) == (2, True)
    assert (tmp_path / name).read_text() == "# mine"
