"""Turns the judgement of a scenario into pytest's report of it."""

import linecache
import time
import traceback

import msgspec
import pytest

from drainproof import redaction
from drainproof.errors import DrainproofError, Unsupported
from drainproof.findings import Judgement
from drainproof.history.timeline import Timeline
from drainproof.plugin import collector, selection
from drainproof.plugin.harness import TRIAL, Harness
from drainproof.report import terminal
from drainproof.report.results import Result


def apply(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
    error = _error_of(call)
    if call.when == "teardown":
        if isinstance(error, DrainproofError):
            report.longrepr = f"Inconclusive: {error}"
        return
    if call.when == "setup" and error is None:
        return

    harness, trial = Harness.of(item.config), item.stash.get(TRIAL, None)
    seconds, folder = 0.0, None
    if trial:
        timeline = Timeline(trial.finish(error, _location(item, error)))
        judgement = harness.judge(timeline)
        text = f"{terminal.explain(judgement, timeline)}\n\nHistory and logs: {trial.folder}"
        seconds, folder = time.time() - timeline.header.at, trial.folder.name
        setattr(report, collector.ACCESS, trial.access())
    else:
        judgement = Judgement(
            outcome="skipped" if isinstance(error, Unsupported) else "inconclusive", reason=str(error)
        )
        text = f"Inconclusive: {error}" if isinstance(error, DrainproofError) else str(report.longrepr)

    result = Result(
        scenario=selection.scenario_id(item),
        build=harness.build_of(item),
        attempt=selection.variant_of(item).attempt,
        judgement=judgement,
        seconds=round(seconds, 2),
        folder=folder,
    )
    setattr(report, collector.RESULT, redaction.scrub(msgspec.json.encode(result).decode()))
    _restate(item, report, judgement, redaction.scrub(text))


def _error_of(call: pytest.CallInfo[None]) -> BaseException | None:
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, pytest.skip.Exception):
        return Unsupported(error.msg)
    if isinstance(error, pytest.fail.Exception):  # also `pytest.raises` that saw nothing raised
        return AssertionError(error.msg).with_traceback(error.__traceback__)
    return error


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
    report.sections = [(title, redaction.scrub(content)) for title, content in report.sections]
    match judgement.outcome:
        case "known":
            report.outcome, report.longrepr = "skipped", text
            report.wasxfail = f"known issue {', '.join(judgement.known_issues)}"
        case "skipped":
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, judgement.reason)
        case "failed" | "inconclusive":
            report.outcome, report.longrepr = "failed", text
            vars(report).pop("wasxfail", None)
            if judgement.outcome == "inconclusive":
                report.when = "setup"  # which is how pytest and JUnit tell an error from a failure
