"""Each node's states, drains, record and events."""

from collections.abc import Iterable, Iterator

from drainproof.diff.fact import Fact, Steps
from drainproof.diff.facts.reading import Json, Reading, kind, once
from drainproof.history.drains import DrainSpan, due_at
from drainproof.history.lives import Life
from drainproof.history.records import DrainSpec, NodeState
from drainproof.model import drainer

_CLOSE = 10.0
_OF_HEARTBEATS = ("heartbeat", "registered")


def facts(reading: Reading) -> Iterator[Fact]:
    timeline = reading.timeline
    for node_id, states in timeline.nodes.items():
        name, draining = states[0].name, bool(states[-1].drain)
        drains = [drain for drain in timeline.drains if drain.node_id == node_id]
        course = once(map(_state, states))
        yield Fact("The states of a node", name, course, steady=reading.calm, growing=draining)
        statuses = once(state.status for state in states if state.status != "initializing")
        yield Fact("The statuses of a node", name, statuses, steady=False, growing=True)
        for number, drain in enumerate(drains, 1):
            yield from _drain(reading, drain, f"drain {number} of {name}")
        for source in "node", "nodes":
            if view := reading.view(source, node_id):
                yield from _shown(reading, view, name, f"/v1/{source}", states[-1])


def _state(node: NodeState) -> str:
    terms = f"draining with {_terms(node.drain)}" if node.drain else ""
    last = f"last drain {node.last_drain.status}" if node.last_drain else ""
    return ", ".join(filter(None, ["eligible" if node.eligible else "ineligible", terms, last]))


def _terms(spec: DrainSpec) -> str:
    limit = "force" if spec.force else "a deadline" if spec.deadline_at else "no deadline"
    return limit + " and ignore-system" * spec.ignore_system


def _drain(reading: Reading, drain: DrainSpan, name: str) -> Iterator[Fact]:
    for number, update in enumerate(drain.updates, 1):
        if update.drain and update.drain.deadline_at:
            terms, left = f"{name}, terms {number}", update.drain.deadline_at - update.at
            yield Fact("The time until a drain's deadline", terms, left, steady=False)
            if left > 90:
                yield Fact("The minutes until a distant deadline", terms, (str(round(left / 60)),))
    records = [state.last_drain for state in (*drain.updates, drain.end) if state and state.last_drain]
    for record in {record.status: record for record in records}.values():
        meta = (f"meta {key}={reading.plain(value)}" for key, value in sorted(record.meta.items()))
        accessor = ["an accessor"] if record.accessor_id else []
        of = f"{name}, when {record.status}"
        yield Fact("The record of a drain", of, (*accessor, *meta), steady=reading.calm)
    if drain.end and drain.completed:
        cause = "its deadline or force" if drain.deadline_reached else "an empty node"
        lives = reading.timeline.lives_in(drain)
        steady = reading.calm and not _is_close(drain, lives)
        yield Fact("What completed a drain", name, (cause,), steady=steady)
        for life in lives:
            if left_as := _left_as(life, drain, drain.end.at):
                about = f"What had become of a {kind(life)} allocation when its node's drain completed"
                of = f"{reading.group(life)} in {name}"
                yield Fact(about, of, left_as, steady=steady, job_id=life.placed.job_id)


def _is_close(drain: DrainSpan, lives: list[Life]) -> bool:
    """Whether its node was about to be empty as its time ran out, so that either could have come first."""
    ends = (life.ended.at if life.ended else float("inf") for life in drainer.awaited(lives))
    empty_at, due = max([drain.start.at, *ends]), due_at(drain.updates[-1])
    held = any(life.drained and life.drained.at >= due for life in drainer.awaited(lives))
    return not held and abs(due - empty_at) < _CLOSE


def _left_as(life: Life, drain: DrainSpan, moment: float) -> Steps:
    before, state = life.state_at(drain.start.at), life.state_at(moment)
    if not (before and state and before.live):
        return ()
    if drainer.goes_last(life.job) or drain.deadline_reached:  # then its stop races with the completion
        return ("marked" if state.marked else "not marked",)
    return ("marked" if state.marked else "not marked", "ended" if state.ended else "not ended")


def _shown(reading: Reading, view: Json, name: str, where: str, last: NodeState) -> Iterator[Fact]:
    draining = bool(view.get("DrainStrategy") or view.get("Drain"))
    # The drain may have ended, or the node have gone down, in the moment after the scenario did.
    when = f"{name}, {view.get('Status')}" + (" and draining" if last.drain else "")
    if draining == bool(last.drain) or last.at < reading.timeline.end.at - 1:
        shown = reading.fields(view, without=("ID", "Events", "Deadline"))
        yield Fact("What the API says of a node", f"{when}, at {where}", shown, steady=reading.calm)
    events = [e for e in view.get("Events", ()) if e.get("Subsystem") in ("Drain", "Cluster")]
    for event in events:
        message = reading.plain(event.get("Message", ""))
        # A drain may be completed twice, and only one of the events says why.
        details = reading.fields(event, without=("Message", "Details" * ("complete" in message)))
        yield Fact(f"The node event “{message}”", name, details)
    messages = [reading.plain(event.get("Message", "")) for event in events]
    if events and len(view["Events"]) < 10:  # Nomad keeps ten
        steps = _without_echoes(m for m in messages if not any(word in m for word in _OF_HEARTBEATS))
        yield Fact("The events of a node", name, steps, steady=reading.calm, growing=draining)
        beats = tuple(sorted({m for m in messages if m not in steps}))
        yield Fact("The events of a node's heartbeats", name, beats, steady=False)


def _without_echoes(messages: Iterable[str]) -> Steps:
    """The drainer can complete one drain twice, and something else may come in between."""
    kept, completed = [], False
    for message in messages:
        if not (completed and "complete" in message):
            kept.append(message)
        completed = "complete" in message or (completed and "strategy set" not in message)
    return once(kept)
