from collections.abc import Iterator

from drainproof.history.drains import DrainSpan, due_at
from drainproof.history.records import DrainSpec, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import FLAG, HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.judging.rules.marks import is_forced, terms_before, window
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON


@rule(
    "deadline-honoured",
    "nothing is cut short before the deadline, and everything is told to stop soon after it",
    traits={
        "fault": ("early", "late", "not-stopped"),
        "job_type": JOB_TYPES,
        **dict.fromkeys(("force", "after_forced_drain", "beside_another_drain"), FLAG),
    },
)
def deadline_honoured(timeline: Timeline) -> Iterator[Observation]:
    """Force is a deadline of now. What can be cut short is batch work; `max-parallel` covers services.

    Except work that is stopped by hand, and that deadlines within 5 s of each other fire together, at the
    later one. Faults of the servers and a paused scheduler excuse lateness while they last.
    """
    deadlines = sorted(
        s.deadline_at for drain in timeline.drains for _, s, _ in drain.terms() if s.deadline_at
    )
    for drain in timeline.drains:
        yield from _not_early(timeline, drain)
        for update, spec, until in drain.terms():
            deadline = max(due_at(update), update.at)
            if deadline < min(until, timeline.end.at):
                fires = deadline if spec.force else drainer.fires_at(deadline, deadlines)
                yield from _not_late(timeline, drain, update, spec, fires + timeline.header.clock_skew, until)


def _not_early(timeline: Timeline, drain: DrainSpan) -> Iterator[Observation]:
    if drain.deadline_reached and drain.ended_at < drain.forced_from(timeline.header.clock_skew):
        message = f"the drain of {drain.start.name} was ended by its deadline before that was due"
        recent = timeline.drains_between(drain.node_id, drain.ended_at - window(timeline), drain.start.at)
        stale = [
            earlier.updates[-1]
            for earlier in recent
            if earlier.forced_from() <= earlier.ended_at < drain.ended_at
        ]
        traits: dict[str, str | bool] = {"fault": "early", "after_forced_drain": bool(stale)}
        yield Violation(message, [*stale, *drain.updates, drain.end], traits, drain=drain)
    for life in timeline.lives_in(drain):
        if not drainer.lets_finish(life.job):
            continue
        mark = life.drained
        if mark and drain.start.at < mark.at <= drain.ended_at and not is_forced(timeline, mark):
            message = f"{timeline.label(mark.id)} was cut short before the deadline of {drain.start.name}"
            traits = {"fault": "early", "job_type": life.job_type}
            yield Violation(message, [*drain.updates, mark], traits, drain=drain, at=mark.at)
        else:
            yield HELD


def _not_late(
    timeline: Timeline, drain: DrainSpan, update: NodeState, spec: DrainSpec, fires: float, until: float
) -> Iterator[Observation]:
    what = "it was forced" if spec.force else "its deadline"
    due, lasted = timeline.due(fires, timeline.allow(SOON)), min(until, timeline.end.at)
    if lasted > due:
        due = timeline.due(fires, timeline.allow(SOON) + _queue_ahead(timeline, drain, fires))
    if lasted > due:
        beside = timeline.drains_during(update.at, due)
        later = (other for other in beside if any((s.deadline_at or 0) > fires for _, s, _ in other.terms()))
        others = [other for other in later if other is not drain]
        yield Violation(
            f"{update.name} was still draining {lasted - max(due_at(update), update.at):.1f} s after {what}",
            [*(other.start for other in others[:2]), update, drain.end],
            {"fault": "late", "force": spec.force, "beside_another_drain": bool(others)},
            late=(fires, due),
            drain=drain,
        )
    elif drain.end and drain.completed and update is drain.updates[-1]:
        spares_system = any(terms.ignore_system for terms in terms_before(timeline, drain.end))
        due = timeline.due(drain.ended_at, timeline.allow(SOON), scheduler=True)
        for life in timeline.lives_in(drain):
            state = life.state_at(min(due, timeline.end.at))
            if state is None or life.lost or (drainer.may_ignore(life.job) and spares_system):
                continue
            if not state.live:
                yield HELD
            elif due < timeline.end.at:
                yield Violation(
                    f"{timeline.label(state.id)} was not told to stop after the deadline of {update.name}",
                    [update, life.marked, drain.end],
                    {"fault": "not-stopped", "job_type": life.job_type},
                    late=(drain.ended_at, due),
                    drain=drain,
                    lives=[life],
                )


def _queue_ahead(timeline: Timeline, drain: DrainSpan, fires: float) -> float:
    ahead = [
        other
        for other in timeline.drains_during(fires, fires + BATCH)
        if other is not drain and other.forced_from() < fires + BATCH
    ]
    return drainer.queue(len(ahead))
