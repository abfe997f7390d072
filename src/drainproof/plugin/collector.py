"""Gathers the scenarios' results in the controlling process, and writes the reports."""

from typing import TYPE_CHECKING

import pytest

from drainproof.plugin import options

if TYPE_CHECKING:
    from drainproof.report.results import Result

# Attributes of a test report. xdist carries them from the workers.
RESULT = "drainproof_result"
ACCESS = "drainproof_access"


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._results: list[Result] = []
        self._kept: dict[str, list[str]] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if encoded := getattr(report, RESULT, None):
            import msgspec

            from drainproof.report.results import Result

            self._results.append(msgspec.json.decode(encoded, type=Result))
        if access := getattr(report, ACCESS, None):
            self._kept[report.nodeid] = access

    def pytest_sessionfinish(self) -> None:
        if self._results:
            from drainproof.report.results import Run

            Run(results=self._results).save(options.artifacts(self._config))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._results:
            return
        from drainproof.report import terminal

        lines = []
        for nodeid, access in self._kept.items():
            lines += [f"The cluster of {nodeid} is still up:", *(f"  {line}" for line in access)]
        lines += ["`drainproof clean` removes what was kept."] * bool(self._kept)
        if not options.any_given(self._config):  # then the header could not name them
            lines += dict.fromkeys(str(result.build) for result in self._results)
        lines += [
            *terminal.summary(self._results),
            f"Artifacts: {options.artifacts(self._config)}",
        ]
        terminalreporter.section("drainproof")
        for line in lines:
            terminalreporter.line(line)
