"""The cluster on which a question is played, with all that had to be assumed or left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.history.names import job_name
from drainproof.history.records import NodeState
from drainproof.model.timers import KILL_TIMEOUT, MAX_KILL_TIMEOUT
from drainproof.nomad.api import shapes
from drainproof.nomad.scheduling.room import Cluster, GroupKey, work_of
from drainproof.nomad.visiting.survey import ListedNode, choose
from drainproof.rehearse import copying, fleet, luck, made_up, newcomers
from drainproof.rehearse.fleet import Fleet
from drainproof.rehearse.jobfiles import Reading
from drainproof.rehearse.luck import Squeeze
from drainproof.rehearse.play import Plan, Step, refuse_too_many
from drainproof.rehearse.question import Question
from drainproof.rehearse.snapshot import Idle, Omission, Snapshot
from drainproof.rehearse.times import told_of
from drainproof.rehearse.timing import DEFAULT_START
from drainproof.support.builds import Build
from drainproof.support.durations import in_words

_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Setting:
    plan: Plan
    reading: Reading
    made_up: bool  # so a node that no group can use may be our fault
    squeezes: dict[GroupKey, Squeeze]
    omissions: list[Omission]
    assumptions: list[str]


def setting_for(
    question: Question, reading: Reading, jobs: list[shapes.Job], first: Build, target: Build
) -> Setting:
    snapshot, jobs, assumptions = _cluster_for(question.source, jobs, first.version)
    if question.upgrade_from:
        snapshot = replace(snapshot, nodes=tuple(_on_version(node, first.version) for node in snapshot.nodes))
    refuse_too_many(
        sum(len(snapshot.nodes) if j.on_every_node else g.Count for j in jobs for g in j.TaskGroups)
    )
    if not snapshot.may_lack_jobs:
        question.times.refuse_strays([*snapshot.jobs, *(idle.job for idle in snapshot.idle), *jobs])
    nodes, added = nodes_to_drain(snapshot, question.drain), new_nodes(snapshot, question.add)
    waves = [[node] for node in nodes] if question.rolling else [nodes]
    returns = question.rolling or question.times.downtime is not None
    steps = [
        Step(add=() if n else added, nodes=wave, reopen=[node for node in wave if returns and is_open(node)])
        for n, wave in enumerate(waves)
    ]
    cluster, there = cluster_of(snapshot, added), {node.ID for node in snapshot.nodes}
    places = tuple(placed for placed in luck.worst_places(cluster, jobs, waves) if placed.node_id in there)
    plan = Plan(
        snapshot=replace(snapshot, jobs=(*snapshot.jobs, *jobs), allocations=snapshot.allocations + places),
        new={job.key for job in jobs},
        steps=steps,
        request=question.request,
        times=question.times,
        upgrade_to=target if question.upgrade_from else None,
    )
    return Setting(
        plan=plan,
        reading=reading,
        made_up=not isinstance(question.source, Snapshot | Fleet),
        squeezes=luck.squeezes(cluster, jobs, [idle.job for idle in snapshot.idle], waves),
        omissions=[
            *snapshot.omissions,
            *(omission for file in reading.files for omission in copying.omissions_of(file.job)),
            *other_drains(snapshot, nodes),
            *runs_to_come(plan, cluster, waves[1:]),
        ],
        assumptions=[*assumptions, *_assumed_of_runs(reading), *assumed(plan, cluster)],
    )


def _cluster_for(
    source: Snapshot | Fleet | int | None, jobs: list[shapes.Job], version: str
) -> tuple[Snapshot, list[shapes.Job], list[str]]:
    """The cluster on which the job files run, those jobs, and what was assumed."""
    if isinstance(source, Snapshot):
        new = {job.key for job in jobs}
        without = replace(
            source,
            jobs=tuple(job for job in source.jobs if job.key not in new),
            idle=tuple(idle for idle in source.idle if idle.job.key not in new),
            allocations=tuple(placed for placed in source.allocations if placed.job_key not in new),
            omissions=tuple(omission for omission in source.omissions if omission.job not in new),
        )
        replaced = [
            f"the file of {job.ID} has taken the live job's place" for job in source.jobs if job.key in new
        ]
        return without, jobs, replaced
    jobs = [_with_any_device(job) for job in jobs]
    nodes, assumptions = (
        made_up.completed(source, jobs, version)
        if isinstance(source, Fleet)
        else made_up.fleet_for(jobs, source, version)
    )
    return (
        Snapshot(nodes=tuple(fleet.nodes_of(nodes, jobs)), volumes=fleet.volumes_for(jobs)),
        jobs,
        assumptions,
    )


def _with_any_device(job: shapes.Job) -> shapes.Job:
    """A made-up device has no attributes, and is taken to be the right one."""

    def relaxed(task: shapes.Task) -> shapes.Task:
        devices = tuple(replace(device, Constraints=()) for device in task.Resources.Devices)
        return replace(task, Resources=replace(task.Resources, Devices=devices))

    return replace(
        job, TaskGroups=tuple(replace(g, Tasks=tuple(map(relaxed, g.Tasks))) for g in job.TaskGroups)
    )


def _on_version(node: shapes.Node, version: str) -> shapes.Node:
    return replace(node, Attributes=node.Attributes | {"nomad.version": version})


def nodes_to_drain(snapshot: Snapshot, names: Sequence[str]) -> list[shapes.Node]:
    nodes = {node.ID: node for node in snapshot.nodes}
    if not nodes:
        raise BadInput("the cluster has no node that is ready")
    if not names:
        return sorted(nodes.values(), key=lambda node: (len(node.Name), node.Name))
    listed = [
        ListedNode(NodeState(at=0, index=0, id=node.ID, name=node.Name, status="ready", eligible=True), False)
        for node in nodes.values()
    ]
    return [nodes[id] for id in dict.fromkeys(choose(listed, name).id for name in names)]


def new_nodes(snapshot: Snapshot, models: Sequence[str]) -> list[shapes.Node]:
    """`models` names, for each, the node that it is like."""
    named = {name: nodes_to_drain(snapshot, [name])[0] for name in set(models)}
    return newcomers.like([named[name] for name in models], snapshot.nodes)


def is_open(node: shapes.Node) -> bool:
    return node.SchedulingEligibility == "eligible"


def other_drains(snapshot: Snapshot, drained: list[shapes.Node]) -> Iterator[Omission]:
    busy = {placed.node_id for placed in snapshot.allocations if placed.status != "complete"}
    for node in snapshot.nodes:
        if node.ID in snapshot.draining and node.ID in busy and node not in drained:
            yield Omission(
                what=f"the drain of {node.Name}, which is under way: add it with --drain", decisive=True
            )


def _may_run_on(cluster: Cluster, job: shapes.Job, waves: Sequence[luck.Wave]) -> bool:
    nodes = {node.ID for wave in waves for node in wave}
    return any(not nodes.isdisjoint(cluster.suited(work)) for work in work_of(job))


def runs_to_come(plan: Plan, cluster: Cluster, waiting: Sequence[luck.Wave]) -> Iterator[Omission]:
    """An idle job may begin a run on a node that is open while it is `waiting` for its turn."""
    limit = 0.0 if plan.request.force else plan.request.deadline

    def may_outlast(idle: Idle) -> bool:
        told = told_of(plan.times.batch, idle.job.key)
        needs = idle.work if told is None else told
        return needs is None or (limit is not None and needs >= limit)

    later = (idle for idle in plan.snapshot.idle if _may_run_on(cluster, idle.job, waiting))
    unsure = [idle.job for idle in later if may_outlast(idle)]
    if unsure:
        what = f"a run of {_names(unsure)} that begins on a node before its turn, and outlasts the deadline"
        yield Omission(what=f"{what}: say with --batch-time how long runs take", decisive=True)


def _assumed_of_runs(reading: Reading) -> Iterator[str]:
    for file in reading.files:
        if file.job.get("Periodic") or file.job.get("ParameterizedJob"):
            yield f"one run of {file.job['ID']} is under way"


def assumed(plan: Plan, cluster: Cluster) -> Iterator[str]:
    if idle := [idle.job for idle in plan.snapshot.idle if _may_run_on(cluster, idle.job, plan.waves[:1])]:
        yield f"no further run of {_names(idle)} begins before the drain does"
    if plan.new:
        yield "as much of each job file's work as can be is on a node that is drained"
    guessed = " ".join(guess for timing in plan.timings.values() for guess in timing.guesses)
    for option, assumption in {
        "--start-time": f"a task whose start was not seen takes {in_words(DEFAULT_START)}",
        "--stop-time": f"a task exits at its signal, or uses all of a kill_timeout above {KILL_TIMEOUT:g} s",
        "--max-kill-timeout": f"clients cap kill_timeout at {in_words(MAX_KILL_TIMEOUT)}",
    }.items():
        if option in guessed:
            yield f"for the figures, {assumption} ({option})"
    if guessed:
        yield "for the verdict, each is also as slow as its job's settings allow"
    tasks = ((job, task) for job in plan.jobs for group in job.TaskGroups for task in group.Tasks)
    if slow := {job.key: job for job, task in tasks if task.ShutdownDelay or task.hook == "poststop"}:
        yield (
            f"nobody runs `nomad system gc` while {_names([*slow.values()])} stops: it can delete an "
            "allocation in a task's shutdown_delay or before its poststop task, and strand its replacement"
        )


def _names(jobs: Sequence[shapes.Job]) -> str:
    names = sorted(job_name(job.key) for job in jobs)
    return ", ".join(names[:_NAMED]) + (
        f" or {len(names) - _NAMED} other jobs" if len(names) > _NAMED else ""
    )


def cluster_of(snapshot: Snapshot, added: Sequence[shapes.Node] = ()) -> Cluster:
    """The nodes that are `added` have their system jobs already."""
    cluster = Cluster([*snapshot.nodes, *added], snapshot.volumes)
    work = {work.key: work for job in snapshot.jobs for work in work_of(job)}
    for placed in sorted(snapshot.allocations, key=lambda placed: (placed.job_key, placed.name)):
        if placed.status != "complete" and (key := (placed.job_key, placed.group)) in work:
            cluster.start.put(work[key], placed.node_id)
    for node, each in product(added, [each for each in work.values() if each.job.Type == "system"]):
        if each.group.Count and node.ID in cluster.suited(each) and cluster.start.fits(each, node.ID):
            cluster.start.put(each, node.ID)
    return cluster
