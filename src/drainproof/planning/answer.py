"""A plan as a person or a script gets it. docs/guides/maintenance.md describes the keys."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from drainproof.history.names import job_name
from drainproof.nomad.api import shapes
from drainproof.planning import hazards
from drainproof.planning.planner import Result
from drainproof.planning.proof import Proof, Standing

VERSION = 1


class Newcomer(Struct, frozen=True):
    name: str
    like: str


class Job(Struct, frozen=True):
    namespace: str
    job: str


class Wave(Struct, frozen=True, kw_only=True):
    add: list[Newcomer]
    close: list[str]
    nodes: list[str]
    reopen: list[str]
    evaluate: list[Job]
    seconds: float
    moves: int


class Blocked(Struct, frozen=True, kw_only=True):
    node: str
    jobs: list[str]
    reason: str  # with the cure


class Group(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_serving: int
    outage_seconds: float | None  # None if it lasts for a downtime that nobody has given
    worst_wave: int  # from 1
    min_available: int
    max_outage: float | None  # None if any will do


class Answer(Struct, frozen=True, kw_only=True):
    version: int
    verdict: Literal["complete", "blocked", "inconclusive"]
    nomad_version: str
    seconds: float
    moves: int
    allocations: int  # of services, on the waves' nodes at the start
    deadline: float | None
    downtime: float | None
    waves: list[Wave]
    blocked: list[Blocked]
    groups: list[Group]
    ids: dict[str, str]  # by name, as Nomad's command line takes no names
    precautions: list[str]
    not_modelled: list[str]
    assumed: list[str]


def of(result: Result) -> Answer:
    case, proof = result.case, result.proof
    waves = list(_waves(proof)) if proof else []
    drained = (node.ID for step in result.draft.steps for node in step.nodes)
    doubtful = any(omission.decisive for omission in result.omissions)
    return Answer(
        version=VERSION,
        verdict="inconclusive" if doubtful else "blocked" if result.draft.blocked else "complete",
        nomad_version=case.snapshot.nomad_version,
        seconds=round(sum(wave.seconds for wave in waves), 1),
        moves=sum(wave.moves for wave in waves),
        allocations=sum(
            work.job.Type == "service" for node in drained for work in case.cluster.start.on(node)
        ),
        deadline=_finite(case.deadline),
        downtime=case.times.downtime,
        waves=waves,
        blocked=[_blocked(result, node) for node in case.nodes if node.ID in result.draft.blocked],
        groups=[_group(proof, standing) for standing in closest_first(proof)] if proof else [],
        ids={case.names[node.ID]: node.ID for node in case.nodes},
        precautions=list(hazards.precautions(case.snapshot.nomad_version)) if waves else [],
        not_modelled=[
            f"{each}{' (this may change the answer)' * each.decisive}" for each in result.omissions
        ],
        assumed=[*_assumed(result), *result.assumptions],
    )


def closest_first(proof: Proof) -> list[Standing]:
    """The groups that serve, by how close they come to their budgets."""

    def margin(standing: Standing) -> tuple[object, ...]:
        fewest = standing.cost.served.fewest
        return bool(fewest), fewest - standing.budget.floor, not standing.budget.source, standing.key

    return sorted((standing for standing in proof.standings if standing.serves), key=margin)


def _waves(proof: Proof) -> Iterator[Wave]:
    names, models = proof.case.names, {new.ID: model.ID for new, model in proof.case.newcomers}

    def named(nodes: Sequence[shapes.Node]) -> list[str]:
        return [names[node.ID] for node in nodes]

    for step, played, moves in zip(proof.plan.steps, proof.outcome.played, proof.moves, strict=False):
        yield Wave(
            add=[Newcomer(node.Name, names[models[node.ID]]) for node in step.add],
            close=named(step.close),
            nodes=named(step.nodes),
            reopen=named(step.reopen),
            evaluate=[Job(*key) for key in step.evaluate],
            seconds=round(played.settled - played.began, 1),
            moves=moves,
        )


def _blocked(result: Result, node: shapes.Node) -> Blocked:
    obstacles, cures = result.draft.blocked[node.ID], result.cures.get(node.ID)
    sentences = []
    for key in sorted({obstacle.group for obstacle in obstacles}):
        texts = dict.fromkeys(obstacle.text for obstacle in obstacles if obstacle.group == key)
        sentences.append(f"{job_name(key[0])}.{key[1]}: {'; and '.join(texts)}.")
        sentences += [f"Cure: {cures[key]}."] if cures and key in cures else []
    sentences += [] if cures else ["No cure that was tried frees this node."]
    jobs = sorted({job_name(obstacle.group[0]) for obstacle in obstacles})
    return Blocked(node=result.case.names[node.ID], jobs=jobs, reason=" ".join(sentences))


def _group(proof: Proof, standing: Standing) -> Group:
    (namespace, job), group = standing.key
    outage = _finite(standing.outage)
    return Group(
        namespace=namespace,
        job=job,
        group=group,
        count=proof.case.count(standing.cost.job, standing.cost.group),
        fewest_serving=standing.cost.served.fewest,
        outage_seconds=outage and round(outage, 1),
        worst_wave=proof.wave_at(standing.worst_at) + 1,
        min_available=standing.budget.min_available,
        max_outage=_finite(standing.budget.max_outage),
    )


def _assumed(result: Result) -> Iterator[str]:
    case, steps = result.case, result.draft.steps
    if steps and case.times.downtime is None and not case.retires:
        yield "for the times, a node is back as soon as it is empty (--downtime)"
    if steps:
        yield "the times leave out how long your own commands take"
    if any(step.add for step in steps):
        yield "the times leave out how long new nodes take to join"
    closed = [case.names[n.ID] for step in steps for n in step.nodes if not (case.retires or case.returns(n))]
    if closed:
        yield f"what was closed before the plan stays closed: {', '.join(closed)}"


def _finite(seconds: float) -> float | None:
    return seconds if seconds < math.inf else None
