"""What would free a blocked node, the cheapest first. A cure is a change to the case, so it can be tried."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from msgspec import structs

from drainproof.budgets import Budget
from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.nomad.scheduling.constraints import SPREADING
from drainproof.nomad.scheduling.room import Cluster, GroupKey
from drainproof.planning import drafting
from drainproof.planning.case import Case
from drainproof.planning.drafting import Draft
from drainproof.planning.stakes import Obstacle, Stake
from drainproof.rehearse import newcomers, state
from drainproof.rehearse.times import Told


@dataclass(frozen=True)
class Cure:
    text: str = ""
    change: Callable[[Case], Case] = lambda case: case
    nodes: Mapping[str, int] = field(default_factory=dict)  # to add, by the id of their model


@dataclass(frozen=True)
class Treatment:
    """Cures for all the groups that block a node, which hold together as far as a draft can tell."""

    case: Case
    draft: Draft
    advice: Mapping[GroupKey, str]


def treatment(case: Case, draft: Draft) -> Treatment:
    found: dict[GroupKey, list[Obstacle]] = defaultdict(list)
    for obstacle in (obstacle for some in draft.blocked.values() for obstacle in some):
        found[obstacle.group].append(obstacle)
    options = {
        key: _options(case, draft.stakes[key], some, len(draft.blocked)) for key, some in found.items()
    }
    # Where nodes come back, the other waves leave as much room as they found.
    ill = case if case.retires else replace(case, nodes=[n for n in case.nodes if n.ID in draft.blocked])
    while True:
        chosen = {key: some[0] for key, some in options.items() if some}
        models: dict[str, int] = {}
        cured = ill
        for cure in (cure for cures in chosen.values() for cure in cures):
            cured = cure.change(cured)
            models |= {model: max(count, models.get(model, 0)) for model, count in cure.nodes.items()}
        added = [case.cluster.nodes[model] for model, count in models.items() for _ in range(count)]
        cured = replace(cured, models=[*cured.models, *added])
        again = drafting.draft(cured, {})
        failed = {obstacle.group for some in again.blocked.values() for obstacle in some} | {
            *again.hoped,
            *(obstacle.group for obstacle in again.at_worst),
        }
        if not failed & chosen.keys():
            return Treatment(
                cured, again, {key: _words(case, cures, models) for key, cures in chosen.items()}
            )
        for key in failed & chosen.keys():
            options[key].pop(0)


def _words(case: Case, cures: list[Cure], models: Mapping[str, int]) -> str:
    nodes = {model: models[model] for cure in cures for model in cure.nodes}
    parts = [f"add {_many(count, 'more node')} like {case.names[model]}" for model, count in nodes.items()]
    return ", and ".join([*parts, *dict.fromkeys(cure.text for cure in cures if cure.text)])


def _many(count: int, thing: str) -> str:
    return f"one {thing}" if count == 1 else f"{count} {thing}s"


def _options(case: Case, stake: Stake, obstacles: list[Obstacle], blocked: int) -> list[list[Cure]]:
    """Each has a cure for every kind of obstacle, or is one that may remove them all."""
    by_kind = {o.kind: o for o in sorted(obstacles, key=lambda o: (-o.fewest, o.outage, o.part.most))}
    stranded = max(obstacle.part.stranded for obstacle in obstacles)
    room = list(_more_room(case, stake, blocked)) if stranded or stake.placed < stake.group.Count else []
    each = [cures for obstacle in by_kind.values() if (cures := list(_cures(case, stake, obstacle, room)))]
    in_step = (zip(each, row, strict=True) for row in zip_longest(*each))
    whole = [*room, *(_unpinning(stake) if stranded and not stake.job.on_every_node else ())]
    return [*([cure] for cure in whole), *([cure or own[-1] for own, cure in row] for row in in_step)]


def _unpinning(stake: Stake) -> Iterator[Cure]:
    rules = *stake.job.Constraints, *stake.group.Constraints
    pins = [rule for rule in rules if "unique." in rule.LTarget and rule.Operand not in SPREADING]

    def freed(job: shapes.Job) -> shapes.Job:
        job = structs.replace(job, Constraints=tuple(r for r in job.Constraints if r not in pins))
        return _with(
            job, stake.group.Name, Constraints=tuple(r for r in stake.group.Constraints if r not in pins)
        )

    if pins and not state.is_kept_by(stake.group):
        text = f"if it keeps no state on its node, drop its constraint on {pins[0].LTarget}"
        yield Cure(text, lambda case: _changed(case, stake.job.key, freed))


def _more_room(case: Case, stake: Stake, blocked: int) -> Iterator[Cure]:
    """A new node has none of a job's data, and is not the one that a job is pinned to."""
    there = {node.ID: node for node in case.snapshot.nodes}
    suited = [id for id in case.cluster.suited(stake.work) if id in there]
    if suited and not stake.is_bound_to_node:
        model = min(suited, key=lambda id: (-case.cluster.sizes[id]["memory"], there[id].Name))
        if Cluster(newcomers.like([there[model]], []), case.snapshot.volumes).suited(stake.work):
            for count in sorted({1, 2, 3, *([math.ceil(blocked / 2), blocked] if case.retires else [])}):
                yield Cure(nodes={model: count})


def _cures(case: Case, stake: Stake, obstacle: Obstacle, room: list[Cure]) -> Iterator[Cure]:
    group, key = stake.group, stake.key
    if obstacle.kind == "budget":
        yield from _for_a_budget(case, stake, obstacle, room)
    elif obstacle.kind == "unplaceable" and obstacle.part.returns:
        yield _budget_for(obstacle) if obstacle.part.pinned else _accepting(key, "unplaceable")
    elif obstacle.kind == "batch-cut-short":
        told = Told(0, "/".join(key[0]))
        yield Cure(
            "let it finish first, or say with --batch-time how much longer it needs",
            lambda case: replace(case, times=replace(case.times, batch=[*case.times.batch, told])),
        )
    elif obstacle.kind == "holds-drain" and group.Migrate and not group.Migrate.MaxParallel:
        one = structs.replace(group.Migrate, MaxParallel=1)
        yield Cure("set its migrate's max_parallel to 1", _edit(key, Migrate=one))
    elif obstacle.kind == "holds-drain":
        minutes = math.ceil(1.2 * (stake.leaves_in(obstacle.part.most) + stake.timing.stop) / 60)
        yield Cure(
            f"give --deadline {minutes}m",
            lambda case: replace(case, deadline=max(case.deadline, 60 * minutes)),
        )
    elif obstacle.kind == "disk-lost" and stake.is_bound_to_node:
        yield _accepting(key, "disk-lost", "if the nodes share that data, ")
    elif obstacle.kind == "disk-lost" and not group.EphemeralDisk.Migrate:
        disk = structs.replace(group.EphemeralDisk, Migrate=True)
        yield Cure("set migrate = true in its ephemeral_disk", _edit(key, EphemeralDisk=disk))


def _for_a_budget(case: Case, stake: Stake, obstacle: Obstacle, room: list[Cure]) -> Iterator[Cure]:
    group, key, migrate = stake.group, stake.key, stake.group.Migrate
    if migrate and obstacle.part.most > 1 and not obstacle.part.stranded:
        checks = "checks" if group.has_checks else migrate.HealthCheck
        changes = ["max_parallel to 1"] * (migrate.MaxParallel > 1)
        changes += ['health_check to "checks"'] * (checks != migrate.HealthCheck)
        if changes:
            careful = structs.replace(migrate, MaxParallel=1, HealthCheck=checks)
            yield Cure(f"set its migrate's {' and '.join(changes)}", _edit(key, Migrate=careful))
    if not (state.is_kept_by(group) or stake.job.on_every_node) and stake.serving == group.Count:
        count = group.Count + max(stake.budget.floor - obstacle.fewest, 1)
        copies = "a second copy" if count == 2 else f"{count} copies"
        text = f"if it keeps no state of its own, run {copies} until that node is done"
        for nodes in {}, *(cure.nodes for cure in room[:2]):
            yield Cure(text, _edit(key, Count=count), nodes)
    if obstacle.part.returns and stake.serving == stake.placed:
        yield _budget_for(obstacle)


def _budget_for(obstacle: Obstacle) -> Cure:
    (job, group), unknown = obstacle.group, ""
    if obstacle.fewest or obstacle.outage == math.inf:
        budget = Budget(min_available=obstacle.fewest, max_outage=math.inf, source="a cure")
        limit = f"min_available: {obstacle.fewest}"
        unknown = "" if obstacle.fewest else " (a max_outage counts here only with --downtime)"
    else:
        seconds = 10 * math.ceil(1.2 * obstacle.outage / 10)
        budget, limit = Budget(max_outage=seconds, source="a cure"), f"max_outage: {seconds}s"
    entry = _entry(limit, job="/".join(job), group=group)
    return Cure(
        f"accept it with the budget {entry}{unknown}",
        lambda case: replace(case, loosened={**case.loosened, obstacle.group: budget}),
    )


def _accepting(key: GroupKey, finding: str, condition: str = "") -> Cure:
    def change(case: Case) -> Case:
        allowed = [*case.tolerance.allowed, ("/".join(key[0]), finding)]
        return replace(case, tolerance=replace(case.tolerance, allowed=allowed))

    entry = _entry(f"findings: [{finding}]", namespace=key[0][0], job=key[0][1], group=key[1])
    return Cure(f"{condition}put {entry} under `accepted` in the budgets file", change)


def _entry(rest: str, **names: str) -> str:
    quoted = (f"{key}: {json.dumps(name, ensure_ascii=False)}" for key, name in names.items())
    return f"{{{', '.join(quoted)}, {rest}}}"


def _edit(key: GroupKey, **changes: object) -> Callable[[Case], Case]:
    def change(case: Case) -> Case:
        case = replace(case, scaled=case.scaled | {key[0]}) if "Count" in changes else case
        return _changed(case, key[0], lambda job: _with(job, key[1], **changes))

    return change


def _changed(case: Case, key: JobKey, change: Callable[[shapes.Job], shapes.Job]) -> Case:
    jobs = tuple(change(job) if job.key == key else job for job in case.snapshot.jobs)
    return replace(case, snapshot=structs.replace(case.snapshot, jobs=jobs))


def _with(job: shapes.Job, group: str, **changes: object) -> shapes.Job:
    groups = (structs.replace(each, **changes) if each.Name == group else each for each in job.TaskGroups)
    return structs.replace(job, TaskGroups=tuple(groups))
