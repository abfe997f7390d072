"""Signs that a history is not whole, although no gap was noted."""

from collections.abc import Iterator

from drainproof.history import actions, requests
from drainproof.history.records import Action, Evaluation, Fit, Room, TaskNote
from drainproof.history.timeline import Timeline

_IN_FLIGHT = 1.0  # a task may start just before the end, ahead of its allocation's event
_LONG = 300.0


def find(timeline: Timeline) -> Iterator[str]:
    if not timeline.nodes:
        yield "it has no node"
    for action in requests.taken(timeline):
        if isinstance(action.asked, actions.Run) and action.target not in timeline.jobs:
            yield f"the job {action.target} was registered, but no event shows it"
        elif isinstance(action.asked, actions.Drain) and not _was_drained(timeline, action):
            yield f"{action.target} was drained, but no event shows that"
    for note in timeline.all(TaskNote):
        if note.allocation_id not in timeline.lives and note.at < timeline.end.at - _IN_FLIGHT:
            yield f"a task of {note.allocation_id[:8]} ran, but no event shows its allocation"
    for life in timeline.lives.values():
        if not life.job_states or life.placed.node_id not in timeline.nodes:
            yield f"no event shows the job or the node of {timeline.label(life.placed.id)}"


def unexplained_shortages(timeline: Timeline) -> Iterator[str]:
    """Drained work has been missing for long beside an open node, and nothing says whether it had room."""
    asked = {(proof.namespace, proof.job_id) for proof in timeline.records if isinstance(proof, Room | Fit)}
    asked |= {evaluation.job_key for evaluation in timeline.all(Evaluation) if evaluation.unplaced}
    since = timeline.end.at - timeline.allow(_LONG)
    if any(states[-1].open and states[-1].at < since for states in timeline.nodes.values()):
        for life in timeline.lives.values():
            placed, job = life.placed, life.job_states[-1]
            if not (life.drained and life.stopped and life.stopped.at < since and job.type == "service"):
                continue
            group = (
                other for other in timeline.lives_of(placed.job_key) if other.placed.group == placed.group
            )
            kept = job.version == life.job_states[0].version and not job.stopped and job.job_key not in asked
            if kept and not any(other.placed.at >= life.drained.at for other in group):
                yield f"{timeline.label(placed.id)} was never replaced, and nothing says if it had room"


def _was_drained(timeline: Timeline, action: Action) -> bool:
    since = action.at - timeline.header.clock_skew
    return any(
        timeline.drains_between(node, since, timeline.end.at) for node in timeline.ids_of(action.target)
    )
