"""From a case to a plan that the twin has been through without harm."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from msgspec.structs import replace

from drainproof.errors import Inconclusive
from drainproof.history.names import job_name
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.planning import cures, drafting, proof
from drainproof.planning.case import Case
from drainproof.planning.drafting import Blocked, Draft
from drainproof.planning.proof import Proof
from drainproof.rehearse import answer, staging
from drainproof.rehearse.findings import NOT_MODELLED
from drainproof.rehearse.snapshot import Omission
from drainproof.support.builds import Build

_MOST_DRAFTS = 6
# The promises that a plan rests on. Lateness is not among them: what it costs is in the twin's own figures.
_RELIED_ON = "max-parallel no-placement-on-ineligible stays-closed only-drained-nodes no-panic"


@dataclass(frozen=True, kw_only=True)
class Result:
    case: Case
    draft: Draft
    proof: Proof | None  # None if no node can go
    cures: Mapping[str, Mapping[GroupKey, str]]  # for each blocked node that they were seen to free
    omissions: list[Omission]
    assumptions: list[str]


def plan(case: Case, build: Build, say: Callable[[str], None]) -> Result:
    abandoned = threading.Event()

    blocked: Blocked = {}
    alone: set[str] = set()
    with ThreadPoolExecutor(1) as pool:
        try:
            for _ in range(_MOST_DRAFTS):
                draft = drafting.draft(case, blocked, alone)
                say(f"Rehearsing {len(draft.steps)} wave(s) on Nomad {build.version}.")
                advice = pool.submit(_tried_cures, case, draft, build, abandoned)
                played = proof.rehearse(case, draft, build, abandoned)
                if not (played and played.harms):
                    return _result(case, draft, played, advice.result())
                abandoned.set()
                wait([advice])
                abandoned.clear()
                blocked = _learn(played, blocked, alone)
        finally:
            abandoned.set()
    assert played
    (job, group), _, text, *_ = played.harms[0].obstacle
    raise Inconclusive(f"in {_MOST_DRAFTS} drafts, none spared {job_name(job)}.{group}: {text}")


def _learn(played: Proof, blocked: Blocked, alone: set[str]) -> Blocked:
    """A node is blocked if its company in the wave, or the nodes that were closed, cannot be to blame."""
    company = {node.ID: len(step.nodes) for step in played.plan.steps for node in step.nodes}
    tried, more = set(alone), dict(blocked)
    for obstacle, nodes in played.harms:
        for node in nodes:
            if node in tried or (company[node] == 1 and not obstacle.part.stranded):
                more[node] = [*more.get(node, ()), obstacle]
            alone.add(node)
    return more


def _tried_cures(
    case: Case, draft: Draft, build: Build, abandoned: threading.Event
) -> dict[str, dict[GroupKey, str]]:
    if not draft.blocked:
        return {}
    treatment = cures.treatment(case, draft)
    if not (played := proof.rehearse(treatment.case, treatment.draft, build, abandoned)):
        return {}
    freed = {node.ID for step in played.plan.steps[: len(played.outcome.played)] for node in step.nodes}
    freed -= {node for harm in played.harms for node in harm.nodes}
    return {
        node: {o.group: treatment.advice[o.group] for o in obstacles if o.group in treatment.advice}
        for node, obstacles in draft.blocked.items()
        if node in freed
    }


def _result(
    case: Case,
    draft: Draft,
    played: Proof | None,
    advice: Mapping[str, Mapping[GroupKey, str]],
) -> Result:
    plan, snapshot = played.plan if played else proof.plan_of(case, draft), case.snapshot
    waiting = [[node for node in case.nodes if node.ID in draft.open_while_waiting]]
    omissions = [
        *snapshot.omissions,
        *staging.other_drains(snapshot, []),
        *staging.runs_to_come(plan, case.cluster, waiting),
        *_luck(draft),
        *(_of_the_twin(played) if played else ()),
        *_guesses(draft),
    ]
    jobs = {standing.key[0] for standing in (played.standings if played else ())}
    jobs |= {obstacle.group[0] for some in draft.blocked.values() for obstacle in some}
    waived = {job for job, group in draft.stakes if case.tolerance.budgets.accepts(job, group, NOT_MODELLED)}
    omissions = [replace(each, decisive=False) if each.job in waived else each for each in omissions]
    return Result(
        case=case,
        draft=draft,
        proof=played,
        cures=advice,
        omissions=[each for each in dict.fromkeys(omissions) if not each.job or each.job in jobs],
        assumptions=list(staging.assumed(plan, case.cluster)),
    )


def _luck(draft: Draft) -> Iterator[Omission]:
    for job, group in sorted(draft.hoped):
        what = (
            f"where the scheduler puts its group {group}. If it puts several on a node that is still to "
            "come, that node cannot be drained within the budget. A distinct_hosts constraint would settle it"
        )
        yield Omission(what=what, job=job, decisive=True)


def _of_the_twin(played: Proof) -> Iterator[Omission]:
    yield from played.outcome.omissions
    if (ended := len(played.outcome.played)) < len(played.plan.steps):
        yield Omission(what=f"what follows wave {ended + 1}, whose drains never end", decisive=True)
    for standing in played.standings:
        preempted = standing.outage and not standing.cost.drained and standing.budget.breach(0, math.inf)
        if preempted and (guesses := played.plan.timings[standing.key].guesses):
            what = f"{', and '.join(guesses)}, which decides its outage when other work preempts it"
            yield Omission(what=what, job=standing.key[0], decisive=True)
    judgement = answer.judge(played.timeline, _RELIED_ON)
    if judgement.outcome == "failed":
        new = next(finding for finding in judgement.findings if not finding.known_issues)
        yield Omission(what=f"a bug of Nomad's that is not known ({new.name}): {new.message}", decisive=True)
    elif judgement.outcome == "inconclusive":
        yield Omission(what=f"whether Nomad kept its promises: {judgement.reason}", decisive=True)


def _guesses(draft: Draft) -> Iterator[Omission]:
    every = {guess: None for stake in draft.stakes.values() for guess in stake.timing.guesses}
    for key, obstacle in {obstacle.group: obstacle for obstacle in draft.at_worst}.items():
        guesses = ", and ".join(draft.stakes[key].timing.guesses or every)
        what = f"{guesses}. At worst, in its group {key[1]}, {obstacle.text}"
        yield Omission(what=what, job=key[0], decisive=True)
