"""What the terminal, JUnit and the step summary say."""

from xml.etree import ElementTree

import pytest
from runs import crowd, one_move, recorded, result
from story import Story

from drainproof.history.file import History
from drainproof.history.records import End, Header
from drainproof.history.timeline import Timeline
from drainproof.judging import figures
from drainproof.judging.findings import OUTCOMES, Finding, Judgement
from drainproof.judging.results import Issue, Run
from drainproof.report import junit, markdown, terminal
from drainproof.report.matrix import Matrix


def matrix(*results, **run):
    return Matrix(Run(results=list(results), **run))


def summary(*results, **run):
    return "\n".join(line.text for line in terminal.summary(matrix(*results, **run)))


def test_a_failure_shows_the_promise_and_the_events_that_prove_it(tmp_path):
    text = recorded(tmp_path, one_move(completes=1.5)).explanation

    assert "a drain completes only when the allocations it must wait for have ended" in text
    assert "+1.50 s  a reports its drain complete" in text
    assert "+3.00 s  web.g[0] (old) on a ended as complete" in text


def test_findings_with_one_signature_are_counted(tmp_path):
    text = recorded(tmp_path, crowd()).explanation

    assert text.count("Nomad broke complete-means-stopped") == 1
    assert "and 98 more like this" in text
    assert len(text.splitlines()) < 40


def test_epoch_numbers_become_relative_and_other_numbers_stay():
    header = Header(at=1798181200.0, version=1, scenario="s", nomad_version="1.11.3")
    timeline = Timeline(History(header, [], End(at=1798181210.0, how="finished")))
    finding = Finding(source="assertion", name="assertion", message="assert 1798181207.76 < 5000000000.5")

    text = terminal.explain(Judgement(outcome="failed", findings=(finding,)), timeline)

    assert "assert t+7.76s < 5000000000.5" in text


def test_figures():
    gap = figures.of(Timeline(one_move().history(8)))
    assert (gap.drain, gap.outage, gap.overlap) == (3.5, 1, 0)

    story = Story().job("web").running("old", "web", "a", slot=0).drain(0, "a").evict(1, "old")
    assert figures.of(Timeline(story.history(8))).drain is None
    story.place(1.5, "new", "web", "b", slot=0).start(2, "new").end(5, "old")
    both = figures.of(Timeline(story.history(8)))
    assert (both.outage, both.overlap) == (0, 3)


@pytest.mark.parametrize("other", ["failed", "known", "inconclusive"])
def test_a_mixed_result_is_flaky(other):
    attempts = result(), result(outcome=other), result()

    assert [cell.status for cell in matrix(*attempts).cells] == ["flaky"]
    assert f"flaky: a.py::test: 2 of 3 passed, 1 {other}" in summary(*attempts)


def test_an_attempt_that_never_ran_is_neither_flaky_nor_passed():
    (cell,) = matrix(result(), result(outcome="inconclusive", ran=False)).cells
    assert cell.status == "inconclusive"


def test_only_a_steady_issue_that_never_showed_is_called_fixed():
    missed, seen = result(missed=("7",)), result(outcome="known", issue="7")

    assert "did not reproduce on 1.11.3 in 1 run(s). It seems to be fixed there" in summary(missed)
    racy = summary(missed, known_issues={"7": Issue(racy=True)})
    assert "racy, so that alone shows no fix" in racy
    assert "seems to be fixed" not in racy + summary(missed, seen)


def test_skips_are_listed_by_reason():
    skips = [result(f"{n}.py::test", "skipped", reason="needs Docker") for n in range(3)]
    assert "Skipped 3: needs Docker" in summary(*skips)


def test_junit_tells_the_outcomes_apart_and_survives_any_text():
    results = [result(f"e2e/a.py::{o}", o, issue="7", reason="<&\x1b[31m\x00") for o in OUTCOMES]

    root = ElementTree.fromstring(junit.render(matrix(*results)))

    assert {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")} == {
        "passed": [],
        "failed": ["failure"],
        "known": ["skipped"],
        "skipped": ["skipped"],
        "inconclusive": ["error"],
    }
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["5", "1", "1", "2"]


def test_junit_of_an_incomplete_run_is_not_green():
    root = ElementTree.fromstring(junit.render(matrix(result(), problems=("interrupted",))))
    assert root.get("errors") == "1"


def test_the_step_summary_keeps_text_as_text_and_stays_small():
    results = [result(f"a.py::t[{n}]", "inconclusive", reason="<img src=x> | " * 900) for n in range(1200)]

    text = markdown.render(matrix(*results))

    assert r"\<img src=x\> \|" in text
    assert "and 1150 more" in text
    assert len(text) < 2**20 / 10
