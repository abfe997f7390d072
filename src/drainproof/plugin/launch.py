"""Runs pytest on the bundled suites, whatever the current folder holds, with a fitting number of workers."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

import psutil
import pytest

from drainproof import places
from drainproof.backends import host
from drainproof.plugin import selection

# A scenario mostly waits for Nomad's timers. These are averages over the bundled suites.
SCENARIOS_PER_CORE = 6
BYTES_PER_SCENARIO = 400 * 2**20


def run(arguments: Sequence[str]) -> int:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in "PYTEST_ADDOPTS", "PYTEST_PLUGINS":
        os.environ.pop(variable, None)
    fixed = [
        *("-c", str(places.FIXTURES / "pytest.ini")),
        *(f"--rootdir={places.BUNDLE}", f"--confcutdir={places.BUNDLE}", "--noconftest"),
        *("-o", f"cache_dir={places.cache_dir() / 'pytest'}"),
        *("-p", "xdist.plugin", "-p", "drainproof.plugin", "-p", "drainproof.plugin.bundled"),
    ]
    serial = r"-n.*|--numprocesses.*|--pdb|-s|--co|--collect-only|-h|--help|--version|--fixtures|--markers"
    if not any(re.fullmatch(serial, argument) for argument in arguments):
        workers = workers_for(_costs([*fixed, *arguments]))
        fixed += [f"--numprocesses={workers}", "--maxschedchunk=1"] * (workers > 1)
    return int(pytest.main([*fixed, *arguments]))


def workers_for(seconds: Sequence[float]) -> int:
    """As many as the machine can carry, but no more than can shorten the run."""
    by_memory = psutil.virtual_memory().available // BYTES_PER_SCENARIO
    useful = min(len(seconds), 2 * round(sum(seconds) / max([*seconds, 1])))
    return max(1, min(useful, SCENARIOS_PER_CORE * host.usable_cores(), by_memory))


def _costs(arguments: list[str]) -> list[float]:
    """How long each selected scenario takes. A child collects them, as pytest runs once in a process."""
    sys.stdout.flush()
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        with suppress(BaseException):  # the real run will meet any error again, and report it
            for stream in 1, 2:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            pytest.main([*arguments, "--collect-only"], plugins=[_CostReporter(writable)])
        os._exit(0)
    os.close(writable)
    with os.fdopen(readable) as pipe:
        costs = [float(word) for word in pipe.read().split()]
    os.waitpid(child, 0)
    return costs


class _CostReporter:
    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        with os.fdopen(self._pipe, "w") as pipe:
            print(*map(selection.seconds_of, session.items), file=pipe)
        os._exit(0)
