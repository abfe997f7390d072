"""Says what a block of assertions is: the scenario's own premise, or a promise of Nomad's."""

from collections.abc import Iterator
from contextlib import contextmanager

from drainproof.errors import BrokenPromise, Inconclusive, NomadError


@contextmanager
def premise(what: str) -> Iterator[None]:
    """If the block fails, the scenario never got to test Nomad, and is inconclusive."""
    try:
        yield
    except BaseException as error:
        if not _is_failed_check(error):
            raise
        raise Inconclusive(f"the premise did not hold: {what}\n{error}".strip()) from error


@contextmanager
def promise(name: str) -> Iterator[None]:
    """Names the block's assertions, so that a report and a known issue can speak of them."""
    try:
        yield
    except BrokenPromise:
        raise
    except BaseException as error:
        refused = isinstance(error, NomadError) and not error.unreachable
        if not (refused or _is_failed_check(error)):
            raise
        raise BrokenPromise(str(error), name) from error


def _is_failed_check(error: BaseException) -> bool:
    """`Failed` is what `pytest.fail` raises, and `pytest.raises` when nothing was raised."""
    return isinstance(error, AssertionError) or type(error).__name__ == "Failed"
