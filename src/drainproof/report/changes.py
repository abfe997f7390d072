"""Tells a change from a flake, in the outcomes of one scenario night by night."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

# A streak is put down to luck if flakes would give one like it in this share of such histories.
_LUCK = 0.01
_FEWEST = 3  # attempts that make an outcome the usual one without a streak


class Stretch(NamedTuple):
    """From the night at `start` to the next stretch, `outcome` was the usual one."""

    start: int
    outcome: str


class _Streak(NamedTuple):
    start: int
    outcome: str
    attempts: int


def stretches(nights: Sequence[Sequence[str]]) -> list[Stretch]:
    """`nights` holds each night's outcomes, none of them empty. Each stretch after the first is a change.

    `stretches([["passed"], ["failed"], ["failed"]])` is `[(0, "passed"), (1, "failed")]`.
    """
    streaks = _beyond_luck(_streaks(nights), nights)
    before = nights[: streaks[0].start] if streaks else nights
    usual = Counter(outcome for night in before for outcome in night).most_common(1)
    found = [
        Stretch(0, usual[0][0] if usual and (usual[0][1] >= _FEWEST or not streaks) else streaks[0].outcome)
    ]
    for streak in streaks:
        if streak.outcome != found[-1].outcome:
            found.append(Stretch(streak.start, streak.outcome))
    return found


def _streaks(nights: Sequence[Sequence[str]]) -> list[_Streak]:
    """Nights in a row on which every attempt had one outcome. One attempt between others is no streak."""
    found = []
    for outcomes, group in groupby(range(len(nights)), key=lambda n: set(nights[n])):
        positions = list(group)
        attempts = sum(len(nights[n]) for n in positions)
        if len(outcomes) == 1 and (attempts > 1 or positions[0] in (0, len(nights) - 1)):
            found.append(_Streak(positions[0], min(outcomes), attempts))
    return found


def _beyond_luck(streaks: list[_Streak], nights: Sequence[Sequence[str]]) -> list[_Streak]:
    """A streak that flakes explain is made of flakes itself, which may then explain a longer one."""
    counts = Counter(outcome for night in nights for outcome in night)

    def is_luck(streak: _Streak) -> bool:
        held = sum(other.attempts for other in streaks if other.outcome == streak.outcome)
        rate = (counts[streak.outcome] - held) / max(counts.total() - held, 1)
        return rate**streak.attempts * len(nights) > _LUCK

    while lucky := list(filter(is_luck, streaks)):
        streaks = [streak for streak in streaks if streak not in lucky]
    return streaks
