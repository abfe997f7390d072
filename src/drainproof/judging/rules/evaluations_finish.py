from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.records import AgentNote, Evaluation, JobKey
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.model.timers import EVALUATION_HELD, UNBLOCKED

_PUT_OFF = ("rolling-update", "failed-follow-up")  # these wait for a time that they do not state


@rule("evaluations-finish", "the scheduler soon looks at a job that it has been asked to look at", traits={})
def evaluations_finish(timeline: Timeline) -> Iterator[Observation]:
    """Any of the job's evaluations will do, since Nomad skips all but the latest. Except after a panic."""
    if any(note.what == "panic" for note in timeline.all(AgentNote)):
        return
    finished: dict[JobKey, list[float]] = defaultdict(list)
    for evaluation in timeline.all(Evaluation):
        if evaluation.status in ("complete", "failed", "canceled"):
            finished[evaluation.job_key].append(evaluation.at)
    overdue: set[JobKey] = set()
    for asked in timeline.all(Evaluation):
        if asked.status != "pending" or asked.trigger in _PUT_OFF or asked.job_key in overdue:
            continue
        if any(job.purged for job in timeline.job_states.get(asked.job_key, ())):
            continue  # its evaluations go without an event
        since, moments = max(asked.at, asked.wait_until + timeline.header.clock_skew), finished[asked.job_key]
        done_at = next(iter(moments[bisect_left(moments, asked.at) :]), None)
        until = done_at or timeline.end.at
        held = len(timeline.header.servers) > 1 and timeline.servers_were_out(since, until)
        due = timeline.due(since + EVALUATION_HELD * held, timeline.allow(UNBLOCKED), scheduler=True)
        if until > due:
            overdue.add(asked.job_key)
            message = (
                f"an evaluation of {asked.job_id}, for {asked.trigger}, waited for {until - since:.1f} s"
            )
            yield Violation(message, [asked], late=(since, due))
        elif done_at:
            yield HELD
