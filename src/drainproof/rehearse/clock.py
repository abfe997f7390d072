"""The jobs' own time. It runs as real time does, and jumps when only a timer is left to wait for."""

import time
from bisect import bisect_right

from msgspec.structs import replace

from drainproof.history.records import Allocation, Event, NodeState


class Clock:
    def __init__(self) -> None:
        self._jumped_at, self._ahead = [0.0], [0.0]

    def now(self) -> float:
        return time.time() + self._ahead[-1]

    def jump_to(self, moment: float) -> None:
        real = time.time()
        self._jumped_at.append(real)
        self._ahead.append(max(moment - real, self._ahead[-1]))

    def of(self, real: float) -> float:
        return real + self._ahead[bisect_right(self._jumped_at, real) - 1]

    def stamp(self, event: Event) -> Event:
        """The event with the server's times turned into ours. Stand-ins report in ours already."""
        if isinstance(event, Allocation):
            event = replace(event, modified_at=self.of(event.modified_at))
        elif (
            isinstance(event, NodeState) and event.last_drain
        ):  # whole seconds may fall on a jump's wrong side
            event = replace(event, last_drain=replace(event.last_drain, started_at=0, updated_at=0))
        return replace(event, at=self.of(event.at))
