"""How far other hosts' clocks are from ours."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from drainproof.errors import NomadError

_PATIENCE = 3.0
_MARGIN = 0.1


class Offset(NamedTuple):
    """Their clock minus ours lies between these."""

    least: float
    most: float


_UNKNOWN = Offset(-1.0, 1.0)


def of_moment(read: Callable[[], float]) -> Offset:
    """`read` returns their time at some moment during the call."""
    before = time.time()
    theirs = read()
    return Offset(theirs - time.time(), theirs - before)


def of_ticks(read: Callable[[], float]) -> Offset:
    """`read` returns their time at the latest tick, so a change shows that one has just passed."""
    with suppress(NomadError):
        began = before = time.time()
        first = read()
        while (asked := time.time()) < began + _PATIENCE:
            if (theirs := read()) != first:
                return Offset(theirs - time.time(), theirs - before)
            before = asked
            time.sleep(0.05)
    return _UNKNOWN


def skew(offsets: Iterable[Offset]) -> float:
    """The most by which any two of these clocks and ours may differ."""
    bounds = [0.0, *(bound for offset in offsets for bound in offset)]
    return round(max(bounds) - min(bounds) + _MARGIN, 3)
