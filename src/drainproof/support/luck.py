"""How likely luck alone is to make something show more often in one series of attempts than in another."""

from math import comb
from typing import NamedTuple


class Rate(NamedTuple):
    shown: int
    attempts: int

    def __str__(self) -> str:
        return f"{self.shown} of {self.attempts}"


def chance(before: Rate, after: Rate) -> float:
    """That two builds with one rate would give `after` so large a share: Fisher's exact test, one-sided."""
    shown = before.shown + after.shown
    ways = (comb(after.attempts, n) * comb(before.attempts, shown - n) for n in range(after.shown, shown + 1))
    return sum(ways) / comb(before.attempts + after.attempts, shown)
