"""Runs the suites in a child process, as pytest runs only once in a process."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.judging import results
from drainproof.judging.results import Run
from drainproof.report import markdown
from drainproof.support import artifacts

_OK, _NOTHING_TESTED, _USAGE_ERROR, _NOTHING_COLLECTED = 0, 3, 4, 5  # `run`'s exit codes


def run(what: str, folder: Path, arguments: Sequence[str]) -> Run:
    """`drainproof run` with these arguments. `what` names it in a complaint, as in "the baseline"."""
    started_at = time.time()
    artifacts.clear(artifacts.files_in(folder))  # the child may die before it does
    command = [sys.executable, "-P", "-m", "drainproof", "run", f"--artifacts={folder}", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != markdown.VARIABLE}
    code = _wait(subprocess.Popen(command, env=environment))
    if code == _USAGE_ERROR:
        raise BadInput(f"{what} was not run, for the reason above")

    found = Run.load(folder) if (folder / results.NAME).exists() else Run(started_at=started_at, results=[])
    outcomes = {result.judgement.outcome for result in found.results}
    if code == _NOTHING_TESTED and outcomes == {"skipped"}:
        return found
    if code not in (_OK, _NOTHING_COLLECTED) and not (
        found.problems or outcomes & {"failed", "inconclusive"}
    ):
        return replace(found, problems=(f"the run of {what} exited with {code}",))
    return found


def _wait(child: "subprocess.Popen[bytes]") -> int:
    """The child is left to save what it has and tear down. Ctrl-C reaches it from the terminal."""

    def relay(number: int, _: object) -> None:
        if number == signal.SIGTERM or not _is_in_foreground():
            child.terminate()

    before = {number: signal.signal(number, relay) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
