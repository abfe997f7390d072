"""Causes in an agent's own life: its heartbeats, its shutdown, and its crashes."""

from itertools import pairwise

from drainproof.history.records import Action, AgentNote, Fault
from drainproof.judging.causes.base import Case, cause

_SHUTTING_DOWN = "shutting down"  # the message of a client's own drain
_JUST_BEFORE = 2.0


def _around_the_panic(case: Case) -> tuple[float, float]:
    """A panic has no time of its own. It has that of the last line in the log, and came before the end."""
    logged_at = min((note.at for note in case.finding.evidence if isinstance(note, AgentNote)), default=0)
    return logged_at - case.timeline.allow(_JUST_BEFORE), case.timeline.end.at


@cause
def job_just_purged(case: Case) -> bool:
    actions = case.timeline.between(Action, *_around_the_panic(case))
    return any(action.name == "purge" or "-purge" in action.target for action in actions)


@cause
def scheduler_just_resumed(case: Case) -> bool:
    return any(f.name == "resume-scheduler" for f in case.timeline.between(Fault, *_around_the_panic(case)))


@cause
def down_again_at_once(case: Case) -> bool:
    """A node that had come back was down again sooner than any heartbeat can be missed."""
    return any(
        (down.status, back.status, again.status) == ("down", "ready", "down") and again.at - back.at < 1
        for states in case.timeline.nodes.values()
        for (down, back), (_, again) in pairwise(pairwise(states))
    )


@cause
def services_dropped_with_the_node(case: Case) -> bool:
    """A live allocation's service was removed in the very entry that marked its node down."""
    nodes = case.timeline.nodes
    return any(
        state.status == "down" and state.index == life.deregistered.index
        for life in case.suspects
        if life.deregistered and life.last.live
        for state in nodes[life.placed.node_id]
    )


@cause
def self_drain_not_forced(case: Case) -> bool:
    """The client asked for its own drain, and left force out of the request."""
    return any(
        (last := drain.start.last_drain)
        and last.meta.get("message") == _SHUTTING_DOWN
        and not drain.spec.force
        for drain in case.timeline.drains
    )


@cause
def left_after_five_seconds(case: Case) -> bool:
    """The client's own drain was still running, and the scenario saw it gone 5 s after it began."""
    timeline = case.timeline
    return any(
        not d.end and 4.5 < timeline.end.at - d.start.at < 5 + timeline.allow(2) for d in timeline.drains
    )


@cause
def sigpipe_during_self_drain(case: Case) -> bool:
    """From outside, or from the pipe of an executor that exits as the drain stops its task."""
    timeline = case.timeline
    sent = any(fault.detail == "SIGPIPE" for fault in timeline.all(Fault))
    stopped = any(life.stopped for drain in timeline.drains for life in timeline.lives_in(drain))
    return bool(timeline.drains) and (sent or stopped)
