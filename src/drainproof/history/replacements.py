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
                replaced = [old for old in waiting if _replaces(new, old, lives)]
                yield from ((old, new) for old in replaced)
                # The rest are out of the running once a later allocation has filled the slot.
                waiting = [old for old in waiting if old.marked and old.marked.at > new.placed.at]
            if new.marked and not new.lost:
                waiting.append(new)


def _replaces(new: Life, old: Life, slot: list[Life]) -> bool:
    if not old.marked or new.placed.found or new.placed.at < old.marked.at:
        return False
    if new.placed.previous_id == old.placed.id:
        return True
    if old.marked.canary and new.placed.previous_id:  # it shares a name with the one that it was to succeed
        return False
    if any(_was_promoted_over(other, old) for other in slot):  # so that one has its place
        return False
    if not (old.job and new.job) or old.purged_before(new.placed.at):
        return False
    return new.job.version == old.jobs_until(old.marked.at)[-1].version


def _was_promoted_over(canary: Life, old: Life) -> bool:
    if not (canary.placed.canary and old.stopped and old.placed.at < canary.placed.at):
        return False
    promoted = canary.first(lambda state: state.live and not state.canary)
    return promoted is not None and promoted.at <= old.stopped.at


def of_disks(timeline: Timeline) -> list[tuple[Life, Life]]:
    """The moves in which a disk was to follow its allocation to another node."""
    return [
        (old, new)
        for old, new in of_marked(timeline)
        if old.started_at and old.placed.node_id != new.placed.node_id
        if all(group.migrates_disk for group in (*old.groups, *new.groups))
    ]
