"""Starts xdist's workers as forks of this process, so that Python and pytest are loaded only once."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from execnet import gateway_base, gateway_io


class _Fork:
    """A child that does what execnet's `python -c` does: it runs the code on its first line of input."""

    def __init__(self, siblings: list["_Fork"]) -> None:
        child_reads, we_write = os.pipe()
        we_read, child_writes = os.pipe()
        self.stdin, self.stdout = os.fdopen(we_write, "wb"), os.fdopen(we_read, "rb")
        self._status: int | None = None
        self._pid = os.fork()
        if self._pid == 0:
            for fork in self, *siblings:
                fork.hang_up()  # or none would see the end of its input when the parent dies
            os.dup2(child_reads, 0)
            os.dup2(child_writes, 1)
        os.close(child_reads)
        os.close(child_writes)
        if self._pid == 0:
            _serve()

    def hang_up(self) -> None:
        self.stdin.close()
        self.stdout.close()

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status

    def kill(self) -> None:
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)


class _Connection(gateway_io.Popen2IOMaster):
    def __init__(self, fork: _Fork, execmodel: Any) -> None:
        self.popen = fork
        gateway_base.Popen2IO.__init__(self, fork.stdin, fork.stdout, execmodel)


def _serve() -> None:
    try:
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        if line := sys.stdin.readline():
            exec(eval(line), {"__name__": "__main__"})
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # never back into the parent's stack


@contextmanager
def workers(count: int) -> Iterator[None]:
    """Forks now, before there are threads. Workers beyond `count` start in the usual way."""
    sys.stdout.flush()
    forks: list[_Fork] = []
    for _ in range(count):
        forks.append(_Fork(forks))
    usual = gateway_io.create_io

    def create_io(spec: Any, execmodel: Any) -> gateway_io.Popen2IOMaster:
        if forks and spec.popen and not spec.python:
            return _Connection(forks.pop(), execmodel)
        return usual(spec, execmodel)

    gateway_io.create_io = create_io
    try:
        yield
    finally:
        gateway_io.create_io = usual
        for unused in forks:
            unused.hang_up()
            with suppress(ChildProcessError):
                unused.wait()
