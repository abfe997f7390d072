"""Runs pytest on the bundled suites, whatever the current folder holds, with a fitting number of workers."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import msgspec
import pytest

from drainproof.backends.housekeeping import host, limits
from drainproof.errors import BadInput
from drainproof.judging import known_issues, results
from drainproof.judging.results import Run
from drainproof.plugin import options, selection
from drainproof.plugin.collector import NOTHING_TESTED
from drainproof.support import artifacts, places

# A scenario mostly waits for Nomad's timers. These are averages over the bundled suites.
SCENARIOS_PER_CORE = 8
BYTES_PER_SCENARIO = 400 * 2**20

Status = pytest.ExitCode  # what `run` returns

_EVERY_WORKER_NEEDS = (
    "drainproof.plugin.verdict",
    "drainproof.backends.local.backend",
    "drainproof.judging.rules",
    "trustme",
)


class _Plan(msgspec.Struct):
    workers: int = 0
    idle_files: list[str] = []  # none of their tests is selected, so no worker need read them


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
    _read_the_diff(arguments)
    plan = _Plan() if artifacts.RUNS_NOTHING.intersection(arguments) else _make_plan([*fixed, *arguments])
    if plan.workers:
        fixed += [f"--numprocesses={plan.workers}", "--maxschedchunk=1"]
        fixed += [f"--ignore={path}" for path in plan.idle_files]
    gc.freeze()  # or each fork would copy the memory of every module to collect garbage in it
    gc.enable()
    with ExitStack() as stack:
        with suppress(ImportError):  # this execnet lacks the private names that forking needs
            from drainproof.plugin import forked_workers

            stack.enter_context(forked_workers.ready(plan.workers if host.LINUX else 0))
        return int(pytest.main([*fixed, *arguments]))


def _read_the_diff(arguments: Sequence[str]) -> None:
    """Before the planning child can empty its pipe, or pytest take standard input for itself."""
    for before, word in pairwise(["", *arguments]):
        if before == "--changed" or word.startswith("--changed="):
            from drainproof.reach import diffs

            with suppress(BadInput):  # it is a checkout, or else the run will say what is wrong
                diffs.text_of(word.removeprefix("--changed="))


def finished(status: int, folder: Path) -> Run | None:
    """The results of a run that came to its end, even if it skipped everything."""
    if status in (Status.OK, Status.TESTS_FAILED):
        return Run.load(folder)
    if status == NOTHING_TESTED and (folder / results.NAME).exists():
        return None if (found := Run.load(folder)).problems else found
    return None


def workers_for(seconds: Sequence[float]) -> int:
    """As many as the machine can carry, but no more than can shorten the run."""
    by_memory = limits.free_memory() // BYTES_PER_SCENARIO
    useful = min(len(seconds), 2 * round(sum(seconds) / max([*seconds, 1])))
    return max(1, min(useful, int(SCENARIOS_PER_CORE * limits.cores()), by_memory))


def _make_plan(arguments: list[str]) -> _Plan:
    """A child collects the tests, as pytest runs once in a process. Meanwhile we load for the workers."""
    sys.stdout.flush()
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        with suppress(BaseException):  # the real run will meet any error again, and report it
            for stream in 1, 2:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            pytest.main(["--collect-only", "--assert=plain", *arguments], plugins=[_Planner(writable)])
        os._exit(0)
    os.close(writable)
    for module in _EVERY_WORKER_NEEDS:
        import_module(module)
    known_issues.bundled()
    with os.fdopen(readable, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return msgspec.json.decode(answer or b"{}", type=_Plan)


class _Planner:
    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._files: set[str] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._files.add(str(item.path))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # An error in collecting is reported once by a lone process, and many times by workers.
        plan = _Plan() if session.testsfailed else _Plan(_workers(session))
        # To split the selection, or to say what was left out of it, a worker must read it all.
        if not (options.get(session.config, "shard") or options.get(session.config, "changed")):
            plan.idle_files = sorted(self._files - {str(item.path) for item in session.items})
        with os.fdopen(self._pipe, "wb") as pipe:
            pipe.write(msgspec.json.encode(plan))
        os._exit(0)


def _workers(session: pytest.Session) -> int:
    option = session.config.option
    if getattr(option, "drainproof_attach", None):  # its scenarios share the same nodes
        return 0
    if option.numprocesses is not None:
        return int(option.numprocesses)
    if option.usepdb or option.trace or option.capture == "no":
        return 0
    fitting = workers_for([selection.seconds_of(item) for item in session.items])
    return fitting if fitting > 1 else 0
