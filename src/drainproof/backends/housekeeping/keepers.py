"""The harness's end of the line to a keeper. One that has removed its cluster keeps the next as well."""

import atexit
import itertools
import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from drainproof.errors import Inconclusive
from drainproof.support import places

_idle: list["Line"] = []


class Line:
    def __init__(self) -> None:
        self._process = Popen(
            [sys.executable, "-P", "-m", "drainproof.backends.housekeeping.keeper"],
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={**os.environ, "DOCKER_AUTH_CONFIG": ""},  # an expired login must not stop the removal
            text=True,
            start_new_session=True,  # out of reach of Ctrl-C
        )
        self.pid = self._process.pid
        self._talking = threading.Lock()
        self._serials = itertools.count()
        self._reusable = False

    @classmethod
    def for_cluster(cls, details: dict[str, str]) -> "Line":
        """A keeper finds a Docker engine by the environment that it started with, so that takes a new one."""
        with suppress(IndexError):
            while "engine" not in details:
                if (line := _idle.pop())._process.poll() is None:
                    return line
        return cls()

    def open(self, backend: str, folder: Path, isolated: bool, details: dict[str, str]) -> str:
        """Has it make the folder, and put `details` into the ledger. Returns how it isolates agents."""
        self._reusable = False
        ledgers = str(places.state_dir().absolute())
        isolation = str(self.tell("open", backend, str(folder), ledgers, isolated, details))
        self._reusable = "engine" not in details
        return isolation

    def tell(self, order: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout and self._process.stderr
        with self._talking:
            serial = next(self._serials)
            try:
                print(json.dumps([serial, order, arguments]), file=self._process.stdin, flush=True)
                # Ctrl-C may have left an earlier order's answer unread.
                while (answer := json.loads(self._process.stdout.readline()))["serial"] != serial:
                    pass
            except (OSError, ValueError):
                why = self._process.stderr.read().strip() or "it was killed"
                advice = "; run `drainproof clean`" * (self._process.wait() < 0 or order == "remove")
                raise Inconclusive(f"the process that keeps the cluster has ended: {why}{advice}") from None
        if "error" in answer:
            raise Inconclusive(f"cannot start an agent: {answer['error']}")
        return answer["result"]

    def close(self, *, keep: bool) -> None:
        """Returns once the cluster is gone, unless it is to be kept."""
        if (self._process.poll() or 0) > 0:  # it has said why, and has swept up
            return self.hang_up()
        try:
            self.tell("keep" if keep else "remove")
        except BaseException:
            self.hang_up()
            raise
        return _idle.append(self) if self._reusable and not keep else self.hang_up()

    def hang_up(self) -> None:
        self._process.communicate()


@atexit.register
def dismiss_idle() -> None:
    while _idle:
        _idle.pop().hang_up()


os.register_at_fork(after_in_child=_idle.clear)
