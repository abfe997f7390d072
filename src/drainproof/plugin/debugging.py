"""`--pdb` stops at every failure, with the cluster still up. Left to pytest, it would need an exception."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, TracebackType

import pytest

from drainproof.judging.findings import Judgement

_FRAME = pytest.StashKey[FrameType]()


@contextmanager
def keeping_the_frame(item: pytest.Item) -> Iterator[None]:
    """The rules speak once the scenario has returned. Its frame keeps its variables for the debugger."""
    function, before = getattr(item, "function", None), sys.getprofile()
    if not (item.config.getoption("usepdb", False) and function):
        yield
        return
    code = inspect.unwrap(function).__code__

    def watch(frame: FrameType, *_: object) -> None:
        if frame.f_code is code:
            item.stash[_FRAME] = frame
            sys.setprofile(before)

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(before)


def stops(item: pytest.Item, call: pytest.CallInfo[None], judgement: Judgement) -> bool:
    """Makes pytest enter the debugger if, and only if, the scenario failed or was inconclusive."""
    if not item.config.getoption("usepdb", False):
        return False
    if judgement.outcome not in ("failed", "inconclusive"):
        call.excinfo = None
    elif (frame := item.stash.get(_FRAME, None)) and (
        not call.excinfo or call.excinfo.errisinstance(pytest.skip.Exception)
    ):
        where = TracebackType(None, frame, frame.f_lasti, frame.f_lineno)
        call.excinfo = pytest.ExceptionInfo.from_exception(
            AssertionError(judgement.reason).with_traceback(where)
        )
    return call.excinfo is not None
