"""Says what a block of assertions is: the scenario's own premise, or a promise of Nomad's."""

from collections.abc import Iterator
from contextlib import contextmanager

from drainproof.errors import BrokenPromise, Inconclusive, NomadError


@contextmanager
def premise(what: str) -> Iterator[None]:
    """A block that checks the scenario's own set-up. If it fails, the scenario is inconclusive.

    Args:
        what: What must be so, for the message.

    Example: `with premise("the task wrote files"): assert cluster.read_files(old, "alloc/data")`
    """
    try:
        yield
    except BaseException as error:
        if not _is_failed_check(error):
            raise
        raise Inconclusive(f"the premise did not hold: {what}\n{error}".strip()) from error


@contextmanager
def promise(name: str) -> Iterator[None]:
    """A block that checks Nomad. If it fails, or Nomad refuses a request in it, the scenario has failed.

    Args:
        name: What the report calls the failure, and what a known issue can match.

    Example: `with promise("stays-ineligible"): assert not node.eligible`
    """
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
