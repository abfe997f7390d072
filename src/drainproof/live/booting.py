"""Asks clients when the checks of new allocations begin to pass, where their health will not tell."""

import time
from collections.abc import Iterator, Mapping

from drainproof.history.records import Allocation, Checks, JobKey, JobState
from drainproof.nomad.visiting.survey import Survey, in_parallel

_POLL = 0.5
_PATIENCE = 300.0


class Booting:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._asked_at = survey, 0.0
        self._failing_since: dict[str, float] = {}
        self._passed: set[str] = set()

    def __contains__(self, allocation_id: str) -> bool:
        """Its checks fail, and it is too early to give up on them."""
        since = self._failing_since.get(allocation_id, 0)
        return allocation_id not in self._passed and time.time() < since + _PATIENCE

    def news(self, placed: list[Allocation], jobs: Mapping[JobKey, JobState]) -> Iterator[Checks]:
        if time.time() < self._asked_at + _POLL:
            return
        unsure = [a for a in placed if a.id not in self._passed and _health_is_silent(a, jobs[a.job_key])]
        answers, self._asked_at = in_parallel(self._survey.checks_pass, unsure), time.time()
        for state, passing in zip(unsure, answers, strict=True):
            if passing:
                self._passed.add(state.id)
            elif passing is None or state.id in self._failing_since:
                continue
            else:
                self._failing_since[state.id] = self._asked_at
            yield Checks(at=self._asked_at, allocation_id=state.id, passing=passing)


def _health_is_silent(state: Allocation, job: JobState) -> bool:
    group = job.groups.get(state.group)
    if not (group and group.has_checks and state.live and state.status == "running"):
        return False
    return state.healthy is False or ("update" if state.in_deployment else "migrate") not in group.checked_for
