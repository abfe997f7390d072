"""What the way in which a scenario's own code ended says about Nomad."""

from drainproof.history.records import End, Gap
from drainproof.history.timeline import Timeline
from drainproof.judging.examination import STARVED, Case
from drainproof.judging.findings import Finding

_HELD_UP = 2.0


def finding(end: End) -> Finding:
    return Finding(
        source="assertion", name=end.name or "assertion", message=end.message, location=end.location
    )


def doubt(timeline: Timeline, *, foregone: bool) -> str | None:
    """Why the failure that ended the scenario cannot be held against Nomad, if it cannot.

    A `foregone` one would have come on any machine.
    """
    end = timeline.end
    if end.how == "inconclusive" or timeline.all(Gap):
        return end.message
    since = end.waiting_since or timeline.header.at
    stalled = timeline.stalled(since, end.at)
    if end.how == "timeout" and not foregone and stalled >= STARVED:
        return f"the machine was starved of CPU for {stalled:.1f} s, and {end.message}"
    # The scenario acts on events as they arrive, so it has seen a past state, or measured a wrong time.
    # A fault holds events up as well, so beside one only our own stall counts.
    held_up = (delay.arrived_at - delay.happened_at for delay in timeline.delays if delay.arrived_at > since)
    if (seconds := stalled if timeline.outages else max(held_up, default=0)) >= _HELD_UP:
        return f"the event stream was held up for {seconds:.1f} s, and {end.message}"
    if timeline.header.foreign_work and end.nothing_left:
        return f"the node also runs work that the history leaves out, and {end.message}"
    return None


def follows_from_a_crash(end: End) -> bool:
    """Waits and requests fail once an agent is gone. That explains no assertion, and no slip in the code."""
    return end.how == "timeout" or (end.how == "inconclusive" and not end.own_fault)


def was_waiting_for(end: End, case: Case) -> bool:
    """Whether the scenario timed out waiting for the very drain that a rule found stuck."""
    drain, finding = case.drain, case.finding
    stuck = finding.name in ("drain-finishes", "drain-advances") or finding.traits.get("fault") == "late"
    if not (end.how == "timeout" and drain and stuck):
        return False
    its_own = drain.node_id in case.timeline.ids_of(end.awaited_drain)
    return its_own and drain.ended_at > (end.waiting_since or drain.start.at)
