from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

from drainproof.history import actions, requests
from drainproof.history.records import Action, AgentNote, Fault, NodeState
from drainproof.history.requests import Request
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Unjudged, Violation, rule
from drainproof.model import nodes
from drainproof.model.nodes import Change
from drainproof.model.timers import MISSED

_SAID: dict[Change, str] = {
    "began": "began to drain",
    "changed": "had the terms of its drain changed",
    "cancelled": "had its drain cancelled",
    "vanished": "lost its drain, which had neither completed nor been cancelled",
    "record": "had the record of its last drain changed",
    "reopened": "became eligible",
    "closed": "became ineligible",
}
_COMMANDS: dict[Change, tuple[str, ...]] = {
    "began": ("drain enable",),
    "changed": ("drain enable",),
    "cancelled": ("drain disable",),
    "reopened": ("drain disable", "eligibility enable"),
    "closed": ("eligibility disable",),
}


@rule(
    "nodes-change-for-a-reason",
    "a drain begins, changes or ends early, and a node closes, reopens or goes down, only for a reason",
    traits={"change": (*get_args(Change), "down", "up", "purged")},
)
def nodes_change_for_a_reason(timeline: Timeline) -> Iterator[Observation]:
    """Each request explains one change. A client may drain itself once it has been told to stop.

    On a cluster that is not ours, others ask and faults come unseen. There only what no request can do is
    held against Nomad.
    """
    asked = requests.of_nodes(timeline)
    for node_id, states in timeline.nodes.items():
        unspent = [r for name, each in asked.items() if node_id in timeline.ids_of(name) for r in each]
        for before, after in pairwise(states):
            if not after.found:
                yield from _judge_status(timeline, before, after)
                if not _starts_afresh(timeline, before, after):
                    yield from _judge_settings(timeline, before, after, unspent)


def _starts_afresh(timeline: Timeline, before: NodeState, after: NodeState) -> bool:
    """The servers had forgotten it, perhaps without an event."""
    collected = before.status == "down" and not after.last_drain and _collections(timeline, before, after)
    return "purged" in (before.status, after.status) or collected


def _collections(timeline: Timeline, before: NodeState, after: NodeState) -> bool:
    forced = any(f.name == "gc" for f in timeline.between(Fault, before.at - timeline.allow(1), after.at))
    return (
        forced or not timeline.header.ours or bool(requests.commands(timeline, "system gc", until=after.at))
    )


def _judge_settings(
    timeline: Timeline, before: NodeState, after: NodeState, unspent: list[Request]
) -> Iterator[Observation]:
    changes = [c for c in (nodes.drain_change(before, after), nodes.eligibility_change(before, after)) if c]
    if not changes:
        return
    its_own = changes[0] == "began" and _drains_itself(timeline, after)  # which may overtake a request
    request = next((r for r in unspent if _explains(r, changes, after) and not its_own), None)
    if request:
        unspent.remove(request)
    if request or all(_has_other_reason(timeline, change, after) for change in changes):
        yield HELD
        return
    under_way = [r for r in unspent if _explains(r, changes[:1], after)]
    change = changes[-1] if under_way else changes[0]
    if change not in _COMMANDS:
        yield Violation(f"{after.name} {_SAID[change]}", [before, after], {"change": change})
    elif timeline.header.ours and not _is_left_to_others(timeline, after):
        message = f"{after.name} {_SAID[change]}, which nobody had asked for"
        yield Violation(message, [before, *(r.action for r in under_way), after], {"change": change})
    else:
        yield Unjudged("whether someone asked for each change to a node")


def _explains(request: Request, changes: list[Change], state: NodeState) -> bool:
    under_way = request.action.at <= state.at <= request.until
    return under_way and set(changes) <= set(nodes.may_cause(request.action.asked))


def _has_other_reason(timeline: Timeline, change: Change, state: NodeState) -> bool:
    if change not in _COMMANDS:
        return False
    if change == "closed" and nodes.CLOSED_FOR_REJECTIONS in state.latest_event:
        return True
    if change in ("began", "changed") and _drains_itself(timeline, state):
        return True
    commands = requests.commands(timeline, "node drain", "node eligibility", until=state.at)
    return any(_may_have_asked(command, change, state) for command in commands)


def _is_left_to_others(timeline: Timeline, state: NodeState) -> bool:
    """The scenario expects a drain that none of its own commands or clients starts, as from a task."""
    expected = (expectation.node for expectation in timeline.asked(actions.ExpectDrain, end=state.at))
    return any(state.id in timeline.ids_of(name) for name in expected) and not any(
        _has_other_reason(timeline, "began", drain.start)
        for drain in timeline.drains_between(state.id, 0, state.at)
    )


def _drains_itself(timeline: Timeline, state: NodeState) -> bool:
    faults = [f.name for f in timeline.between(Fault, 0, state.at) if f.agent == state.name]
    since_its_start = faults[len(faults) - [*faults[::-1], "start"].index("start") :]
    said_so = bool(state.last_drain and state.last_drain.meta.get("message") == nodes.SELF_DRAIN)
    return said_so and bool({"stop", "signal"} & {*since_its_start})


def _may_have_asked(command: Action, change: Change, state: NodeState) -> bool:
    noun, verb, *rest = command.target.split()
    flags = {word.lstrip("-").partition("=")[0] for word in rest if word.startswith("-")}
    aimed_here = "self" in flags or any(state.id.startswith(word.lower()) for word in rest)
    return noun != "node" or (aimed_here and any(f"{verb} {flag}" in _COMMANDS[change] for flag in flags))


def _judge_status(timeline: Timeline, before: NodeState, after: NodeState) -> Iterator[Observation]:
    if after.status == before.status:
        return
    if not timeline.header.ours:
        yield Unjudged("whether a node that went down or came back had reason to")
    elif after.status == "purged":
        asked = [purge.node for purge in timeline.asked(actions.PurgeNode, end=after.at)]
        if after.name in asked or requests.commands(timeline, until=after.at):
            yield HELD
        elif not (before.status == "down" and _collections(timeline, before, after)):
            message = f"{after.name} was forgotten, which nobody had asked for"
            yield Violation(message, [before, after], {"change": "purged"})
    elif before.status == "ready":
        if _may_have_missed_heartbeats(timeline, after):
            yield HELD
        else:
            message = f"{after.name} was marked {after.status}, although nothing was wrong with its client"
            yield Violation(message, [before, after], {"change": "down"}, (after.at - MISSED, after.at))
    elif after.status == "ready" and _is_dead(timeline, after):
        message = f"{after.name} was marked ready, although its client had been killed"
        yield Violation(message, [before, after], {"change": "up"})


def _may_have_missed_heartbeats(timeline: Timeline, state: NodeState) -> bool:
    """A server that starts gives every client five minutes. nomad/heartbeat.go: initializeHeartbeatTimers"""
    header, faults = timeline.header, timeline.between(Fault, 0, state.at)
    hung = any(f.agent in header.servers and f.name in ("freeze", "cut-off") for f in faults)
    ended = (n for n in timeline.all(AgentNote) if n.agent == state.name and n.what in ("panic", "exit"))
    return (
        timeline.client_was_out(state.id, state.at, state.at)
        or ((hung or len(header.servers) > 1) and timeline.servers_were_out(state.at - MISSED, state.at))
        or any((fault.name, fault.agent) == ("signal", state.name) for fault in faults)
        or any(s.status == "purged" for s in timeline.node_during(state.id, state.at - MISSED, state.at))
        or any(ended)
    )


def _is_dead(timeline: Timeline, state: NodeState) -> bool:
    faults = [f for f in timeline.between(Fault, 0, state.at) if f.agent == state.name]
    last = faults[-1] if faults else None
    return bool(last and last.name == "kill" and state.at > timeline.due(last.at, timeline.allow(2)))
