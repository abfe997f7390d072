"""Asking again until the answer comes."""

import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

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
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda answer: not done(answer)),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(every),
        sleep=sleep,
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(probe)
