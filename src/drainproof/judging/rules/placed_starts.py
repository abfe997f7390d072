import math
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.outages import Outage
from drainproof.history.records import Allocation, CsiNote
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Unjudged, Violation, rule
from drainproof.model.timers import CLAIM_RETRY, HEALTHY_DEADLINE, TAKEN_UP, WATCH_RETRY

_STAGES = {
    "not-taken-up": "it had nothing left to wait for",
    "not-started": "it had nothing left to wait for",
    "not-reported": "its task had started",
}


@rule(
    "placed-starts",
    "what is placed starts, once what it waits for has ended",
    traits={"stage": tuple(_STAGES), "job_type": JOB_TYPES},
)
def placed_starts(timeline: Timeline) -> Iterator[Observation]:
    """Its client soon begins to prepare it. Disks, images and templates may take five minutes.

    Faults of the servers, of its client and of its predecessor's excuse lateness while they last.
    """
    calls = [note.at for note in timeline.all(CsiNote) if note.call != "Probe"]
    for life in timeline.lives.values():
        if not life.placed.found:
            yield from _judge(timeline, life, calls)


def _judge(timeline: Timeline, life: Life, calls: list[float]) -> Iterator[Observation]:
    placed, old = life.placed, timeline.lives.get(life.placed.previous_id or "")
    over = life.first(lambda state: not state.live or state.status != "pending")
    reported = life.first(lambda state: any(task.state != "pending" for task in state.tasks.values()))
    reported_at = min([timeline.end.at, *(event.at for event in (over, reported) if event)])
    started_at = min(max(life.started_at or math.inf, placed.at), reported_at)
    taken_up = life.first(lambda state: state.tasks)
    free_at = max([placed.at, *(_gone_at(other) for other in _awaited(timeline, life))])
    patience = timeline.allow(TAKEN_UP)
    if earlier := [at for at in calls if at < started_at]:  # it may be waiting for a volume
        free_at, patience = max(free_at, earlier[-1]), patience + CLAIM_RETRY
    if old and any(
        _cuts_off(timeline, placed, out) for out in timeline.outages_during(placed.at, free_at + 1)
    ):
        patience += WATCH_RETRY
    copying = HEALTHY_DEADLINE * any(group.migrates_disk for group in life.groups if old)
    source = timeline.node_name(old.placed.node_id) if old else None

    stages = {
        "not-taken-up": (free_at, min(taken_up.at if taken_up else math.inf, started_at), patience + copying),
        "not-started": (free_at, started_at, patience + HEALTHY_DEADLINE),
        "not-reported": (started_at, reported_at, timeline.allow(TAKEN_UP) + timeline.header.clock_skew),
    }
    for stage, (since, until, seconds) in stages.items():
        if until > (due := timeline.due(since, seconds, node_id=placed.node_id, agent=source)):
            if not timeline.header.ours:  # disks may be large, and volumes unseen
                yield Unjudged("why an allocation took long to start")
                return
            yield Violation(
                f"{timeline.label(placed.id)} was still pending on {timeline.node_name(placed.node_id)} "
                f"{until - since:.1f} s after {_STAGES[stage]}",
                [placed, old.ended if old else None, over],
                {"stage": stage, "job_type": life.job_type},
                late=(since, due),
                lives=[life],
            )
            return
    if life.started_at:
        yield HELD


def _cuts_off(timeline: Timeline, placed: Allocation, outage: Outage) -> bool:
    return outage.scope == "servers" or outage.agent == timeline.node_name(placed.node_id)


def _awaited(timeline: Timeline, life: Life) -> list[Life]:
    """The one that it replaces, and those that it preempts. client/allocwatcher/alloc_watcher.go"""
    placed = life.placed
    neighbours = timeline.lives_on(placed.node_id, placed.at) if timeline.header.ours else []
    evicted = [other for other in neighbours if other.stopped and other.stopped.desired == "evict"]
    return [*filter(None, [timeline.lives.get(placed.previous_id or "")]), *evicted]


def _gone_at(life: Life) -> float:
    return max(life.ended.at, life.last_alive_at or 0) if life.ended else math.inf
