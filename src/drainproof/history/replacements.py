"""Which allocation took the place of which. Nomad does not always link the two."""

from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.timeline import Timeline


def namesakes(timeline: Timeline) -> list[list[Life]]:
    """The allocations that have filled each of the jobs' slots, oldest first."""
    slots: dict[object, list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        node = life.placed.node_id if life.job_type in ("system", "sysbatch") else ""
        slots[life.placed.job_key, life.placed.name, node].append(life)
    return list(slots.values())


def of_marked(timeline: Timeline) -> Iterator[tuple[Life, Life]]:
    """Each allocation that was marked for migration, with the first replacement of it that started."""
    for lives in namesakes(timeline):
        waiting: list[Life] = []
        for new in lives:
            if new.started_at and not new.placed.canary:
                replaced = [old for old in waiting if _replaces(new, old)]
                yield from ((old, new) for old in replaced)
                # The rest are out of the running once a later allocation has filled the slot.
                waiting = [old for old in waiting if old.marked and old.marked.at > new.placed.at]
            if new.marked and not new.lost:
                waiting.append(new)


def _replaces(new: Life, old: Life) -> bool:
    if not old.marked or new.placed.found or new.placed.at < old.marked.at:
        return False
    return new.placed.previous_id == old.placed.id or same_job(old, new)


def same_job(old: Life, new: Life) -> bool:
    """Whether the job was neither changed nor purged between their placements."""
    return bool(
        new.job and old.job and new.job.version == old.job.version and not old.purged_before(new.placed.at)
    )


def of_disks(timeline: Timeline) -> list[tuple[Life, Life]]:
    """The moves in which a disk was to follow its allocation to another node."""
    return [
        (old, new)
        for old, new in of_marked(timeline)
        if old.started_at and old.placed.node_id != new.placed.node_id
        if all(group.migrates_disk for group in (*old.groups, *new.groups))
    ]


def drained_groups(timeline: Timeline) -> list[list[Life]]:
    """The allocations of each group that has to keep running and of which a drain took one.

    For a system job, each node's are a group of their own.
    """
    groups: dict[object, list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        if life.job_type in ("service", "system"):
            node = life.placed.node_id if life.job_type == "system" else ""
            groups[life.placed.job_key, life.placed.group, node].append(life)
    return [lives for lives in groups.values() if any(life.drained and life.stopped for life in lives)]


def missing(lives: list[Life]) -> int:
    """How many allocations such a group lacks at the end, not counting those that went by themselves."""
    job = lives[0].job_states[-1]
    group = job.groups.get(lives[0].placed.group)
    if job.stopped or not group:
        return 0
    others = sum(life.last.live or (_went_by_itself(life) and not life.marked) for life in lives)
    return max((1 if job.type == "system" else group.count) - others, 0)


def _went_by_itself(life: Life) -> bool:
    last = life.last
    return bool(life.lost) or last.status == "failed" or (last.desired, last.status) == ("run", "complete")


def unreplaced(timeline: Timeline) -> list[Life]:
    """Of each group that lacks an allocation at the end, the last one that was drained."""
    return [last_drained(lives) for lives in drained_groups(timeline) if missing(lives)]


def last_drained(lives: list[Life]) -> Life:
    stops = ((life.stopped.at, life) for life in lives if life.drained and life.stopped)
    return max(stops, key=lambda stop: stop[0])[1]
