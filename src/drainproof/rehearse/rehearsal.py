"""From what the user gave to an answer."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.history.records import Allocation, NodeState
from drainproof.nomad import build, shapes
from drainproof.nomad.build import Build
from drainproof.nomad.drain_request import DrainRequest
from drainproof.nomad.survey import ListedNode, choose
from drainproof.rehearse import admission, answer, copying, fleet, jobfiles, made_up
from drainproof.rehearse.answer import Answer, Tolerance
from drainproof.rehearse.fleet import Fleet
from drainproof.rehearse.jobfiles import JobFile
from drainproof.rehearse.play import Outcome, Plan, play
from drainproof.rehearse.snapshot import Omission, Snapshot
from drainproof.rehearse.standins import DEFAULT_START, Times
from drainproof.rehearse.twin import Twin
from drainproof.support.durations import in_words
from drainproof.support.versions import Release


@dataclass(frozen=True, kw_only=True)
class Question:
    source: Snapshot | Fleet | int | None  # a live cluster, a described fleet, or how many nodes to make up
    job_files: Sequence[Path] = ()
    variables: Sequence[str] = ()
    var_files: Sequence[Path] = ()
    drain: Sequence[str] = ()  # none: every node
    rolling: bool = True
    request: DrainRequest
    times: Times
    tolerance: Tolerance
    nomad: str | None = None
    upgrade_from: str | None = None


def rehearse(question: Question, say: Callable[[str], None]) -> tuple[Answer, str]:
    """Also gives the log of the twin's server."""
    source = question.source
    if isinstance(source, Snapshot):
        _nodes_to_drain(source, question.drain)  # a mistyped name need not wait for a server
    if isinstance(source, Snapshot) and not (question.nomad or question.upgrade_from):
        target, omissions = build_like(source)
    else:
        target, omissions = build.resolve(question.nomad or build.default_spec()), []
    first = build.resolve(question.upgrade_from) if question.upgrade_from else target
    if first.release > target.release:
        raise BadInput(
            f"--upgrade-from {first.version} is newer than {target.version}: name a newer one with --nomad"
        )
    reading = jobfiles.read(target.path, question.job_files, question.variables, question.var_files)
    files = reading.files
    for line in reading.lines():
        say(line)

    twin = Twin(first)
    try:
        twin.open()
        jobs = admission.admit_all(twin.api, reading)
        omissions += [omission for file in files for omission in copying.omissions_of(file.job)]
        snapshot, jobs, assumptions = _stage_for(source, jobs, first.version)
        if question.upgrade_from:
            snapshot = replace(
                snapshot, nodes=tuple(_on_version(node, first.version) for node in snapshot.nodes)
            )
        nodes = _nodes_to_drain(snapshot, question.drain)
        say(f"Rehearsing {_title(nodes, question.rolling)} on Nomad {target.version}.")
        plan = Plan(
            nodes=nodes,
            rolling=question.rolling,
            request=question.request,
            times=question.times,
            upgrade_to=target if question.upgrade_from else None,
        )
        outcome = play(twin, snapshot, jobs, plan)
        log = "".join(twin.logs().values())
    finally:
        twin.close(keep=False)

    outcome.omissions.extend([*omissions, *_other_drains(snapshot, nodes)])
    if not isinstance(source, Snapshot | Fleet):
        outcome.omissions.extend(_unsuited(outcome))
    assumptions += _assumed_of_tasks(files, snapshot, question.times)
    return answer.conclude(outcome, snapshot, jobs, question.tolerance, assumptions), log


def build_like(source: Snapshot) -> tuple[Build, list[Omission]]:
    """The source's own release if it can be had, or else the nearest."""
    theirs = source.nomad_version
    wanted = ".".join(map(str, Release.of(theirs)))
    installed = [spec for spec in [build.default_spec()] if spec != build.PINNED]
    for spec in (*installed, wanted, f"hashicorp:{wanted}"):
        with suppress(BadInput):
            if (found := build.resolve(spec)).release == Release.of(theirs):
                return found, []
    nearest = build.resolve(build.nearest_to(Release.of(theirs)))
    what = f"Nomad {theirs}, which could not be had: the twin ran {nearest.version}. Give yours with --nomad"
    return nearest, [Omission(what=what)]


def _stage_for(
    source: Snapshot | Fleet | int | None, jobs: list[shapes.Job], version: str
) -> tuple[Snapshot, list[shapes.Job], list[str]]:
    """The cluster on which the job files run, those jobs, and what was assumed."""
    if isinstance(source, Snapshot):
        new = {job.key for job in jobs}
        without = replace(
            source,
            jobs=tuple(job for job in source.jobs if job.key not in new),
            allocations=tuple(placed for placed in source.allocations if placed.job_key not in new),
            omissions=tuple(omission for omission in source.omissions if omission.job not in new),
        )
        replaced = [
            f"the file of {job.ID} has taken the live job's place" for job in source.jobs if job.key in new
        ]
        return without, jobs, replaced
    jobs = [_with_any_device(job) for job in jobs]
    nodes, assumed = (
        made_up.completed(source, jobs, version)
        if isinstance(source, Fleet)
        else made_up.fleet_for(jobs, source, version)
    )
    return Snapshot(nodes=tuple(fleet.nodes_of(nodes, jobs)), volumes=fleet.volumes_for(jobs)), jobs, assumed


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


def _nodes_to_drain(snapshot: Snapshot, names: Sequence[str]) -> list[shapes.Node]:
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


def _title(nodes: list[shapes.Node], rolling: bool) -> str:
    which = ", ".join(node.Name for node in nodes) if len(nodes) < 3 else f"{len(nodes)} nodes"
    return f"a {'rolling ' * rolling}drain of {which}"


def _other_drains(snapshot: Snapshot, drained: list[shapes.Node]) -> Iterator[Omission]:
    busy = {placed.node_id for placed in snapshot.allocations if placed.status != "complete"}
    for node in snapshot.nodes:
        if node.ID in snapshot.draining and node.ID in busy and node not in drained:
            yield Omission(
                what=f"the drain of {node.Name}, which is under way: add it with --drain", decisive=True
            )


def _unsuited(outcome: Outcome) -> Iterator[Omission]:
    """If no made-up node suits a group at all, the fault may be ours."""
    placed = {(r.job_key, r.group) for r in outcome.history.records if isinstance(r, Allocation)}
    for (job, group), why in outcome.no_room.items():
        if (job, group) not in placed:
            what = f"a node that suits its group {group} ({why}): describe one with --fleet"
            yield Omission(what=what, job=job, decisive=True)


def _assumed_of_tasks(files: list[JobFile], snapshot: Snapshot, times: Times) -> Iterator[str]:
    for file in files:
        if file.job.get("Periodic") or file.job.get("ParameterizedJob"):
            yield f"one run of {file.job['ID']} is under way"
    if times.start is None and (files or any(placed.pace.start is None for placed in snapshot.allocations)):
        which = "a task" if not snapshot.allocations else "a task whose start was not seen"
        yield f"{which} takes {in_words(DEFAULT_START)} to start (--start-time)"
    if times.stop is None:
        yield "a task exits at its signal, or uses all of a kill_timeout above 5 s (--stop-time)"
