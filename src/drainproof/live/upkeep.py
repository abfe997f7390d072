"""Asks clients whether the checks of allocations that were there before still pass. Health never tells."""

import time
from collections.abc import Iterable, Iterator, Mapping

from drainproof.history.records import Allocation, Checks
from drainproof.nomad.visiting.survey import Survey, in_parallel

_POLL = 2.0


class Upkeep:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._due_at = survey, 0.0
        self._passing: dict[str, bool] = {}

    def news(self, found: Iterable[Allocation], latest: Mapping[str, Allocation]) -> Iterator[Checks]:
        """The first answer stands for the time since the allocation was `found`."""
        if (began := time.time()) < self._due_at:
            return
        asked = [state for state in found if latest[state.id].live]
        answers, now = in_parallel(self._survey.checks_pass, asked), time.time()
        self._due_at = now + max(_POLL, 10 * (now - began))
        for state, passing in zip(asked, answers, strict=True):
            if passing is not None and passing != self._passing.get(state.id):
                at = now if state.id in self._passing else state.at
                self._passing[state.id] = passing
                yield Checks(at=at, allocation_id=state.id, passing=passing)
