"""Events that were held up on their way to us, by Nomad's own timestamps.

An event's `at` is its arrival. If Nomad stamped it, or a later one, long before that, the stamp is nearer
to the truth, and Nomad must not be blamed for the difference.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from drainproof.history.records import Allocation, Event, NodeState, Record, Service

_COMMITTING = 0.25  # from a stamp to its commit
_NOTABLE = 1.0


class Delay(NamedTuple):
    happened_at: float
    arrived_at: float


def undo(records: Sequence[Record], clock_skew: float) -> tuple[Sequence[Record], list[Delay]]:
    """The records with each held-up event moved back to the latest moment at which it can have happened."""
    events = [record for record in records if isinstance(record, Event) and not _is_consuls(record)]
    stamps = list(_stamps(events))
    moved: dict[float, float] = {}
    latest, index = float("inf"), 0  # of the frames after this one
    for arrival, frame in groupby(zip(reversed(events), reversed(stamps), strict=True), lambda e: e[0].at):
        indexes, moments = zip(*((event.index, stamp) for event, stamp in frame), strict=True)
        stamped = min(moments) + clock_skew + _COMMITTING
        at = stamped if arrival - stamped > _NOTABLE else arrival
        if at < latest:
            latest, index = at, max(indexes)
        elif max(indexes) <= index:  # its own may be stale, as that of a purge which we noted ourselves is
            at = latest = latest - 1e-6
        if at < arrival - 1e-5:
            moved[arrival] = at
    if not moved:
        return records, []
    corrected = [replace(r, at=moved[r.at]) if isinstance(r, Event) and r.at in moved else r for r in records]
    delays = [Delay(at, arrival) for arrival, at in moved.items()]
    return sorted(corrected, key=lambda record: record.at), delays


def _is_consuls(event: Event) -> bool:
    return isinstance(event, Service) and event.provider == "consul"


def _stamps(events: Sequence[Event]) -> Iterator[float]:
    """For each event, when the server made it. A stamp that an earlier event had too says nothing."""
    before: dict[str, float] = {}
    for event in events:
        if isinstance(event, Allocation):
            stamp = event.modified_at
            known = event.id in before or (event.live and event.status == "pending" and not event.marked)
        elif isinstance(event, NodeState):
            updated_at = event.last_drain.updated_at if event.last_drain else 0
            stamp, known = updated_at and updated_at + 1, event.id in before
        else:
            yield float("inf")
            continue
        yield stamp if stamp and known and stamp > before.get(event.id, 0) else float("inf")
        before[event.id] = stamp
