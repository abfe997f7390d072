"""Every way in which a command or a scenario can stop early."""

from collections.abc import Iterable
from difflib import get_close_matches


class DrainproofError(Exception):
    """Its message is complete: show it without a traceback."""


class BadInput(DrainproofError):
    """An option, argument or file of the user's is wrong."""


class JobRefused(BadInput):
    """Nomad would not register a job."""


class Inconclusive(DrainproofError):
    """The run cannot say whether Nomad keeps its promises."""


class Unsupported(DrainproofError):
    """This backend or version cannot run the scenario. The message says what would."""


class NomadError(DrainproofError):
    """Nomad refused a request or a command. `status` is the HTTP status, if there was one."""

    def __init__(
        self, message: str, status: int | None = None, *, unreachable: bool = False, said: str = ""
    ) -> None:
        super().__init__(message)
        self.status = status
        self.unreachable = unreachable
        self.said = said or message  # Nomad's own words, without the request that they answer


class BrokenPromise(AssertionError):
    """An assertion failed in the block of the promise `name`."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


class WaitTimeout(AssertionError):
    """A wait gave up. `name` is what a known issue may call this failure.

    `since` is when the wait began, if it gave up for lack of time.
    """

    awaited_drain = ""  # these two are as in a history's `End`
    nothing_left = False

    def __init__(self, message: str, name: str | None = None, since: float | None = None) -> None:
        super().__init__(message)
        self.name = name
        self.since = since


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Words for a name that is not one of `choices`, with the likeliest correction."""
    names = list(choices)
    if close := get_close_matches(name.lower(), names, n=1):
        return f"unknown {kind} {name!r}: did you mean {close[0]!r}?"
    return f"unknown {kind} {name!r}: choose from {', '.join(names)}"
