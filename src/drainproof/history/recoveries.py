"""The first events after a fault that show Nomad at work again. From then on, the fault explains no delay."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import pairwise

from drainproof.history.lives import Life
from drainproof.history.outages import Outage
from drainproof.history.records import Allocation, Evaluation, Event, JobState, NodeState, Record

# The first sign of life can come just before the rest has been set going.
_SETTLING = 2.0


class Recoveries:
    def __init__(
        self, records: Sequence[Record], lives: Collection[Life], name_of: Callable[[str], str], scale: float
    ) -> None:
        self._records, self._lives, self._name_of, self._settling = records, lives, name_of, _SETTLING * scale

    def of_leader(self, outage: Outage) -> float:
        return self._first(self._commits, outage)

    def of_scheduler(self, outage: Outage) -> float:
        """Its workers back off while there is no leader. nomad/worker.go: dequeueEvaluation"""
        return self._first(self._plans, outage)

    def of_client(self, outage: Outage) -> float:
        return self._first(self._reports[outage.agent or ""], outage)

    def _first(self, signs: list[float], outage: Outage) -> float:
        position = bisect_right(signs, outage.mended_at)
        return min([outage.end, *(at + self._settling for at in signs[position : position + 1])])

    @cached_property
    def _commits(self) -> list[float]:
        return [record.at for record in self._records if isinstance(record, Event) and _was_sent(record)]

    @cached_property
    def _plans(self) -> list[float]:
        done = (r for r in self._records if isinstance(r, Evaluation) and r.status == "complete")
        planned = (event for life in self._lives for event in (life.placed, life.stopped) if event)
        return sorted(event.at for event in (*done, *planned))

    @cached_property
    def _reports(self) -> dict[str, list[float]]:
        """By the client's name. Only a client changes what is known of a task."""
        reports: dict[str, list[float]] = defaultdict(list)
        for life in self._lives:
            news = (state.at for before, state in pairwise(life.states) if _is_a_report(before, state))
            reports[self._name_of(life.placed.node_id)] += news
        for moments in reports.values():
            moments.sort()
        return reports


def _was_sent(event: Event) -> bool:
    """By the servers, as against what the recorder notes by itself and what comes from Consul."""
    noted = (
        (isinstance(event, JobState) and event.purged)
        or (isinstance(event, NodeState) and event.status == "purged")
        or (isinstance(event, Allocation) and event.status == "removed")
    )
    return bool(event.index) and not (noted or event.found)


def _is_a_report(before: Allocation, state: Allocation) -> bool:
    return bool(state.tasks) and state.tasks != before.tasks
