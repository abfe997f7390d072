"""Signs that a history is not whole, although no gap was noted."""

from collections.abc import Iterator

from drainproof.history import actions, requests
from drainproof.history.records import Action, TaskNote
from drainproof.history.timeline import Timeline

_IN_FLIGHT = 1.0  # a task may start just before the end, ahead of its allocation's event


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


def _was_drained(timeline: Timeline, action: Action) -> bool:
    since = action.at - timeline.header.clock_skew
    return any(
        timeline.drains_between(node, since, timeline.end.at) for node in timeline.ids_of(action.target)
    )
