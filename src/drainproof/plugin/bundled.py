"""Loaded only by the `drainproof` command: points pytest at the bundled suites."""

import gc
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from drainproof.errors import BadInput
from drainproof.judging.known_issues import covers
from drainproof.plugin import options, selection
from drainproof.support import places


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if not (config.option.collectonly or config.option.markers):
        options.announce(config)
    config.pluginmanager.register(_ShortPaths(config))
    named = config.args_source is pytest.Config.ArgsSource.ARGS
    config.args = [_locate(argument) for argument in config.args] if named else [str(places.SUITES)]
    if any(map(_parameters_in, config.args)):
        config.pluginmanager.register(_ByParameters(config))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    """Left to pytest, every file outside the bundle would have the same id: an empty one."""
    if module_path.is_relative_to(places.BUNDLE):
        return None
    return pytest.Module.from_parent(parent, path=module_path, nodeid=str(module_path))


def pytest_collection_finish() -> None:
    """With thousands of tests, a look for garbage among them stops a busy worker's recorder for seconds."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup() -> Generator[None, None, None]:
    try:
        return (yield)
    except pytest.FixtureLookupError as error:
        problem = error.formatrepr().errorstring.partition("\n")[0]
        advice = "only `pytest` reads conftest.py, so use that, or define the fixture in the test's own file"
        raise BadInput(f"{problem}: {advice}" if "not found" in problem else problem) from None


class _ShortPaths:
    """Shows a bundled file as `e2e/...`, where pytest would show the way to it from the current folder."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._usual = config, config.cwd_relative_nodeid
        config.cwd_relative_nodeid = self._shown  # type: ignore[method-assign]

    def _shown(self, nodeid: Any) -> Any:
        return self._usual(nodeid) if str(nodeid).startswith("/") else nodeid

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            here = self._config.invocation_params.dir
            terminal.startpath = here if nodeid.startswith("/") else places.BUNDLE


class _ByParameters:
    """Lets `test[api]` name its every build, attempt and twist, although each adds to pytest's id."""

    def __init__(self, config: pytest.Config) -> None:
        here = config.invocation_params.dir
        self._named = {_absolute(here, argument): argument for argument in config.args}
        config.args = list(dict.fromkeys(name.removesuffix(_parameters_in(name)) for name in config.args))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        exact = {name for name in self._named if _parameters_in(name)}
        tests = {name.removesuffix(_parameters_in(name)) for name in exact}
        whole = self._named.keys() - exact
        ids = {item: self._ids_of(item) for item in items}
        for name in sorted(exact.difference(*ids.values())):
            raise pytest.UsageError(f"not found: {self._named[name]}: --collect-only -q lists the tests")

        def is_named(item: pytest.Item) -> bool:
            test = (own := ids[item][0]).removesuffix(_parameters_in(own))
            within = any(item.path.is_relative_to(name) or covers(name, own) for name in whole)
            return test not in tests or within or not exact.isdisjoint(ids[item])

        items[:] = filter(is_named, items)

    @staticmethod
    def _ids_of(item: pytest.Item) -> list[str]:
        ours = [selection.plain_id(item), selection.scenario_id(item)] if selection.is_scenario(item) else []
        return [f"{item.path}::{name.partition('::')[2]}" for name in (item.nodeid, *ours)]


def _absolute(here: Path, argument: str) -> str:
    file, colons, test = argument.partition("::")
    return os.path.normpath(here / file) + colons + test


def _parameters_in(argument: str) -> str:
    return "".join(argument.partition("::")[2].partition("[")[1:])


def _locate(argument: str) -> str:
    """`e2e/test_force.py` is the bundled file, as results name it, unless the user has such a file."""
    path = Path(argument.partition("::")[0])
    bundled = path.parts[:1] == ("e2e",) and not path.exists() and (places.BUNDLE / path).exists()
    return f"{places.BUNDLE}/{argument}" if bundled else argument
