from collections.abc import Iterator

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.marks import is_forced, terms_before
from drainproof.model import drainer


@rule(
    "system-last",
    "system jobs and CSI plugins are stopped after the rest, and not at all with ignore-system",
    traits={"fault": ("not-ignored", "too-early", "left-running"), "others": ("stopping", "running")},
)
def system_last(timeline: Timeline) -> Iterator[Observation]:
    """Without ignore-system they are marked by the time the drain completes, though they may still run.

    Except at a deadline or with force, when all go together; when they are stopped by hand, or by the
    scheduler for a reason of its own; and when their client is lost. Ignore-system spares system jobs
    only, not a plugin that is a service job.
    """
    for drain in timeline.drains:
        for life in timeline.lives_in(drain):
            state = life.state_at(drain.start.at)
            if drainer.goes_last(life.job) and state and drainer.has_yet_to_move(state):
                yield from _judge(timeline, drain, life)


def _judge(timeline: Timeline, drain: DrainSpan, life: Life) -> Iterator[Observation]:
    label, node = timeline.label(life.placed.id), drain.start.name
    eviction = _eviction(life)
    if eviction and eviction.at <= drain.ended_at:
        terms = terms_before(timeline, eviction)
        others = drainer.awaited(timeline.lives_in(drain))
        running = [other for other in others if not (other.ended and other.ended.at <= eviction.at)]
        if drainer.may_ignore(life.job) and all(spec.ignore_system for spec in terms):
            yield Violation(
                f"the drain of {node} was to ignore system jobs, but stopped {label}",
                [drain.start, eviction],
                {"fault": "not-ignored"},
            )
        elif running and not is_forced(timeline, eviction):
            state = running[0].state_at(eviction.at) or running[0].placed
            stopping = all(other.stopped and other.stopped.at <= eviction.at for other in running)
            yield Violation(
                f"{label} was stopped while {timeline.label(state.id)} was still {state.status} on {node}",
                [drain.start, running[0].stopped, eviction, running[0].ended],
                {"fault": "too-early", "others": "stopping" if stopping else "running"},
                drain=drain,
                at=eviction.at,
            )
        elif others:
            yield HELD
    elif (
        drain.end
        and drain.completed
        and (last := life.state_at(drain.ended_at))
        and last.live
        and not life.lost
        and not (life.marked and life.marked.found)
    ):
        if drainer.may_ignore(life.job) and any(
            spec.ignore_system for spec in terms_before(timeline, drain.end)
        ):
            yield HELD
        else:
            message = f"the drain of {node} completed without stopping {label}"
            yield Violation(
                message, [drain.start, drain.end], {"fault": "left-running"}, drain=drain, lives=[life]
            )


def _eviction(life: Life) -> Allocation | None:
    """The drainer's mark, or a stop for which neither the job's history nor the scheduler gives a reason."""
    stop = life.stopped
    if stop and not (stop.marked or life.lost or stop.ended or stop.found):
        version = life.job.version if life.job else 0
        changed = any(job.stopped or job.version > version for job in life.jobs_until(stop.at))
        # Such as a preemption, or a constraint that the node no longer meets.
        own_reason = stop.why_stopped and not any(
            word in stop.why_stopped for word in ("tainted", "migrated")
        )
        return None if changed or own_reason or stop.desired == "evict" else stop
    return life.drained
