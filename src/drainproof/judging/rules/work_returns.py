from collections.abc import Iterator

from drainproof.history import replacements
from drainproof.history.lives import Life
from drainproof.history.records import JobState, NodeState, Room
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.model.timers import UNBLOCKED


@rule("work-returns", "drained work runs again once there is room for it", traits={"job_type": JOB_TYPES})
def work_returns(timeline: Timeline) -> Iterator[Observation]:
    """At the end, a group that a drain took from has its count, and a system job is back on a reopened node.

    Or else the scheduler, asked in a dry run, finds no room, or the room may be too new. Except a job that
    has been stopped, and allocations that were lost or ended unasked.
    """
    rooms = {(room.namespace, room.job_id, room.group, room.node_id): room for room in timeline.all(Room)}
    changed_at = _last_change(timeline)
    for lives in replacements.drained_groups(timeline):
        old = replacements.last_drained(lives)
        node = old.placed.node_id if old.job_type == "system" else ""
        room = rooms.get((*old.placed.job_key, old.placed.group, node))
        if not (missing := replacements.missing(lives)):
            if any(life.started_at and _is_later(life, old) for life in lives):
                yield HELD
        elif (
            room
            and room.fits
            and room.at > (due := timeline.due(changed_at, timeline.allow(UNBLOCKED), scheduler=True))
        ):
            where = f" on {timeline.node_name(node)}" if node else ""
            reopened = max((states[-1] for states in timeline.nodes.values()), key=lambda state: state.at)
            yield Violation(
                f"{old.placed.job_id}.{old.placed.group} still lacked {missing} allocation(s){where} after a "
                f"drain, although there had been room for {room.at - changed_at:.1f} s",
                [old.marked, old.ended, reopened, room],
                {"job_type": old.job_type},
                late=(changed_at, due),
                lives=[old],
            )


def _is_later(life: Life, old: Life) -> bool:
    return bool(old.marked and life.placed.at >= old.marked.at)


def _last_change(timeline: Timeline) -> float:
    """Since when the room has been what the dry run found."""
    allocations = (
        moment.at
        for life in timeline.lives.values()
        for moment in (life.placed, life.stopped, life.ended)
        if moment
    )
    others = (records[-1].at for records in (timeline.all(NodeState), timeline.all(JobState)) if records)
    return max([*allocations, *others], default=0.0)
