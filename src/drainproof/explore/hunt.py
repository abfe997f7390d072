"""One search: most schedules go to twins, and real clients confirm what those show, or play their own."""

import math
import time
from collections.abc import Generator
from contextlib import closing

from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries, Discovery
from drainproof.explore.runner import Attempt, Runner
from drainproof.explore.schedule import Schedule
from drainproof.explore.search import Search
from drainproof.explore.suspects import Suspects


class Hunt:
    def __init__(self, runner: Runner, search: Search, corpus: Corpus, found: Discoveries) -> None:
        self._runner, self._search, self._corpus, self._found = runner, search, corpus, found
        self.suspects = Suspects(found)

    def run(
        self, duration: float, limit: float = math.inf
    ) -> Generator[tuple[Attempt, list[Discovery]], None, None]:
        """Each attempt, and what it is the first to show. After `duration` it only goes on confirming."""
        stop_at = time.monotonic() + duration

        def for_clients() -> Schedule | None:
            in_time = time.monotonic() < stop_at
            return self.suspects.next_to_confirm() or (self._search.for_clients() if in_time else None)

        def for_twins() -> Schedule | None:
            return self._search.for_twin() if time.monotonic() < stop_at else None

        twins = for_twins if self._search.uses_twins else None
        with closing(self._runner.run(for_clients, limit, twins)) as attempts:
            for attempt in attempts:
                self._corpus.add(attempt)
                firsts = [discovery for discovery in self._found.add(attempt) if discovery.sightings == 1]
                self.suspects.hear(attempt)
                yield attempt, firsts
