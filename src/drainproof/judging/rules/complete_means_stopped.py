from collections.abc import Iterator

from drainproof.history.drains import DrainSpan
from drainproof.history.lives import Life
from drainproof.history.records import NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import ENDINGS, FLAG, HELD, Observation, Violation, rule
from drainproof.model import drainer, stopping


@rule(
    "complete-means-stopped",
    "a drain completes only when the allocations it must wait for have ended",
    traits={"allocation": ("running", "stopping", *ENDINGS), "poststop": FLAG},
)
def complete_means_stopped(timeline: Timeline) -> Iterator[Observation]:
    """Both by Nomad's account and by the tasks' own.

    Except system jobs and CSI plugins, allocations on a client that Nomad has lost, and a drain that
    its deadline or force ended.
    """
    for drain in timeline.drains:
        if drain.end and drain.completed and not drain.deadline_reached:
            for life in drainer.awaited(timeline.lives_in(drain)):
                yield _judge(timeline, drain, drain.end, life)


def _judge(timeline: Timeline, drain: DrainSpan, completion: NodeState, life: Life) -> Observation:
    state = life.state_at(completion.at) or life.placed
    said = f"the drain of {completion.name} completed while {timeline.label(state.id)}"
    if life.lost and life.lost.at <= completion.at:
        return HELD
    if drainer.waits_for(life.job, state):
        return Violation(
            f"{said} was still {state.status}",
            [drain.start, life.stopped, completion, life.ended],
            {"allocation": "running" if state.desired == "run" else "stopping"},
            drain=drain,
            lives=[life],
            at=completion.at,
        )
    for task in life.tasks.values():
        if task.ran_after(completion.at):
            return Violation(
                f"{said}, reported as {state.status}, still had its task {task.name} to finish",
                [drain.start, life.ended, completion, *task.notes[-1:]],
                {"allocation": state.status, "poststop": stopping.runs_afterwards(life.spec_of(task.name))},
                drain=drain,
                lives=[life],
                at=completion.at,
            )
    return HELD
