"""Finds the spans of time that overlap another, without looking at all of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Generic, TypeVar

T = TypeVar("T")

_NEVER = float("inf")


class Spans(Generic[T]):
    def __init__(self, items: Iterable[T], bounds: Callable[[T], tuple[float, float]]) -> None:
        spans = sorted(((*bounds(item), item) for item in items), key=lambda span: span[0])
        # Kept apart, since one span that never ends would make every search start from it.
        self._open = [span for span in spans if span[1] == _NEVER]
        self._closed = [span for span in spans if span[1] != _NEVER]
        self._latest_end = list(accumulate((end for _, end, _ in self._closed), max))

    def during(self, start: float, end: float) -> list[T]:
        """Those that begin no later than `end`, and end after `start`."""
        first = bisect_left(self._latest_end, start)
        closed, still_open = (
            bisect_right(s, end, key=lambda span: span[0]) for s in (self._closed, self._open)
        )
        return [
            item for _, until, item in self._closed[first:closed] + self._open[:still_open] if until > start
        ]
