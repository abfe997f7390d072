"""`--changed`: runs the scenarios that reach a patch, the most specific first, within a budget."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from drainproof.backends.housekeeping import limits
from drainproof.errors import DrainproofError, Inconclusive
from drainproof.judging.results import Run
from drainproof.nomad.builds import coverage
from drainproof.plugin import launch, options, selection
from drainproof.plugin.harness import Harness
from drainproof.reach import budget, diffs, lines, ranking
from drainproof.reach import map as maps
from drainproof.report import markdown
from drainproof.report import patch as words
from drainproof.support.patches import LinesRun, PatchRun

_PATCH, _CHOICE = (
    "drainproof_patch",
    "drainproof_choice",
)  # what the controller and the workers tell each other
_TOO_LATE = "the budget of --changed was spent before its turn: give a larger --budget"


class Changed:
    """A plugin of its own, in the controller and in each worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        path = maps.path_in_use(options.get(config, "map"))
        try:
            if shared := getattr(config, "workerinput", {}).get(_PATCH):
                self._patch = msgspec.json.decode(shared, type=diffs.Patch)
            else:
                self._patch = diffs.read(options.get(config, "changed"), options.get(config, "changed_base"))
            self._map = maps.load(path)
        except DrainproofError as error:
            raise pytest.UsageError(str(error)) from None
        self._reach = ranking.of(self._patch, self._map)
        self._choice = PatchRun(
            origin=self._patch.origin,
            map=f"{'the bundled map' if path == maps.BUNDLED else path}, of Nomad {self._map.nomad}",
            budget=options.get(config, "budget") or options.BUDGET,
            unreached=tuple(self._reach.unreached),
        )
        self._ends_at = float("inf")
        self._reported = False

    def twists_for(self, metafunc: pytest.Metafunc) -> list[str]:
        """Those under which this test reaches something of the patch that no plain scenario does."""
        test = metafunc.definition.nodeid
        pairs = (name for name in self._reach.scores if name.startswith(f"{test}["))
        wishes = dict.fromkeys(filter(None, map(selection.twist_in, pairs)))
        known = selection.twists_of(self._config)
        usable = [f"{name}@{moment}" for name, twist in known.items() for moment in twist.moments]
        return [] if options.get(self._config, "twist") else [wish for wish in wishes if wish in usable]

    def choose(self, scenarios: list[pytest.Item]) -> list[pytest.Item]:
        runs: dict[str, list[pytest.Item]] = defaultdict(list)
        scores: dict[str, float] = {}
        for item in scenarios:
            if (score := self._score(item)) is not None:
                runs[name := selection.scenario_id(item)].append(item)
                scores[name] = score
        seconds = {name: [selection.seconds_of(item) for item in items] for name, items in runs.items()}
        ranked = ranking.in_order(scores, seconds)
        chosen = budget.fitting(ranked, self._choice.budget, self._workers(ranked), limits.cores())
        if self._config.getoption("only_again", None):  # the gate's further attempts, which have no budget
            chosen = list(ranked)
        self._choice = replace(
            self._choice,
            chosen=tuple(chosen),
            left_out=tuple(name for name in ranked if name not in chosen),
            nothing="" if chosen else self._why_nothing(),
        )
        if options.is_worker(self._config):
            self._config.workeroutput[_CHOICE] = msgspec.json.encode(self._choice)  # type: ignore[attr-defined]
        if not self._config.pluginmanager.has_plugin("drainproof.plugin.gating"):  # both builds must run all
            self._ends_at = time.monotonic() + self._choice.budget
        return [item for name in chosen for item in runs[name]]

    def _score(self, item: pytest.Item) -> float | None:
        """A scenario that is newer than the map comes last, as it may reach anything."""
        scores, name, plain = self._reach.scores, selection.scenario_id(item), selection.plain_id(item)
        if name in scores:
            return scores[name]
        if name != plain and not options.get(self._config, "twist"):
            return None
        return scores.get(plain) if plain in self._map.scenarios or not scores else 0.0

    def _workers(self, ranked: dict[str, list[float]]) -> int:
        config = self._config
        if config.option.collectonly:
            asked = getattr(config.option, "numprocesses", None)
            return max(
                1, asked if isinstance(asked, int) else launch.workers_for([*map(sum, ranked.values())])
            )
        return int(getattr(config, "workerinput", {}).get("workercount", 1))

    def _why_nothing(self) -> str:
        if self._reach.scores:
            return "the other options leave out every scenario that reaches it"
        if self._patch.files:
            return "no scenario runs the code that it changes"
        return (
            "it changes only tests, comments or other files than Go" if self._patch.others else "it is empty"
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """The choice rests on estimates, and this machine may be slower."""
        late = time.monotonic() > self._ends_at and selection.is_scenario(item)
        if late and selection.scenario_id(item) in self._choice.chosen[1:]:
            pytest.skip(_TOO_LATE)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_PATCH] = msgspec.json.encode(self._patch)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if choice := getattr(node, "workeroutput", {}).get(_CHOICE):
            self._choice = msgspec.json.decode(choice, type=PatchRun)

    def outcome(self, run: Run) -> PatchRun:
        """For the reports, once the run's coverage has been merged."""
        self._reported = True
        late = {result.scenario for result in run.results if result.judgement.reason == _TOO_LATE}
        return replace(
            self._choice,
            chosen=tuple(name for name in self._choice.chosen if name not in late),
            left_out=(*(name for name in self._choice.chosen if name in late), *self._choice.left_out),
            lines=self._lines_run(),
        )

    def _lines_run(self) -> LinesRun | None:
        """Of several builds with `-cover`, the last is taken for the patched one."""
        builds = (Harness.of(self._config).builds[spec] for spec in reversed(options.specs(self._config)))
        if not (build := next((build for build in builds if build.covered), None)):
            return None
        folder = coverage.folder_for(build, options.artifacts(self._config))
        try:
            if not any(folder.glob("covcounters.*")):
                raise Inconclusive("its agents left no coverage data, as only those of the local backend do")
            program, ran = coverage.program_in(folder), set(coverage.blocks_run(folder))
        except Inconclusive as error:
            return LinesRun(nomad=build.path, doubt=str(error))
        if self._patch.edited_at > Path(build.path).stat().st_mtime:
            return LinesRun(
                nomad=build.path, doubt="it is older than the checkout's last edit: build it again"
            )
        return lines.measure(self._patch, program, ran, self._map.path_of, build.path)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        """When nothing ran, there is no report to say it."""
        if not self._reported and (self._choice.chosen or self._choice.nothing):
            for text, colour in words.summary(self._choice):
                terminalreporter.line(text, **({colour: True, "bold": True} if colour else {}))
            if self._choice.nothing and not self._config.option.collectonly:
                markdown.append(f"## drainproof: {markdown.escape(words.headline(self._choice))}")
