"""One group's budget, and whether a dip in its availability breaks it."""

import math
from dataclasses import dataclass

from drainproof.support.durations import in_words


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Both limits hold."""

    min_available: int = 0  # allocations that must serve all the time
    max_outage: float = 0.0  # the longest time in which none may serve; infinite if any outage will do
    source: str = ""  # where it comes from, in words; empty for the default
    stated: bool = False  # someone wrote it for this group, in a budgets file or in its meta

    @property
    def floor(self) -> int:
        """The fewest that may serve at any moment."""
        return max(self.min_available, 0 if self.max_outage else 1)

    def breach(self, fewest_serving: int, outage: float) -> str | None:
        """In words, or None if it is kept. An outage that has no end is infinite."""
        if fewest_serving < self.min_available:
            return f"only {fewest_serving} of it serve(s), and {self}"
        if outage > self.max_outage:
            how_long = "with no end in sight" if outage == math.inf else f"for {in_words(outage)}"
            return f"nothing of it serves {how_long}, and {self}"
        return None

    def __str__(self) -> str:
        whose = f"its budget ({self.source})" if self.source else "without a budget it"
        if self.min_available:
            return f"{whose} needs {self.min_available} to serve"
        if self.max_outage == math.inf:
            return f"{whose} allows any outage"
        return f"{whose} allows " + (
            f"an outage of {in_words(self.max_outage)}" if self.max_outage else "no outage"
        )
