from collections.abc import Iterator
from itertools import pairwise

from drainproof.history import actions
from drainproof.history.records import Allocation, JobState
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule

_SAID = {
    "wanted-again": "was wanted again after it had been told to stop",
    "unmarked": "lost its mark before it had been told to stop",
    "revived": "was alive again after it had completed",
    "complete-too-soon": "counted as complete while a task of it ran",
    "healthy-too-soon": "counted as healthy before any task of it had started",
}


@rule(
    "states-add-up",
    "a stop, a mark, an end or a job's change is never taken back, and a status agrees with the tasks'",
    traits={"fault": (*_SAID, "job-went-back")},
)
def states_add_up(timeline: Timeline) -> Iterator[Observation]:
    """The other rules go by the first of each, and by the status. Except at its max_run_duration."""
    for life in timeline.lives.values():
        steps = (
            (before, state) for before, state in pairwise(life.states) if not (before.found or state.found)
        )
        for before, state in steps:
            if fault := _fault(before, state):
                message = f"{timeline.label(state.id)} {_SAID[fault]}"
                yield Violation(message, [before, state], {"fault": fault}, lives=[life], at=state.at)
                break
        else:
            if len(life.states) > 1:
                yield HELD
    for states in timeline.job_states.values() if timeline.header.ours else ():
        for newer, older in pairwise(states):
            if older.version < newer.version and not _may_be_another(timeline, newer, older):
                message = f"{older.id} went back from version {newer.version} to version {older.version}"
                lives = timeline.lives_of(older.job_key)
                yield Violation(message, [newer, older], {"fault": "job-went-back"}, lives=lives, at=older.at)


def _may_be_another(timeline: Timeline, before: JobState, job: JobState) -> bool:
    """A job that was purged or collected starts again at 0. Even a revert makes a new version."""
    runs = timeline.asked(actions.Run, before.at, job.at)
    again = any((run.namespace, run.job_id) == job.job_key for run in runs)
    commands = timeline.asked(actions.Cli, before.at, job.at)
    return before.purged or (again and not job.version) or bool(commands)


def _fault(before: Allocation, state: Allocation) -> str | None:
    tasks = {task.state for task in state.tasks.values()}
    if before.desired != "run" and state.desired == "run":
        return "wanted-again"
    if before.marked and not state.marked and state.live:
        return "unmarked"
    if before.status == "complete" and not state.ended:
        return "revived"
    if state.status == "complete" and "running" in tasks and not state.timed_out:
        return "complete-too-soon"
    if (
        state.healthy
        and not before.healthy
        and not any(t.started_at or t.restarts for t in state.tasks.values())
    ):
        return "healthy-too-soon" if state.status == "pending" and "running" not in tasks else None
    return None
