"""Gathers the scenarios' results in the controlling process, and writes the reports."""

import shlex
import sys
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from drainproof.errors import DrainproofError
from drainproof.plugin import options
from drainproof.support import places

if TYPE_CHECKING:
    from drainproof.judging.results import Result, Run, Shard
    from drainproof.report.matrix import Matrix

# Attributes of a test report. xdist carries them from the workers.
RESULT = "drainproof_result"
ACCESS = "drainproof_access"
REMARK = "drainproof_remark"

NOTHING_TESTED = 3  # the exit code: inconclusive, as for the other commands

# results.json is kept this fresh, in seconds, so that even a killed run leaves what it had.
_CHECKPOINT = 2.0


def plan_file(config: pytest.Config, worker: dict[str, str]) -> Path:
    return options.artifacts(config) / f".plan-{worker['testrunuid']}-{worker['workerid']}.json"


class Collector:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        # By pytest's id and ours, as pytest's leaves out a file that is not under its root.
        self._results: dict[tuple[str, str], Result] = {}
        self._torn_down: set[tuple[str, str]] = set()
        self._kept: dict[str, list[str]] = {}
        self._remarks: dict[str, str] = {}
        self._problems: list[str] = []
        self._workers: list[dict[str, str]] = []
        self._started_at, self._saved_at = time.time(), 0.0
        self._matrix: Matrix | None = None
        self._where = ""
        self._others: set[str] = set()  # the outcomes of tests that are no scenarios

    def expect(self, plan: "list[tuple[str, Result]]") -> None:
        for nodeid, result in plan:
            self._results.setdefault((nodeid, result.scenario), result)
        self._checkpoint()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        self._workers.append(node.workerinput)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._receive_plan(node.workerinput)

    def _receive_plan(self, worker: dict[str, str]) -> None:
        if options.get(self._config, "shard"):
            from drainproof.plugin import sharding

            sharding.receive(self._config, worker)
        if (path := plan_file(self._config, worker)).exists():
            from drainproof.plugin import plan

            self.expect(plan.receive(path))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._problems.append(f"{report.nodeid or 'a file'} could not be collected")

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        for key, result in self._results.items():
            if key[0] == crashitem and key not in self._torn_down:
                self._results[key] = result.doubted(report.longreprtext)
                report.when = "setup"  # an error, as it says nothing about Nomad

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if access := getattr(report, ACCESS, None):
            self._kept[report.nodeid] = access
        if encoded := getattr(report, RESULT, None):
            import msgspec

            from drainproof.judging.results import Result
            from drainproof.report import page

            page.template()  # now, while other scenarios still run
            result = msgspec.json.decode(encoded, type=Result)
            self._results[report.nodeid, result.scenario] = result
            if remark := getattr(report, REMARK, ""):
                self._remarks[result.scenario] = remark
            if report.when == "teardown":
                self._torn_down.add((report.nodeid, result.scenario))
                self._checkpoint()
        elif report.when == "call" or report.skipped:
            self._others.add("passed" if hasattr(report, "wasxfail") else report.outcome)

    def _checkpoint(self) -> None:
        if self._results and time.time() > self._saved_at + _CHECKPOINT:
            with suppress(DrainproofError):  # the last save will say it
                self._run(["the run did not finish"]).save(options.artifacts(self._config))
            self._saved_at = time.time()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        for worker in self._workers:
            self._receive_plan(worker)
        if self._own_shard():
            if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:  # the other shards have them all
                session.exitstatus = exitstatus = pytest.ExitCode.OK
        elif not self._results:
            if self._is_our_command() and self._others == {"skipped"}:
                session.exitstatus = exitstatus or NOTHING_TESTED
            return
        from msgspec.structs import replace

        from drainproof.nomad.builds import coverage
        from drainproof.report import markdown
        from drainproof.report.matrix import Matrix
        from drainproof.report.publish import publish

        stopped = exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        stopped |= not (session.testsfailed or all(result.ran for result in self._results.values()))
        run, folder = (
            self._run(["the run was interrupted"] if stopped else []),
            options.artifacts(self._config),
        )
        builds = dict.fromkeys(r.build for r in run.results if coverage.folder_for(r.build, folder).is_dir())
        run = replace(run, coverage=tuple(coverage.read(build, folder) for build in builds))
        if changed := self._config.pluginmanager.get_plugin(options.CHANGED):
            run = replace(run, patch=changed.outcome(run))
        self._matrix = Matrix(run)
        # Under pytest itself, the scenarios may be a small part of a project's tests.
        if self._matrix.untested() and (self._is_our_command() or "passed" not in self._others):
            session.exitstatus = exitstatus or NOTHING_TESTED
        markdown.append(markdown.render(self._matrix))
        try:
            self._where = f"Report: {publish(self._matrix, options.artifacts(self._config))}"
        except DrainproofError as error:
            self._where = f"No report: {error}"
            session.exitstatus = exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def _is_our_command(self) -> bool:
        return self._config.pluginmanager.has_plugin("drainproof.plugin.bundled")

    def _run(self, problems: list[str]) -> "Run":
        from drainproof.judging.results import Run, issues_in
        from drainproof.plugin.harness import Harness

        results = sorted(self._results.values(), key=lambda r: (r.scenario, r.build.release, r.attempt))
        named = any(r.judgement.known_issues or r.judgement.not_reproduced for r in results)
        issues = Harness.of(self._config).judge.known_issues if named else ()
        return Run(
            started_at=self._started_at,
            seconds=round(time.time() - self._started_at, 2),
            narrowed_by=_narrowing(self._config),
            problems=tuple(dict.fromkeys([*self._problems, *problems])),
            known_issues=issues_in(results, issues),
            shards=(self._described(shard, results),) if (shard := self._own_shard()) else (),
            results=results,
        )

    def _own_shard(self) -> "Shard | None":
        if not options.get(self._config, "shard"):
            return None
        from drainproof.plugin import sharding

        return self._config.stash.get(sharding.OWN, None)

    def _described(self, shard: "Shard", results: "list[Result]") -> "Shard":
        from msgspec.structs import replace

        from drainproof.plugin import plan, selection
        from drainproof.plugin.harness import Harness

        harness, start = Harness.of(self._config), options.get(self._config, "upgrade_from")
        settings = harness.settings
        builds = tuple(harness.builds[spec] for spec in options.specs(self._config))
        return replace(
            shard,
            planned={b.sha256: [r.scenario for r in results if r.build.sha256 == b.sha256] for b in builds},
            started_at=self._started_at,
            builds=builds,
            setup=plan.setup(self._config),
            upgrade_from=harness.builds[start].sha256 if start else "",
            time_scale=settings.time_scale,
            rules=tuple(sorted(rule.name for rule in harness.judge.rules)),
            consul=settings.consul_build.sha256 if settings.consul else "",
            csi_plugin=sha256(settings.csi_plugin.read_bytes()).hexdigest() if settings.csi_plugin else "",
            twists=tuple(sorted({variant.wish for variant in selection.variants(self._config)} - {"none"})),
            seed=options.get(self._config, "seed") or 0,
            twist_share=self._config.getoption("twist_share", 1.0),
        )

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._matrix:
            return
        from drainproof.plugin.rerun import program
        from drainproof.report import patch, terminal

        write = terminalreporter.line
        terminalreporter.section("drainproof")
        for nodeid, access in self._kept.items():
            write("\n  ".join([f"The cluster of {nodeid} is still up:", *access]))
        if self._kept:
            write(f"`{shlex.join(program('drainproof'))} clean` removes what was kept.")
        if not options.any_given(self._config):  # then the header could not name them
            for column in self._matrix.columns:
                write(str(column.build))
        for scenario, remark in sorted(self._remarks.items()):
            write(f"{scenario} passed, but {remark}.", yellow=True)
        for shard in self._matrix.run.shards:
            part = (
                f"had {shard.size} scenario(s)" if shard.size else "is empty: the others have every scenario"
            )
            write(f"Shard {shard.index} of {shard.count} {part}. `drainproof report` merges the shards.")
        for annotation in patch.annotations(self._matrix.run.patch) if self._matrix.run.patch else ():
            write(annotation)
        for text, colour in terminal.summary(self._matrix):
            write(text, **({colour: True, "bold": True} if colour else {}))
        write(f"Artifacts: {options.artifacts(self._config)}")
        write(self._where)


def _narrowing(config: pytest.Config) -> tuple[str, ...]:
    # `drainproof run` itself ignores the files in which nothing is selected, which narrows nothing.
    ignored = [path for path in config.option.ignore or () if any(word.endswith(path) for word in sys.argv)]
    given: dict[str, Any] = vars(config.option) | {"ignore": ignored}
    flags = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "ignore": "--ignore"}
    flags |= {
        "ignore_glob": "--ignore-glob",
        "drainproof_scenario": "--scenario",
        "drainproof_changed": "--changed",
    }
    found = [
        shlex.join([flag, value])
        for key, flag in flags.items()
        for value in filter(None, given[key] if isinstance(given[key], list) else [given[key]])
    ]
    found += [
        flag for key, flag in {"lf": "--last-failed", "stepwise": "--stepwise"}.items() if given.get(key)
    ]
    if places.SUITES not in (config.invocation_params.dir / argument for argument in config.args):
        found += map(shlex.quote, given["file_or_dir"] or ())
    return tuple(found)
