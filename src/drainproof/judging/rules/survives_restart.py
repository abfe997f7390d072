from collections.abc import Iterator
from itertools import pairwise

from drainproof.history import actions
from drainproof.history.lives import Life
from drainproof.history.outages import Outage
from drainproof.history.records import Action, Fault, NodeState, Record
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.model import stopping

# Task events for a failure of the client's own, as against the task's.
_NOT_RESTORED = ("Setup Failure", "Failed Restoring Task")
_ASKS = (actions.MakeEligible, actions.CancelDrain, actions.Cli)


@rule(
    "survives-restart",
    "a client's restart changes no promise: its node stays closed, its tasks run on, and its stops go on",
    traits={"fault": ("reopened", "drain-lost", "task-ended", "task-restarted", "stop-forgotten")},
)
def survives_restart(timeline: Timeline) -> Iterator[Observation]:
    """From the client's stop until it has recovered, unless the servers gave it up as down meanwhile.

    Tasks are judged only on the local backend, where they outlive their agent as they do on a real host.
    """
    for start in timeline.all(Fault):
        if start.name != "start" or not start.agent:
            continue
        for outage in timeline.outages_during(start.at, start.at):
            for node_id in timeline.ids_of(start.agent) if outage.agent == start.agent else ():
                states = timeline.node_during(node_id, outage.start, outage.end)
                yield from _judge_node(timeline, start, outage, states)
                if timeline.header.backend == "local" and all(state.status == "ready" for state in states):
                    for life in timeline.lives_on(node_id, outage.start):
                        yield from _judge_tasks(timeline, start, outage, life)


def _judge_node(
    timeline: Timeline, start: Fault, outage: Outage, states: list[NodeState]
) -> Iterator[Observation]:
    for before, after in pairwise(states):
        # A client that drains itself changes its node too, perhaps between a request and its effect.
        if any(timeline.asked(kind, min(before.at, outage.start), after.at) for kind in _ASKS):
            continue
        if "purged" in (before.status, after.status):
            continue
        completed = after.last_drain and after.last_drain.status == "complete"
        if before.drain and not after.drain and not completed:
            yield Violation(
                f"{after.name} lost its drain as its client restarted",
                [before, start, after],
                {"fault": "drain-lost"},
            )
        elif after.eligible and not before.eligible:
            yield Violation(
                f"{after.name} became eligible as its client restarted",
                [before, start, after],
                {"fault": "reopened"},
            )
    if states and not states[0].eligible and not states[-1].eligible:
        yield HELD


def _all_speak(life: Life) -> bool:
    """Without a task's notes, it may have ended by itself and taken the others with it."""
    return all(task.notes for task in life.tasks.values() if task.started_at)


def _judge_tasks(timeline: Timeline, start: Fault, outage: Outage, life: Life) -> Iterator[Observation]:
    state = life.state_at(outage.start)
    if not state or state.status != "running" or life.prodded or life.ever_prodded_by_hand or life.lost:
        return
    label, stop = timeline.label(state.id), life.stopped
    told_at = stop.modified_at - timeline.header.clock_skew if stop else float("inf")
    if life.last.status == "removed":  # a purge has no stamp, and the client may hear of it before we do
        asked = timeline.between(Action, state.at, life.last.at)
        purges = (a.at for a in asked if isinstance(a.asked, actions.Purge) and a.target == state.job_id)
        told_at = min([told_at, life.ended.at if life.ended else told_at, *purges])
    until = min(outage.end, timeline.end.at)

    def broken(
        fault: str, message: str, *evidence: Record | None, late: tuple[float, float] | None = None
    ) -> Violation:
        return Violation(
            f"after {start.agent} restarted, {label} {message}",
            [start, *evidence],
            {"fault": fault},
            late,
            lives=[life],
        )

    last: dict[str, str] = {}
    ended_by_itself = False  # then the client may stop or restart the rest
    for note in life.notes:
        during = start.at < note.at < until and not ended_by_itself
        unasked = note.at < told_at and not life.last.timed_out
        if note.what == "signal" and during and unasked and _all_speak(life):
            yield broken("task-ended", "had its task stopped, which nobody had asked for", note, life.ended)
            return
        if note.what == "start" and during and note.task in last and note.at > told_at + timeline.allow(1):
            yield broken(
                "task-restarted", "started its task again, although it had been told to stop", stop, note
            )
            return
        ended_by_itself |= note.what == "exit" and last.get(note.task) == "start" and note.at > outage.start
        if note.what in ("start", "signal", "exit"):
            last[note.task] = note.what
    failures = {task.reported.failure for task in life.tasks.values()}.intersection(_NOT_RESTORED)
    if failures and life.ended and start.at < life.ended.at < until:
        yield broken("task-ended", f"failed: {min(failures)}", life.ended)
    elif stop and stop.at < outage.end:
        longest = max((stopping.longest(g, timeline.header.max_kill_timeout) for g in life.groups), default=0)
        due = timeline.due(outage.end, longest, node_id=state.node_id)
        busy = not all(map(stopping.is_bounded, life.groups))
        overdue = (life.ended.at if life.ended else timeline.end.at) > due and not busy
        yield (
            broken(
                "stop-forgotten", "did not end, although it had been told to stop", stop, late=(start.at, due)
            )
            if overdue
            else HELD
        )
    elif timeline.end.at > start.at + timeline.allow(2):
        yield HELD
