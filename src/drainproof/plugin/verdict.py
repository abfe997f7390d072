"""Turns the judgement of a scenario into pytest's report of it."""

import linecache
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from drainproof.errors import DrainproofError, Unsupported
from drainproof.history.timeline import Timeline
from drainproof.judging import figures
from drainproof.judging.findings import Judgement
from drainproof.judging.results import Result
from drainproof.plugin import collector, debugging, plan, selection
from drainproof.plugin.harness import TRIAL, Harness
from drainproof.report import terminal
from drainproof.support import files, redaction

_RESULT = pytest.StashKey[Result]()
_IN_BODY = pytest.StashKey[bool]()
_SUBTEST_ERRORS = pytest.StashKey[list[BaseException]]()


@contextmanager
def gathering_subtests(item: pytest.Item) -> Iterator[None]:
    """pytest reports a subtest as it reports a test, but while the test's body still runs."""
    item.stash[_IN_BODY], item.stash[_SUBTEST_ERRORS] = True, []
    try:
        yield
    finally:
        item.stash[_IN_BODY] = False


def spare_the_traceback(item: pytest.Item) -> None:
    """The judgement takes its place, and pytest would parse every file in it first."""
    if TRIAL in item.stash and not item.stash.get(_IN_BODY, False):
        vars(item)["repr_failure"] = lambda excinfo: excinfo.exconly()


def apply(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    error = _error_of(call)
    report.sections = [(title, redaction.scrub(content)) for title, content in report.sections]
    if item.stash.get(_IN_BODY, False):
        if error and not isinstance(error, Unsupported):
            item.stash[_SUBTEST_ERRORS].append(error)
            report.longrepr = redaction.scrub(report.longreprtext)
        return
    if call.when == "teardown":
        _after_tear_down(item, report, error)
        return
    if call.when == "setup" and error is None:
        return

    error = _with_subtests(item.stash.get(_SUBTEST_ERRORS, []), error)
    result, trial = replace(plan.result_for(item), ran=True), item.stash.get(TRIAL, None)
    if trial:
        timeline = Timeline(trial.finish(error, _location(item, error)))
        judgement = Harness.of(item.config).judge(timeline)
        result = replace(
            result,
            judgement=judgement,
            explanation="" if judgement.outcome == "skipped" else terminal.explain(judgement, timeline),
            started_at=timeline.header.at,
            seconds=round(time.time() - timeline.header.at, 2),
            figures=figures.of(timeline),
            folder=trial.folder.name,
        )
        if trial.unsaved:
            result = replace(result.doubted(f"its artifacts were lost: {trial.unsaved}"), folder=None)
        setattr(report, collector.ACCESS, trial.access() if trial.kept else [])
        if judgement.outcome == "passed" and not timeline.header.exercises:  # then it has said what it is for
            setattr(report, collector.REMARK, terminal.what_was_missing(timeline))
    elif isinstance(error, Unsupported):
        result = replace(result, judgement=Judgement(outcome="skipped", reason=str(error)))
    else:
        text = f"Inconclusive: {error}" if isinstance(error, DrainproofError) else str(report.longrepr)
        judgement = Judgement(outcome="inconclusive", reason=str(error))
        result = replace(result, judgement=judgement, explanation=text)

    _attach(item, report, result)
    where = f"History and logs: {trial.folder}\n" if trial and result.folder else ""
    text = f"{result.explanation}\n\n{where}Run it again: {result.command}"
    if debugging.stops(item, call, result.judgement) and trial and (access := trial.access()):
        text += "\n  ".join(["\n\nUntil you leave the debugger, its cluster is still up:", *access])
    _restate(item, report, result.judgement, redaction.scrub(text))


def _after_tear_down(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    if (result := item.stash.get(_RESULT, None)) is None:
        return
    if report.failed:
        said = error if isinstance(error, DrainproofError) else f"{error!r}\n{report.longrepr}"
        result = result.doubted(f"the tear-down failed: {said}")
        report.longrepr = redaction.scrub(f"Inconclusive: the tear-down failed: {said}")
    _attach(item, report, result)


def _attach(item: pytest.Item, report: pytest.TestReport, result: Result) -> None:
    item.stash[_RESULT] = result
    setattr(report, collector.RESULT, redaction.scrub(files.as_json(result)))


def _error_of(call: pytest.CallInfo[None]) -> BaseException | None:
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, pytest.skip.Exception):
        return Unsupported(error.msg)
    if isinstance(error, pytest.fail.Exception):  # also `pytest.raises` that saw nothing raised
        return AssertionError(error.msg).with_traceback(error.__traceback__)
    return error


def _with_subtests(failed: list[BaseException], own: BaseException | None) -> BaseException | None:
    """Several failed checks count as one without a name, so that no known issue excuses them all."""
    errors = failed + ([own] if own is not None and not (failed and isinstance(own, Unsupported)) else [])
    checks = [error for error in errors if isinstance(error, AssertionError)]
    if len(checks) > 1:
        return AssertionError("\n".join(map(str, checks))).with_traceback(checks[0].__traceback__)
    return next(iter(checks or errors), None)


def _location(item: pytest.Item, error: BaseException | None) -> str:
    """The line of the test's own file that failed, inside any `premise` or `promise` block."""
    origin = (error and error.__cause__) or error
    steps = traceback.walk_tb(origin.__traceback__) if origin else ()
    lines = [line for frame, line in steps if frame.f_code.co_filename == str(item.path)]
    if not lines:
        return ""
    source = linecache.getline(str(item.path), lines[-1]).strip()
    return f"{selection.scenario_id(item).partition('::')[0]}:{lines[-1]}: {source}"


def _restate(item: pytest.Item, report: pytest.TestReport, judgement: Judgement, text: str) -> None:
    match judgement.outcome:
        case "known":
            report.outcome, report.longrepr = "skipped", text
            report.wasxfail = f"known issue {', '.join(judgement.known_issues)}"
        case "skipped":
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, redaction.scrub(judgement.reason))
        case "failed" | "inconclusive":
            report.outcome, report.longrepr = "failed", text
            vars(report).pop("wasxfail", None)
            if judgement.outcome == "inconclusive":
                report.when = "setup"  # which is how pytest and JUnit tell an error from a failure
