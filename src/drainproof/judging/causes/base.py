from collections.abc import Callable, Sequence
from dataclasses import dataclass

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding

AT_ONCE = 0.1  # for the drainer to hear of a change


@dataclass(frozen=True)
class Case:
    """One failure in its history. Only a rule can say which drain and allocations it is about."""

    finding: Finding
    timeline: Timeline
    drain: DrainSpan | None = None
    lives: Sequence[Life] = ()
    late: bool = False  # lateness is the whole charge

    @property
    def suspects(self) -> Sequence[Life]:
        """The allocations that it is about, or all of them if it does not say."""
        return self.lives or list(self.timeline.lives.values())


Cause = Callable[[Case], bool]

CAUSES: dict[str, Cause] = {}


def cause(check: Cause) -> Cause:
    CAUSES[check.__name__.replace("_", "-")] = check
    return check
