"""The command that runs one scenario again, from any folder."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from drainproof.plugin import options, selection
from drainproof.plugin.harness import Harness
from drainproof.support import places

_OF_THE_WHOLE_RUN = (
    *("nomad", "artifacts", "repeat", "scenario", "shard", "twist", "seed"),
    *("changed", "changed_base", "budget", "map"),
)


def program(name: str) -> list[str]:
    """Its bare name only if that finds this very installation."""
    script, found = Path(sys.executable).with_name(name), shutil.which(name)
    if not script.exists():
        return [sys.executable, "-m", name]
    return [name if found and Path(found).is_absolute() and script.samefile(found) else str(script)]


class Commands:
    def __init__(self, config: pytest.Config) -> None:
        self._harness = Harness.of(config)
        self._by_command = config.pluginmanager.has_plugin("drainproof.plugin.bundled")
        self._drainproof, self._pytest = [*program("drainproof"), "run"], program("pytest")
        self._options = list(self._options_of(config))

    def of(self, item: pytest.Item) -> str:
        bundled = item.path.is_relative_to(places.SUITES)
        file = item.path.relative_to(places.BUNDLE) if bundled else item.path
        test = f"{file}::{selection.plain_id(item).partition('::')[2]}"
        start = self._drainproof if bundled or self._by_command else self._pytest
        twist = [f"--twist={timed}"] if (timed := selection.twist_of(item)) else []
        if not bundled:  # its name, and any relative path in it, start from the folder of this run
            start = ["env", "-C", str(item.config.invocation_params.dir), *start]
        return shlex.join(
            [*start, test, f"--nomad={self._harness.build_of(item).spec}", *twist, *self._options]
        )

    def _options_of(self, config: pytest.Config) -> Iterator[str]:
        for key, given in vars(config.option).items():
            name = key.removeprefix("drainproof_")
            if name == key or name in _OF_THE_WHOLE_RUN or given is None:
                continue
            flag = f"--{name.replace('_', '-')}"
            if name == "upgrade_from":
                yield f"{flag}={self._harness.builds[options.get(config, name)].spec}"
            elif given is True:
                yield flag
            else:
                for value in given if isinstance(given, list) else [given]:
                    yield f"{flag}={_from_anywhere(name, str(value), config.invocation_params.dir)}"


def _from_anywhere(option: str, value: str, folder: Path) -> str:
    path = folder / Path(value).expanduser()
    bundled = option == "cluster" and (places.FIXTURES / "profiles" / f"{value.lower()}.yaml").exists()
    return str(path) if not bundled and option not in ("backend", "driver") and path.is_file() else value
