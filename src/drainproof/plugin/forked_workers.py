"""Starts xdist's workers as forks of this process, so that Python and pytest are loaded only once."""

import ast
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

# execnet has no public way to do this. If these names go, `launch` starts workers in the usual way.
from execnet import gateway_io
from execnet.gateway_base import Popen2IO, get_execmodel
from execnet.gateway_io import create_io


class _Fork(Popen2IO):
    """A child that does what execnet's `python -c` does: it runs the code on its first line of input."""

    def __init__(self, siblings: list["_Fork"]) -> None:
        child_reads, we_write = os.pipe()
        we_read, child_writes = os.pipe()
        super().__init__(os.fdopen(we_write, "wb"), os.fdopen(we_read, "rb"), get_execmodel("thread"))
        if (pid := os.fork()) == 0:
            for fork in self, *siblings:
                fork.hang_up()  # or none would see the end of its input when the parent dies
            os.dup2(child_reads, 0)
            os.dup2(child_writes, 1)
        os.close(child_reads)
        os.close(child_writes)
        if pid == 0:
            _serve()
        self._process = psutil.Process(pid)
        self.wait = self._process.wait

    def hang_up(self) -> None:
        self.close_write()
        self.close_read()

    def kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()


def _serve() -> None:
    try:
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        if line := sys.stdin.readline():  # execnet's own start-up code, from our parent
            exec(ast.literal_eval(line), {"__name__": "__main__"})
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # never back into the parent's stack


@contextmanager
def ready(count: int) -> Iterator[None]:
    """Forks now, before there are threads. Workers beyond `count` start in the usual way."""
    sys.stdout.flush()
    forks: list[_Fork] = []
    for _ in range(count):
        forks.append(_Fork(forks))

    def take_fork(spec: Any, execmodel: Any) -> Any:
        if not (forks and spec.popen and not spec.python):
            return create_io(spec, execmodel)
        forks[-1].execmodel = execmodel
        return forks.pop()

    gateway_io.create_io = take_fork
    try:
        yield
    finally:
        gateway_io.create_io = create_io
        for unused in forks:
            unused.hang_up()
            unused.wait()
