"""Loaded only by the `drainproof` command: points pytest at the bundled suites."""

from pathlib import Path

import pytest

from drainproof.plugin import options
from drainproof.support import places


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if not (config.option.collectonly or config.option.markers):
        options.announce(config)
    named = config.args_source is pytest.Config.ArgsSource.ARGS
    config.args = [_locate(argument) for argument in config.args] if named else [str(places.SUITES)]


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    """Left to pytest, every file outside the bundle would have the same id: an empty one."""
    if module_path.is_relative_to(places.BUNDLE):
        return None
    return pytest.Module.from_parent(parent, path=module_path, nodeid=str(module_path))


def _locate(argument: str) -> str:
    """`e2e/test_force.py` is the bundled file, as results name it, unless the user has such a file."""
    path = Path(argument.partition("::")[0])
    bundled = path.parts[:1] == ("e2e",) and not path.exists() and (places.BUNDLE / path).exists()
    return f"{places.BUNDLE}/{argument}" if bundled else argument
