from collections.abc import Iterator
from typing import NamedTuple

from drainproof.history import actions
from drainproof.history.lives import Life
from drainproof.history.records import Action, Allocation, Deployment, Evaluation, Fault, Fit, Room
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import demands
from drainproof.judging.rules.base import HELD, JOB_TYPES, Observation, Violation, rule
from drainproof.judging.rules.demands import Demand
from drainproof.model.timers import CLIENT_ACTS, EVALUATION_HELD, UNBLOCKED

_Proofs = dict[tuple[str, ...], Fit | Room]  # the latest of each, by its group and any node


class _Chance(NamedTuple):
    """There has been room for a demand since a moment, by that proof."""

    due: float
    since: float
    proof: Fit | Room
    node_id: str


@rule(
    "work-returns",
    "work that is missing runs again once there is room for it",
    traits={
        "job_type": JOB_TYPES,
        "short_of": ("count", "canaries"),
        "after": ("drain", "lost-node", "failure", "other"),
    },
)
def work_returns(timeline: Timeline) -> Iterator[Observation]:
    """At the end, a group has its count, a deployment its canaries, and every open node its system jobs.

    Or else neither our own reckoning nor a dry run of the scheduler finds room, or the room may be too new.
    demands.py says which slots are to stay empty, and which have to wait.
    """
    proofs = _proofs(timeline)
    for demand in demands.at_the_end(timeline):
        overdue = [chance for chance in _chances(demand, proofs) if chance.proof.at > chance.due]
        if overdue:
            yield _violation(demand, min(overdue, key=lambda chance: chance.due))
        elif len(demand.present) >= demand.wanted and _has_returned(demand):
            yield HELD


def undecided(timeline: Timeline) -> Iterator[float]:
    """When each demand that has room, but has not had it for long, will be overdue."""
    proofs = _proofs(timeline)
    for demand in demands.unmet(timeline):
        if chances := list(_chances(demand, proofs)):
            yield min(chance.due for chance in chances)


def _has_returned(demand: Demand) -> bool:
    taken = [state.at for life in demand.lives if (state := life.drained or life.lost)]
    return bool(taken) and any(life.started_at and life.placed.at >= min(taken) for life in demand.lives)


def _proofs(timeline: Timeline) -> _Proofs:
    proofs: _Proofs = {(fit.namespace, fit.job_id, fit.group): fit for fit in timeline.all(Fit)}
    return proofs | {(r.namespace, r.job_id, r.group, r.node_id): r for r in timeline.all(Room)}


def _chances(demand: Demand, proofs: _Proofs) -> Iterator[_Chance]:
    timeline, key = demand.timeline, (*demand.job.job_key, demand.group)
    fit, room = proofs.get(key), proofs.get((*key, demand.node_id))
    if not (demand.owed_since and (fit or room)):
        return
    nodes = [node for node in timeline.nodes if demand.node_id in ("", node)]
    opened = {node: _room_since(timeline, node) for node in nodes if timeline.nodes[node][-1].open}
    wanted = _wanted_since(demand)
    for node_id in opened.keys() & fit.with_room if isinstance(fit, Fit) else ():
        assert fit
        since = max(wanted, opened[node_id])
        yield _Chance(_due(demand, since), since, fit, node_id)
    if isinstance(room, Room) and room.fits and opened:  # it does not say where
        since = max(wanted, *opened.values())
        yield _Chance(_due(demand, since), since, room, demand.node_id)


def _wanted_since(demand: Demand) -> float:
    """The job's other allocations count too, since they may have been in its way."""
    timeline, key = demand.timeline, demand.job.job_key
    changes = (
        state.at
        for life in timeline.lives_of(key)
        for state in (life.placed, life.stopped, life.ended)
        if state
    )
    statuses: dict[tuple[object, ...], float] = {}
    for deployment in timeline.all(Deployment):
        if (deployment.namespace, deployment.job_id) == key:
            statuses.setdefault((deployment.id, deployment.status, deployment.unpromoted), deployment.at)
    asked = (action.at for action in timeline.all(Action) if _may_make_room(action.asked))
    return max(demand.owed_since[0], demand.job.at, *changes, *statuses.values(), *asked)


def _may_make_room(asked: actions.Asked) -> bool:
    """Without an event in the history."""
    if isinstance(asked, actions.Cli):
        return not {"meta", "volume", "scheduler"}.isdisjoint(asked.arguments)
    return isinstance(asked, actions.CreateVolume | actions.RegisterVolume)


def _room_since(timeline: Timeline, node_id: str) -> float:
    """A client that has started again has to find its drivers."""
    name = timeline.node_name(node_id)
    starts = (
        f.at + timeline.allow(CLIENT_ACTS)
        for f in timeline.all(Fault)
        if (f.name, f.agent) == ("start", name)
    )
    here = (life for life in timeline.lives.values() if life.placed.node_id == node_id)
    freed = (state.at for life in here for state in (life.stopped, life.ended) if state)
    return max([timeline.nodes[node_id][-1].at, *starts, *freed])


def _due(demand: Demand, since: float) -> float:
    """One of several servers may take the job's evaluation down with it, until the leader gives up on it."""
    timeline = demand.timeline
    latest = {e.id: e for e in timeline.all(Evaluation) if e.job_key == demand.job.job_key}
    pending = [evaluation.at for evaluation in latest.values() if evaluation.status == "pending"]
    if (
        pending
        and len(timeline.header.servers) > 1
        and timeline.servers_were_out(min(pending), timeline.end.at)
    ):
        since += EVALUATION_HELD
    return timeline.due(since, timeline.allow(UNBLOCKED), scheduler=True)


def _violation(demand: Demand, chance: _Chance) -> Violation:
    timeline = demand.timeline
    gone = [life for life in demand.lives if demand.went(life)]
    lives = (demand.gone or gone)[-1:]
    after, sign = _what_took(lives[0]) if lives else ("other", None)
    node = timeline.nodes[chance.node_id][-1] if chance.node_id else None
    return Violation(
        f"{demand.job.id}.{demand.group} still lacked {len(demand.owed_since)} "
        f"{'canary ' if demand.canaries else ''}allocation(s), although there had been room"
        f"{f' on {node.name}' if node else ''} for {chance.proof.at - chance.since:.1f} s",
        [demand.job, sign, *(life.ended for life in lives), node, chance.proof],
        {"job_type": demand.job.type, "short_of": "canaries" if demand.canaries else "count", "after": after},
        late=(chance.since, chance.due),
        lives=lives,
    )


def _what_took(life: Life) -> tuple[str, Allocation | None]:
    if life.drained:
        return "drain", life.drained
    if life.ended and life.ended.status == "failed":
        return "failure", life.ended
    return ("lost-node", life.lost) if life.lost or life.last.live else ("other", life.stopped)
