"""A rule is a pure function from a timeline to what it saw: promises that held, and violations."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import Record
from drainproof.history.timeline import Timeline


@dataclass(frozen=True)
class Violation:
    """`traits` tell this case from others of the same rule; known issues match on them.

    `late` is the stretch of time in which Nomad should have acted, if lateness is the whole charge.
    `drain`, `lives` and `at` say what it is about and when, so that a known issue can look for its cause.
    """

    message: str
    evidence: Sequence[Record | None] = ()
    traits: Mapping[str, str | bool] = field(default_factory=dict)
    late: tuple[float, float] | None = None
    drain: DrainSpan | None = None
    lives: Sequence[Life] = ()
    at: float = math.inf

    def __post_init__(self) -> None:
        listed = isinstance(self.evidence, Sequence)
        if not (listed and all(isinstance(record, Record | None) for record in self.evidence)):
            raise TypeError("a Violation's evidence is a list of events, such as [drain.start, drain.end]")
        if not isinstance(self.traits, Mapping):
            raise TypeError("a Violation's traits are a mapping")


@dataclass(frozen=True)
class Unjudged:
    """The history cannot show `what`, such as "whether someone asked for it". That alone fails nothing."""

    what: str


HELD: Final = "held"

Observation = Violation | Unjudged | Literal["held"]
Check = Callable[[Timeline], Iterable[Observation]]
Traits = Mapping[str, Sequence[str]]  # the values of each; none if it can have any

FLAG = ("true", "false")
JOB_TYPES = ("service", "batch", "sysbatch", "system", "unknown")
ENDINGS = ("complete", "failed", "lost", "removed")


@dataclass(frozen=True)
class Rule:
    name: str
    promise: str
    check: Check
    needs_every_event: bool = True
    traits: Traits | None = None


def rule(
    name: str, promise: str, *, needs_every_event: bool = True, traits: Traits | None = None
) -> Callable[[Check], Rule]:
    """Makes a rule of a generator that yields `HELD` or a `Violation` for each case that it examines.

    With `traits`, a known issue that names any other trait or value is refused.
    """
    return lambda check: Rule(name, promise, check, needs_every_event, traits)
