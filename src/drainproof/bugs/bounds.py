"""How far an effect can go. A failure that has a bug's cause, and goes further than the bug can, is new."""

from drainproof.bugs.scene import Cause, Scene, name_of
from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Evaluation, Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.stops import behind_other_deletions, longest_stop
from drainproof.model import drainer, stopping
from drainproof.model.timers import CLIENT_ACTS, SOON

BOUNDS: dict[str, Cause] = {}


def bound(check: Cause) -> Cause:
    BOUNDS[name_of(check)] = check
    return check


@bound
def its_stop(scene: Scene) -> bool:
    """The tasks that nothing waited for still stopped within their delays and time-outs."""
    return not any(_overran(scene.timeline, life) for life in scene.given_up or scene.lives[:1])


def _overran(timeline: Timeline, life: Life) -> bool:
    since = max((event.at for event in (life.stopped, life.ended) if event), default=None)
    if since is None or life.lost:
        return False
    longest = longest_stop(timeline, life) + behind_other_deletions(timeline, life)
    due = timeline.due(since, longest + timeline.allow(CLIENT_ACTS), node_id=life.placed.node_id)
    tasks = (task for task in life.tasks.values() if not stopping.runs_afterwards(life.spec_of(task.name)))
    return any(task.ran_after(due) for task in tasks)


@bound
def the_drainers_next_look(scene: Scene) -> bool:
    """New terms, and a new leader, have it look at the node afresh. nomad/drainer/watch_nodes.go: Update"""
    timeline, drain = scene.timeline, scene.drain
    if not drain:
        return True
    empty_at = max([drain.start.at, *(end.at for end in scene.shown(Allocation))])
    looks = [update.at for update in drain.updates if update.at > empty_at]
    if len(timeline.header.servers) == 1:
        faults = timeline.between(Fault, empty_at, drain.ended_at)
        looks += [
            fault.at for fault in faults if fault.name == "start" and fault.agent in timeline.header.servers
        ]
    until = min(drain.ended_at, timeline.end.at)
    return all(until <= timeline.due(at, timeline.allow(SOON) + drainer.queue()) for at in looks)


@bound
def the_next_evaluation(scene: Scene) -> bool:
    """What no evaluation was made for is put right by the next one of its job, whatever sets that off."""
    timeline = scene.timeline
    for life in scene.lives:
        since = max(life.last.at, timeline.nodes[life.placed.node_id][-1].at, life.job_states[-1].at)
        earlier = {evaluation.id for evaluation in timeline.between(Evaluation, 0, since)}
        later = (e for e in timeline.between(Evaluation, since, timeline.end.at) if e.id not in earlier)
        if any(e.job_key == life.placed.job_key and e.status == "complete" and not e.unplaced for e in later):
            return False
    return True


@bound
def one_disk_for_two(scene: Scene) -> bool:
    """Another replacement on the same node was there to take the client's one copy."""
    if len(scene.lives) != 2:
        return False
    old, new = (life.placed for life in scene.lives)
    others = (life.placed for life in scene.timeline.lives_of(old.job_key) if life.placed is not new)
    return any((other.previous_id, other.node_id) == (old.id, new.node_id) for other in others)
