"""Asking again until the answer comes."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(
    probe: Callable[[], T],
    seconds: float,
    *,
    every: float = 0.1,
    done: Callable[[T], object] = bool,
    sleep: Callable[[float], None] = time.sleep,
) -> T:
    """The first answer that is `done`, or the last one when the time is up. An error ends the wait."""
    give_up = time.monotonic() + seconds
    while not done(answer := probe()) and time.monotonic() < give_up:
        sleep(every)
    return answer
