from collections.abc import Iterator

from drainproof.history import actions, requests
from drainproof.history.records import AgentNote, Fault, NodeState
from drainproof.history.requests import Request
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Unjudged, Violation, rule
from drainproof.model import nodes
from drainproof.model.timers import MISSED

_ROUNDING = 0.05  # of the times in a request and in an event


@rule(
    "nodes-obey",
    "a drain has the terms that were asked for, and a node is cancelled, closed or reopened when asked",
    traits={"request": ("drain", "cancel-drain", "make-eligible", "make-ineligible", "return")},
)
def nodes_obey(timeline: Timeline) -> Iterator[Observation]:
    """For each request that Nomad said it had carried out, by the time of the next for that node."""
    if timeline.header.watched and timeline.drains:
        yield Unjudged("whether each drain had the terms that were asked for")
    for name, asked in requests.of_nodes(timeline).items():
        for request in asked:
            if request.answered and nodes.may_cause(request.action.asked):
                yield from _judge(timeline, name, request)
    for fault in timeline.all(Fault):
        if fault.name in ("start", "thaw", "reconnect"):
            for node_id in timeline.ids_of(fault.agent or ""):
                yield from _judge_return(timeline, fault, node_id)


def _judge_return(timeline: Timeline, fault: Fault, node_id: str) -> Iterator[Observation]:
    """A client that is back asks for its node to be ready again."""
    due = timeline.due(fault.at, timeline.allow(MISSED), node_id=node_id)
    states = timeline.node_during(node_id, fault.at, due)
    crashed = any(n.agent == fault.agent and n.what in ("panic", "exit") for n in timeline.all(AgentNote))
    if any(state.status in ("ready", "purged") for state in states):
        yield HELD
    elif states and timeline.end.at > due and not crashed:
        message = (
            f"{fault.agent} was still {states[-1].status} {due - fault.at:.1f} s after its client was back"
        )
        yield Violation(message, [fault, states[-1]], {"request": "return"}, (fault.at, due))


def _judge(timeline: Timeline, name: str, request: Request) -> Iterator[Observation]:
    action, skew = request.action, timeline.header.clock_skew + _ROUNDING
    each = (timeline.node_during(node, action.at, request.until) for node in timeline.ids_of(name))
    states = max(each, key=lambda states: states[-1].at if states else 0, default=[])
    if any(nodes.is_as_asked(action, states[0], state, skew) for state in states):
        yield HELD
    elif states and not _may_have_failed(timeline, request, states):
        shown = next((state for state in states[1:] if state.drain), states[-1])
        yield Violation(
            f"{name} was {_told(action.asked)}, but was {_found(shown)}",
            [action, shown],
            {"request": action.name},
        )


def _may_have_failed(timeline: Timeline, request: Request, states: list[NodeState]) -> bool:
    cut_off = timeline.end.how == "inconclusive" and timeline.end.at < request.until
    unrecorded = timeline.header.hides_stops_by_hand and len(states) == 1  # format 1 has no refusals
    return cut_off or unrecorded or any(state.status == "purged" for state in states)


def _told(asked: actions.Asked) -> str:
    match asked:
        case actions.Drain():
            return f"told to drain {_terms(asked.force, asked.deadline, asked.ignore_system)}"
        case actions.CancelDrain():
            return f"told to stop draining and {'stay closed' if asked.keep_ineligible else 'reopen'}"
    return "reopened" if isinstance(asked, actions.MakeEligible) else "closed"


def _found(state: NodeState) -> str:
    if drain := state.drain:
        deadline = drain.deadline_at and drain.deadline_at - state.at
        return f"draining {_terms(drain.force, deadline, drain.ignore_system)}"
    return "eligible" if state.eligible else "ineligible"


def _terms(force: bool, deadline: float | None, ignore_system: bool) -> str:
    pace = "by force" if force else f"within {deadline:.1f} s" if deadline else "with no deadline"
    return f"{pace}, ignoring system jobs" if ignore_system else pace
