"""What a history shows of Nomad, with the names, times and numbers left out.

Each allocation that a drain met has a story: what happened to it, to its job, to its node and to its
replacement, in order. A behaviour is three events in a row of such a story, with the kind of work.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

from drainproof.history import actions
from drainproof.history.lives import Life
from drainproof.history.records import Action, CsiNote, Deployment, Fault
from drainproof.history.timeline import Timeline

Moments = Iterator[tuple[float, str]]

_IN_A_ROW = 3
_FAULTS = ("kill", "stop", "freeze", "pause-scheduler", "gc")


def shown_by(timeline: Timeline) -> set[str]:
    """Such as `batch: marked, job purged, ended removed`."""
    met = {life.placed.id: life for drain in timeline.drains for life in timeline.lives_in(drain)}
    stories = ((_kind(timeline, life), _story(timeline, life)) for life in met.values())
    return {
        f"{kind}: {', '.join(story[start : start + _IN_A_ROW])}"
        for kind, story in stories
        for start in range(len(story) - _IN_A_ROW + 1)
    }


def _kind(timeline: Timeline, life: Life) -> str:
    """Its type, and the first thing about it that takes a stop down another path."""
    tasks = [task for group in life.groups for task in group.tasks.values()]
    traits = {
        "plugin": life.job and life.job.plugin,
        "with a volume": any(note.allocation_id == life.placed.id for note in timeline.all(CsiNote)),
        "canary": life.placed.canary,
        "with a disk": any(group.migrates_disk for group in life.groups),
        "with a lifecycle": any(task.hook or task.leader for task in tasks),
        "with a delay": any(g.shutdown_delay for g in life.groups) or any(t.shutdown_delay for t in tasks),
    }
    return " ".join([life.job_type, *[name for name, present in traits.items() if present][:1]])


def _story(timeline: Timeline, life: Life) -> list[str]:
    """Others' events count until it has ended and its last drain is over. Repeats count once."""
    drains = [drain for drain in timeline.drains if any(met is life for met in timeline.lives_in(drain))]
    until = max(life.span()[1], drains[-1].ended_at)
    around = (*_of_node(timeline, life), *_of_job(timeline, life), *_of_operator(timeline, life))
    moments = [*(m for m in around if life.placed.at < m[0] <= until), *_of_allocation(timeline, life)]
    # The set-up is the same every time, so the story begins with the first thing that disturbs it.
    began = min([timeline.drains[0].start.at, *(at for at, what in moments if what.startswith("job"))])
    told = (what for at, what in sorted(moments, key=lambda moment: moment[0]) if at >= began)
    return [what for what, _ in groupby(told)]


def _of_allocation(timeline: Timeline, life: Life) -> Moments:
    yield life.placed.at, "placed"
    if life.marked:
        yield life.marked.at, "stopped by hand" if life.by_hand else "marked"
    if life.stopped and life.stopped.at <= life.span()[1]:
        yield life.stopped.at, "told to stop"
    if life.ended:
        yield life.ended.at, f"ended {life.ended.status}"
    for new in timeline.lives_of(life.placed.job_key):
        if new.placed.previous_id == life.placed.id:
            yield new.placed.at, "replaced"
    for note in timeline.all(CsiNote):
        if note.allocation_id == life.placed.id and note.error:
            yield note.at, f"{note.call} failed"


def _of_node(timeline: Timeline, life: Life) -> Moments:
    for drain in timeline.drains:
        if drain.node_id != life.placed.node_id:
            others = timeline.lives_in(drain)
            if any(other.placed.job_key == life.placed.job_key for other in others):
                yield drain.start.at, "its job's other node drained"
            continue
        for update, spec, _ in drain.terms():
            yield (
                update.at,
                "forced" if spec.force else "drained" if update is drain.start else "terms changed",
            )
        if drain.end:
            ending = "deadline reached" if drain.deadline_reached else "drain complete"
            yield drain.end.at, "drain cancelled" if drain.cancelled else ending
    for before, after in pairwise(timeline.nodes.get(life.placed.node_id, [])):
        if after.status != before.status and "initializing" not in (before.status, after.status):
            yield after.at, f"node {after.status}"
        elif after.eligible != before.eligible and not after.drain:
            yield after.at, "node reopened" if after.eligible else "node closed"


def _of_job(timeline: Timeline, life: Life) -> Moments:
    for before, after in pairwise(life.job_states):
        counts = ([group.count for group in job.groups.values()] for job in (before, after))
        if after.stopped and (after.purged, after.stopped) != (before.purged, before.stopped):
            yield after.at, "job purged" if after.purged else "job stopped"
        elif after.version != before.version and not after.stopped:
            yield after.at, "job updated" if next(counts) == next(counts) else "job scaled"
    for deployment in timeline.all(Deployment):
        if (deployment.namespace, deployment.job_id, deployment.status) == (*life.placed.job_key, "failed"):
            yield deployment.at, "deployment failed"


def _of_operator(timeline: Timeline, life: Life) -> Moments:
    for action in timeline.all(Action):
        match action.asked:
            case actions.RestartAllocation(life.placed.id):
                yield action.at, "restarted by hand"
            case actions.SignalAllocation(life.placed.id):
                yield action.at, "signalled by hand"
            case actions.PromoteDeployment(life.placed.job_id):
                yield action.at, "promoted"
    whose = dict.fromkeys(timeline.header.servers, "server ") | {
        timeline.node_name(life.placed.node_id): "client "
    }
    for fault in timeline.all(Fault):
        if fault.name in _FAULTS and (fault.agent is None or fault.agent in whose):
            yield fault.at, whose.get(fault.agent or "", "") + fault.name
