"""Which night a moment belongs to. That goes by the pauses between runs, so midnight splits nothing."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable

_HOUR = 3600
_NIGHT = 12 * _HOUR  # after this, the first pause ends a night
_PAUSE = _HOUR
_DAY = 24 * _HOUR  # and this ends it even in a CI that never pauses


class Calendar:
    """The nights of these moments, as in `Calendar(starts).night_of(starts[0]) == "2026-03-01"`."""

    def __init__(self, moments: Iterable[float]) -> None:
        self._starts: list[float] = []
        last = 0.0
        for moment in sorted(moments):
            age = moment - self._starts[-1] if self._starts else _DAY
            if age >= _DAY or (age > _NIGHT and moment - last > _PAUSE):
                self._starts.append(moment)
            last = moment
        times = [time.strftime("%Y-%m-%d %H:%M", time.gmtime(start)) for start in self._starts]
        dates = Counter(text[:10] for text in times)
        self.nights = [text if dates[text[:10]] > 1 else text[:10] for text in times]

    def night_of(self, moment: float) -> str:
        """The date, in UTC, on which its night began; with the time, if two began on that date."""
        return self.nights[bisect_right(self._starts, moment) - 1]
