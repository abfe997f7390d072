"""What one caller's requests come to."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from drainproof.history.records import Requests


@dataclass(frozen=True)
class Calls:
    records: list[Requests]  # in order of time

    @property
    def answered(self) -> int:
        return sum(record.count for record in self.records if not record.error)

    @property
    def failed(self) -> int:
        return sum(record.count for record in self.records if record.error)

    @property
    def slowest(self) -> float:
        return max((record.slowest for record in self.records if not record.error), default=0.0)

    @property
    def outage(self) -> float:
        """The longest time from sending a request that failed to sending one that was answered.

        If none was answered any more, it lasts until the last request.
        """
        ends, starts = [-math.inf], []  # of the answers before and after each time without any
        for record in self.records:
            if not record.error:
                if record.at > ends[-1]:
                    starts.append(record.at)
                    ends.append(record.until)
                ends[-1] = max(ends[-1], record.until)
        starts.append(max((record.until for record in self.records), default=0.0))
        longest = 0.0
        for record in self.records:
            if record.error:
                for gap in range(bisect_right(ends, record.at) - 1, bisect_right(ends, record.until)):
                    longest = max(longest, starts[gap] - max(record.at, ends[gap]))
        return longest


def by_caller(records: Iterable[Requests]) -> dict[str, Calls]:
    found: dict[str, list[Requests]] = defaultdict(list)
    for record in records:
        found[record.caller].append(record)
    return {caller: Calls(records) for caller, records in found.items()}
