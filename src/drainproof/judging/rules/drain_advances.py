from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Event, JobState, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.pacing import paced_groups
from drainproof.model import drainer
from drainproof.model.timers import SOON


@rule(
    "drain-advances",
    "a drain marks an allocation once its migrate block allows, and what is marked is soon told to stop",
    traits={"fault": ("not-marked", "not-stopped")},
)
def drain_advances(timeline: Timeline) -> Iterator[Observation]:
    """Only services are paced. Faults of the servers and a paused scheduler excuse lateness meanwhile."""
    for lives in paced_groups(timeline):
        yield from _judge_marking(timeline, lives)
    for life in timeline.lives.values():
        yield from _judge_stopping(timeline, life)


def _judge_marking(timeline: Timeline, lives: list[Life]) -> Iterator[Observation]:
    """Follows the group, and times each stretch in which the drainer could have marked one more."""
    placed = lives[0].placed
    drains = {
        id(drain): drain
        for life in lives
        for drain in timeline.drains_between(life.placed.node_id, *life.span())
    }
    nodes = [state for drain in drains.values() for state in (drain.start, drain.end) if state]
    events: list[Event] = [
        *nodes,
        *timeline.job_states[placed.job_key],
        *(s for life in lives for s in life.states),
    ]
    draining: set[str] = set()
    unmarked: dict[str, dict[str, Allocation]] = defaultdict(dict)  # the live ones, by node
    serving: set[str] = set()
    group, since, waiting = None, None, None
    for event in [*sorted(events, key=lambda event: event.at), None] if drains else ():
        now, marks = event.at if event else timeline.end.at, False
        match event:
            case JobState():
                group = None if event.stopped else event.groups.get(placed.group)
            case NodeState():
                (draining.add if event.drain and event.status != "purged" else draining.discard)(event.id)
            case Allocation():
                marks = event.marked and event.id in unmarked[event.node_id]
                unmarked[event.node_id].pop(event.id, None)
                serving.discard(event.id)
                if drainer.has_yet_to_move(event):
                    unmarked[event.node_id][event.id] = event
                if drainer.in_service(event):
                    serving.add(event.id)
        next_up = next((state for node in draining for state in unmarked[node].values()), None)
        could = bool(event and next_up and group and drainer.may_move(group, len(serving)))
        if since and waiting and (marks or not could or waiting.id not in unmarked[waiting.node_id]):
            if now > (due := timeline.due(since.at, timeline.allow(SOON) + drainer.queue(1), scheduler=True)):
                yield Violation(
                    f"{timeline.label(waiting.id)} was not marked for {now - since.at:.1f} s, although its "
                    "migrate block allowed that",
                    [timeline.node_at(waiting.node_id, since.at), since, event],
                    {"fault": "not-marked"},
                    late=(since.at, due),
                    drain=next(iter(timeline.drains_between(waiting.node_id, since.at, since.at)), None),
                    lives=[timeline.lives[waiting.id]],
                )
            elif marks:
                yield HELD
            since = None
        if could and not since:
            since, waiting = event, next_up


def _judge_stopping(timeline: Timeline, life: Life) -> Iterator[Observation]:
    if (mark := life.marked) and mark.live and not (life.lost or mark.found):
        gone = life.first(lambda state: not state.live)
        due = timeline.due(mark.at, timeline.allow(SOON), scheduler=True)
        if (until := gone.at if gone else timeline.end.at) > due:
            message = (
                f"{timeline.label(mark.id)} was not told to stop for {until - mark.at:.1f} s after its mark"
            )
            yield Violation(message, [mark, gone], {"fault": "not-stopped"}, (mark.at, due), lives=[life])
