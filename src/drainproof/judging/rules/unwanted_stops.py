import math
from collections.abc import Iterator
from itertools import pairwise

from drainproof.history import actions, requests
from drainproof.history.lives import Life
from drainproof.history.records import Action, Record
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import slots
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.judging.rules.stops import behind_other_deletions, longest_stop
from drainproof.model import scheduler, stopping
from drainproof.model.timers import CLAIM_RETRY, SOON, TAKEN_UP

_SAID = {
    "asked": "that was asked for",
    "job-stopped": "its job was stopped",
    "node-down": "its node went down",
}


@rule(
    "unwanted-stops",
    "an allocation whose job, place or node is gone is told to stop, and what is told to stop ends",
    traits={"since": (*_SAID, "surplus", "told", "deleted"), "job_type": JOB_TYPES},
)
def unwanted_stops(timeline: Timeline) -> Iterator[Observation]:
    """`drain-advances` judges marks, and `kill-timeout` the tasks that a stop finds running.

    Faults of the servers, a paused scheduler and faults of its client excuse lateness while they last.
    """
    by_hand = {a.target: a for a in requests.taken(timeline) if isinstance(a.asked, actions.StopAllocation)}
    for life in timeline.lives.values():
        yield from _judge_telling(timeline, life, by_hand.get(life.placed.id))
        yield from _judge_ending(timeline, life)
    for lives in slots.groups(timeline):
        yield from _judge_surplus(timeline, lives)


def _occasions(timeline: Timeline, life: Life, asked: Action | None) -> Iterator[tuple[str, Record, float]]:
    """Each reason to stop it, the record that shows it, and until when it held."""
    placed = life.placed
    if asked and not life.marked:
        yield "asked", asked, math.inf
    jobs = life.jobs_until(timeline.end.at)
    if stopped := next((job for job in jobs if job.stopped and not job.found), None):
        yield (
            "job-stopped",
            stopped,
            next((j.at for j in jobs if j.at > stopped.at and not j.stopped), math.inf),
        )
    states = timeline.node_during(placed.node_id, placed.at, timeline.end.at)
    if down := next((state for state in states[1:] if state.status == "down"), None):
        yield (
            "node-down",
            down,
            next((s.at for s in states if s.at > down.at and s.status != "down"), math.inf),
        )


def _judge_telling(timeline: Timeline, life: Life, asked: Action | None) -> Iterator[Observation]:
    told = life.first(lambda state: not state.live or state.status == "unknown")
    for name, record, held_until in _occasions(timeline, life, asked):
        since = max(record.at, life.placed.at)
        until = min(told.at if told else timeline.end.at, held_until)
        if until > (due := timeline.due(since, timeline.allow(SOON), scheduler=True)):
            yield Violation(
                f"{timeline.label(life.placed.id)} was not told to stop for {until - since:.1f} s after "
                f"{_SAID[name]}",
                [record, told],
                {"since": name, "job_type": life.job_type},
                late=(since, due),
                drain=next(iter(timeline.drains_between(life.placed.node_id, since, since)), None),
                lives=[life],
            )
            return
        if told and since <= told.at:
            yield HELD


def _judge_ending(timeline: Timeline, life: Life) -> Iterator[Observation]:
    """Once its tasks have exited, or if none had started. Of a deleted one, only notes and processes tell."""
    told = life.first(lambda state: state.desired != "run" or state.status == "removed")
    if not told or told.found or life.lost or not life.groups or (told.ended and told.status != "removed"):
        return
    longest, deleted = longest_stop(timeline, life), life.last.status == "removed"
    bounded = [t for t in life.tasks.values() if not stopping.runs_afterwards(life.spec_of(t.name))]
    if deleted:
        since, until = life.last.at, max((task.last_alive_at or 0 for task in bounded), default=0)
    else:
        unfinished = [t for t in life.tasks.values() if t.started_at and not t.exited_at]
        if any(t not in bounded or (t.started_at or 0) < told.modified_at for t in unfinished):
            return
        since, until = max(told.at, life.last_alive_at or 0), life.ended.at if life.ended else timeline.end.at
        if life.started_at and not unfinished:  # some releases serve a group's delay a second time
            longest = max(group.shutdown_delay for group in life.groups)
    waits = any(states[0].plugin for states in timeline.job_states.values()) and not deleted
    seconds = longest + timeline.allow(TAKEN_UP) + CLAIM_RETRY * waits + timeline.header.clock_skew
    seconds += behind_other_deletions(timeline, life)
    if old := timeline.lives.get(life.placed.previous_id or ""):  # it does not end while it waits for that
        since = max(since, old.ended.at if old.ended else math.inf)
    if until > (due := timeline.due(since, seconds, node_id=told.node_id)):
        what = "it had been deleted" if deleted else "it had been told to stop"
        yield Violation(
            f"{timeline.label(told.id)} had not ended {until - told.at:.1f} s after {what}",
            [told, *life.notes[-1:], life.ended],
            {"since": "deleted" if deleted else "told", "job_type": life.job_type},
            late=(since, due),
            lives=[life],
        )
    elif life.ended:
        yield HELD


def _judge_surplus(timeline: Timeline, lives: list[Life]) -> Iterator[Observation]:
    """After a job's count has been lowered."""
    group, jobs = lives[0].placed.group, lives[0].job_states
    count = slots.Count((life for life in lives if not life.placed.canary), scheduler.holds_a_slot)
    for before, job in pairwise(jobs):
        wanted = scheduler.wants(job, group)
        if wanted < scheduler.wants(before, group) and not (job.stopped or job.found):
            due = timeline.due(job.at, timeline.allow(SOON), scheduler=True)
            raised = (j.at for j in jobs if j.at > job.at and scheduler.wants(j, group) > wanted)
            if next(raised, timeline.end.at) > due and (live := count.at(due)) > wanted:
                yield Violation(
                    f"{job.id}.{group} still had {live} live allocations {due - job.at:.1f} s after its "
                    f"count was lowered to {wanted}",
                    [before, job],
                    {"since": "surplus", "job_type": job.type},
                    late=(job.at, due),
                    lives=lives,
                )
