"""What became of each allocation and why, and what took its place."""

from collections.abc import Iterator
from functools import partial

from drainproof.diff.fact import Fact
from drainproof.diff.facts.reading import Reading, kind, once, role, yes
from drainproof.history.lives import Life


def facts(reading: Reading) -> Iterator[Fact]:
    for life in reading.lives:
        yield from _fate(reading, life)
        yield from _services(reading, life)
        if old := reading.timeline.lives.get(life.placed.previous_id or ""):
            yield from _replacement(reading, old, life)


def _fate(reading: Reading, life: Life) -> Iterator[Fact]:
    who, last = role(life), life.last
    fact = partial(Fact, of=reading.group(life), steady=reading.calm, job_id=last.job_id)
    if life.stopped:
        yield fact(f"The desired status of {who}", value=once(state.desired for state in life.states))
        if reason := life.stopped.why_stopped:
            contested = life.marked and life.job_states[-1].version  # an update and a drain race for it
            steady = reading.calm and not contested
            yield fact(f"The reason for stopping {who}", value=(reading.plain(reason),), steady=steady)
        plan = [new for new in reading.successors[last.id] if new.placed.index == life.stopped.index]
        yield fact(f"The number of replacements that are placed with the stop of {who}", value=len(plan))
    if life.marked and life.stopped:
        yield fact(f"Whether {who} stays marked", value=yes(last.marked))
    if (count := len(reading.successors[last.id])) and life.marked:
        yield fact(f"The number of replacements of {who}", value=count)
    if life.ended and life.started_at and last.status != "removed":
        statuses = once(state.status for state in life.states if state.at >= life.ended.at)
        yield fact(f"The last status of {who}", value=statuses, growing=statuses == ("lost",))
    if (view := reading.view("allocations", last.id)) and view.get("ClientStatus") == last.status:
        status = f"{reading.group(life)}, {last.status}"
        if last.status != "pending":
            said = (reading.plain(view.get("ClientDescription", "")),)
            yield fact(f"The description of an allocation that is {last.status}", of=status, value=said)
        if life.stopped and view.get("DesiredStatus") == last.desired:
            shown = {name: bool(view.get(name)) for name in ("FollowupEvalID", "PreemptedByAllocation")}
            shown["NextAllocation"] = bool(view.get("NextAllocation"))
            # A deployment's watcher may or may not get to mark one that stops before it is healthy.
            racy = () if last.healthy else ("Reschedule",)
            links = reading.fields({"DesiredTransition": view.get("DesiredTransition", {})}, without=racy)
            links += tuple(f"{name} is set" for name, is_set in shown.items() if is_set)
            of = reading.group(life) + (", replaced" if count else ", not replaced")
            steady = reading.calm and last.status != "failed"  # its reschedule races with its stop
            yield fact(f"What the API says of {who}", of=of, value=links, steady=steady)


def _replacement(reading: Reading, old: Life, new: Life) -> Iterator[Fact]:
    who, placed = f"the replacement of {role(old)}", new.placed
    fact = partial(Fact, of=reading.group(old), steady=reading.calm, job_id=placed.job_id)
    traits = {
        "has the same name": placed.name == old.placed.name,
        "has another name": placed.name != old.placed.name,
        "is a canary": placed.canary,
        "is marked from the start": placed.marked,
        "has its health set from the start": placed.healthy is not None,
        "is on the same node": bool(old.marked) and placed.node_id == old.placed.node_id,
        "counts as a reschedule": placed.reschedules > old.last.reschedules,
        "forgets earlier reschedules": placed.reschedules < old.last.reschedules,
    }
    yield fact(f"What is true of {who}", value=tuple(trait for trait, holds in traits.items() if holds))
    if old.marked and (health := new.first(lambda state: state.healthy is not None)) and not new.stopped:
        yield fact(f"The health of {who}", value=("healthy" if health.healthy else "unhealthy",))
    if view := reading.view("allocations", placed.id):
        yield fact(f"Whether {who} belongs to a deployment", value=yes(placed.in_deployment), steady=False)
        yield fact(f"The job version of {who}", value=(str(view.get("JobVersion", 0)),), steady=False)
    if old.marked and new.started_at and old.started_at and kind(old) != "plugin" and not old.lost:
        waited = old.ended is not None and (old.last_alive_at or 0) <= new.started_at
        yield fact(f"Whether {who} starts only after it has exited", value=yes(waited), steady=False)


def _services(reading: Reading, life: Life) -> Iterator[Fact]:
    for events in life.services.values():
        steps = once("registered" if event.registered else "deregistered" for event in events)
        of = f"{reading.plain(events[0].name)} of {reading.group(life)}"
        yield Fact("Whether a service is listed with a port", of, yes(not events[0].portless))
        # Consul hears of a stop in its own time.
        growing = (
            not life.ended or events[0].provider == "consul" or life.ended.at > reading.timeline.end.at - 2
        )
        about = f"The registrations of a service of {role(life)}"
        yield Fact(about, of, steps, steady=reading.calm, growing=growing, job_id=life.placed.job_id)
    if life.ended and life.started_at and life.marked and any(s.healthy for s in life.states):
        names = tuple(sorted({reading.plain(events[0].name) for events in life.services.values()}))
        about = "The services that a drained allocation had"
        yield Fact(about, reading.group(life), names, steady=reading.calm, job_id=life.placed.job_id)
