"""What changes a node, and how. nomad/state/state_store.go: updateNodeDrainImpl, upsertNodeTxn

A client that registers again keeps its node's eligibility, its drain, and the record of its last drain.
"""

from typing import Literal

from drainproof.history import actions
from drainproof.history.records import Action, NodeState

Change = Literal["began", "changed", "cancelled", "vanished", "record", "reopened", "closed"]

SELF_DRAIN = "shutting down"  # the message of a client's own drain. client/drain.go: DrainSelf
# The servers close a node on which too many plans fail. nomad/fsm.go: handleNodePlanRejections
CLOSED_FOR_REJECTIONS = "due to multiple plan rejections"


def drain_change(before: NodeState, after: NodeState) -> Change | None:
    """None if its drain is as it was, or has completed."""
    was, now = (state.last_drain and state.last_drain.status for state in (before, after))
    if after.drain:
        if now != "draining":
            return "record"
        return None if after.drain == before.drain else "changed" if before.drain else "began"
    if before.drain:
        return None if now == "complete" else "cancelled" if now == "canceled" else "vanished"
    return None if now == was else "record"


def eligibility_change(before: NodeState, after: NodeState) -> Change | None:
    """None also where a drain closes it."""
    if after.eligible == before.eligible or after.drain:
        return None
    return "reopened" if after.eligible else "closed"


def may_cause(asked: actions.Asked) -> tuple[Change, ...]:
    match asked:
        case actions.Drain():
            return "began", "changed"
        case actions.CancelDrain():
            return ("cancelled",) if asked.keep_ineligible else ("cancelled", "reopened")
        case actions.MakeEligible():
            return ("reopened",)
        case actions.MakeIneligible():
            return ("closed",)
    return ()


def is_as_asked(action: Action, before: NodeState, state: NodeState, skew: float) -> bool:
    """A deadline counts from the latest request, not from the first. nomad/node_endpoint.go: UpdateDrain"""
    match asked := action.asked:
        case actions.Drain() if state.drain:
            if (state.drain.force, state.drain.ignore_system) != (asked.force, asked.ignore_system):
                return False
            if asked.force or not asked.deadline or not state.drain.deadline_at:
                return (asked.force or not asked.deadline) == (not state.drain.deadline_at)
            return action.at - skew <= state.drain.deadline_at - asked.deadline <= state.at + skew
        case actions.CancelDrain():
            return not state.drain and state.eligible == (before.eligible or not asked.keep_ineligible)
        case actions.MakeEligible() | actions.MakeIneligible():
            return state.eligible == isinstance(asked, actions.MakeEligible)
    return False
