import json
import re
import shutil
from pathlib import Path

import pytest
from runs import one_move, recorded, result, saved

from drainproof.judging.results import Run

SAMPLE = Path(__file__).parent.parent / "samples" / "run-v1"


def test_runs_merge_into_one_matrix_with_their_timelines(tmp_path, report):
    old, new = tmp_path / "runs/old", tmp_path / "runs/new"
    saved(old, recorded(old, one_move(completes=1.5, nomad_version="1.5.0")))
    saved(new, recorded(new, one_move()))
    (tmp_path / "summary.md").write_text("an earlier step\n")

    code, said = report("runs")

    assert code == 1
    assert "failed: story on 1.5.0" in said
    assert {r.folder for r in Run.load(tmp_path / "out").results} == {
        "../runs/old/story",
        "../runs/new/story",
    }
    assert (tmp_path / "out/report.html").read_text().count('class="timeline"') == 2
    assert (
        (tmp_path / "summary.md").read_text().startswith("an earlier step\n## drainproof: 1 passed, 1 failed")
    )


def test_one_scenario_from_two_machines_has_a_rate_and_counts_once_if_merged_again(tmp_path, report):
    saved(tmp_path / "a", result())
    saved(tmp_path / "b", result(outcome="failed"))

    for folders in ["a", "b"], ["."]:
        assert "flaky: a.py::test: 1 of 2 passed, 1 failed" in report(*folders)[1]
        assert [r.attempt for r in Run.load(tmp_path / "out").results] == [1, 2]


def test_another_backend_is_another_column(tmp_path, report):
    said = report(saved(tmp_path / "a", result(), result(outcome="failed", setup="docker")))[1]
    assert "failed: a.py::test on 1.11.3 (docker)" in said


@pytest.mark.parametrize(
    ("outcomes", "problems", "code"),
    [
        ("passed known skipped", (), 0),
        ("passed inconclusive", (), 3),
        ("skipped", (), 3),
        ("passed", ("the run did not finish",), 3),
        ("failed inconclusive", (), 1),
    ],
)
def test_exit_codes(tmp_path, report, outcomes, problems, code):
    results = [result(outcome, outcome) for outcome in outcomes.split()]
    assert report(saved(tmp_path / "a", *results, problems=problems))[0] == code


@pytest.mark.parametrize("name", ["results.json", "story/history.jsonl"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[: len(text) // 2].rstrip(), "is truncated"),
        (
            lambda text: re.sub(r'"version": ?\d', '"version": 9', text),
            "newer",
        ),
        (lambda text: "[1, 2]", "not"),
    ],
    ids=["empty", "truncated", "newer", "foreign"],
)
def test_a_spoiled_file_is_named_and_never_passes(tmp_path, report, name, spoil, message):
    folder = tmp_path / "a"
    path = saved(folder, recorded(folder, one_move())) / name
    path.write_text(spoil(path.read_text()))

    code, said = report(folder)

    assert code == 2
    assert message in said.partition(str(path))[2]
    assert "1 passed" not in said


def test_histories_may_be_left_out(tmp_path, report):
    folder = tmp_path / "a"
    saved(folder, recorded(folder, one_move(completes=1.5)))
    shutil.rmtree(folder / "story")

    assert report(folder)[0] == 1
    assert "a reports its drain complete" in (tmp_path / "out/report.html").read_text()


def test_nothing_to_report_is_an_error(tmp_path, report):
    assert report(".") == (2, "drainproof: there is no results.json in or below .\n")
    assert report(saved(tmp_path / "a"))[0] == 2


def test_the_first_format_still_opens(tmp_path, report):
    assert json.loads((SAMPLE / "results.json").read_text())["version"] == 1

    code, said = report(SAMPLE)

    assert code == 0
    assert "Known issue 14348 was seen on 1.5.0" in said
    assert 'class="badge"' in (tmp_path / "out/report.html").read_text()
