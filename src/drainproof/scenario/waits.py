"""Waiting for an outcome, and saying what was seen instead."""

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple, TypeVar

from drainproof.errors import BadInput, NomadError, WaitTimeout
from drainproof.support import waiting
from drainproof.support.durations import Duration, seconds

DEFAULT_TIMEOUT = 60.0
_POLL = 0.1

T = TypeVar("T")


class Pace(NamedTuple):
    """How the running scenario waits."""

    time_scale: float = 1.0
    pause: Callable[[float], None] = time.sleep  # may return early, or raise if waiting is pointless
    lost: Callable[[float], float] = lambda _: 0  # the seconds that a twist has cost since then


PACE = ContextVar("pace", default=Pace())  # noqa: B039 (it is immutable)


def wait_for(
    wanted: str | Callable[[], str],
    probe: Callable[[], T | None],
    timeout: Duration,
    *,
    seen: Callable[[], str],
    name: str | None = None,
) -> T:
    """The first result of `probe` that is not None. To give up early, `probe` raises."""
    pace, began = PACE.get(), time.time()
    limit = seconds(timeout) * pace.time_scale
    found, left = None, limit
    while found is None and left >= 0:
        found = waiting.until(
            probe, left, every=_POLL, done=lambda found: found is not None, sleep=pace.pause
        )
        left = began + limit + lost - time.time() if found is None and (lost := pace.lost(began)) else -1
    if found is None:
        wanted = wanted if isinstance(wanted, str) else wanted()
        raise WaitTimeout(f"waited {limit:g} s for {wanted}, but last saw {seen()}", name, began)
    return found


def eventually(check: Callable[[], T], *, timeout: Duration = 30, what: str | None = None) -> T:
    """Waits until `check` returns something true, and returns that.

    Args:
        check: Called again and again. A failed `assert` in it means not yet.
        timeout: When to raise WaitTimeout, in seconds or as "1m". `--time-scale` stretches it.
        what: Words for the message, in place of the source of `check`.

    Example: `reasons = eventually(job.blocked, what="the job to be blocked")`
    """
    _require_function(check)
    last = "nothing"

    def probe() -> T | None:
        nonlocal last
        try:
            result = check()
        except AssertionError as error:
            last = str(error)
            return None
        last = repr(result)
        return result or None

    return wait_for(what or partial(_describe, check), probe, timeout, seen=lambda: last)


def consistently(check: Callable[[], object], *, duration: Duration, what: str | None = None) -> None:
    """Raises AssertionError as soon as `check` returns something false. `what` is as for `eventually`.

    Args:
        duration: For how long to keep calling `check`. `--time-scale` does not stretch it.

    Example: `consistently(lambda: node.draining, duration=3)`
    """
    _require_function(check)
    length, start = seconds(duration), time.monotonic()
    while True:
        elapsed = time.monotonic() - start
        if not (result := check()):
            wanted = what or _describe(check)
            raise AssertionError(
                f"wanted {wanted} for {length:g} s, but saw {result!r} after {elapsed:.1f} s"
            )
        if elapsed >= length:
            return
        PACE.get().pause(min(_POLL, length - elapsed))


def _require_function(check: object) -> None:
    if not callable(check):
        raise BadInput(f"a wait takes a function to call again, as in `lambda: node.draining`, not {check!r}")


def _describe(check: Callable[[], object]) -> str:
    if (name := getattr(check, "__name__", "<lambda>")) != "<lambda>":
        return name.replace("_", " ")
    with suppress(OSError, TypeError):
        return f"`{' '.join(inspect.getsource(check).split())}`"
    return "a condition"


def if_reachable(ask: Callable[[], list[str]]) -> list[str]:
    """For details in a time-out's message: failing to get them must not hide the time-out."""
    try:
        return ask()
    except NomadError:
        return []
