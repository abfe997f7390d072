"""One thing that a user could see in a run, with no ids or moments in it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

_SHARE = 0.25  # by which two waits may differ in any case

Steps = tuple[str, ...]


@dataclass(frozen=True)
class Fact:
    """Facts with the same `about` and `of` are compared. A run may have several, as one for each allocation.

    A run that cannot tell, or whose format cannot, has no such fact, and that is no difference.
    """

    about: str  # begins a sentence, and suits any scenario
    of: str  # which job, node or command of this scenario
    value: Steps | int | float  # words in their order, a count, or a wait in seconds
    _: KW_ONLY
    steady: bool = True  # neither luck nor a slow machine changes it, so one run is proof
    growing: bool = False  # more might have come, had the scenario gone on
    slack: float = 0.9  # by so many seconds, a wait may differ
    job_id: str = ""

    def agrees_with(self, other: "Fact") -> bool:
        ours, theirs = self.value, other.value
        if isinstance(ours, float) and isinstance(theirs, float):
            return abs(ours - theirs) <= max(self.slack, _SHARE * min(abs(ours), abs(theirs)))
        return ours == theirs or self._leads_to(other) or other._leads_to(self)

    def _leads_to(self, other: "Fact") -> bool:
        ours, theirs = self.value, other.value
        if isinstance(ours, tuple) and isinstance(theirs, tuple):
            return self.growing and theirs[: len(ours)] == ours
        return self.growing and isinstance(ours, int) and isinstance(theirs, int) and ours < theirs


def unmatched(facts: Sequence[Fact], others: Sequence[Fact]) -> list[Fact]:
    return [fact for fact in facts if not any(map(fact.agrees_with, others))]


def alike(ours: Sequence[Fact], theirs: Sequence[Fact]) -> bool:
    """Whether two runs say the same on one point, however many times each says it."""
    return not (unmatched(ours, theirs) or unmatched(theirs, ours))
