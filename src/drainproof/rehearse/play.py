"""One rehearsal: the work is put in its place, and the nodes are drained."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from drainproof.errors import BadInput, NomadError
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import Allocation, End, Header, JobKey
from drainproof.nomad import agent_log, placement, shapes
from drainproof.nomad.build import Build
from drainproof.nomad.drain_request import DrainRequest
from drainproof.rehearse.clients import Clients, GroupKey
from drainproof.rehearse.snapshot import Omission, Snapshot
from drainproof.rehearse.stage import Stage
from drainproof.rehearse.standins import Times
from drainproof.rehearse.twin import Twin, touched

MAX_ALLOCATIONS = 20_000  # that are copied

_AFTERWARDS = 2.0  # for which `watch`, too, goes on once all is quiet


@dataclass(frozen=True, kw_only=True)
class Plan:
    nodes: Sequence[shapes.Node]  # to drain
    rolling: bool
    request: DrainRequest
    times: Times
    upgrade_to: Build | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    history: History
    no_room: dict[GroupKey, str]  # why the scheduler could not place a group, in its own words
    omissions: list[Omission] = field(default_factory=list)


def play(twin: Twin, snapshot: Snapshot, new_jobs: Sequence[shapes.Job], plan: Plan) -> Outcome:
    copied = touched(snapshot, {node.ID for node in plan.nodes}, new_jobs)
    _refuse_too_many(snapshot, copied, new_jobs)
    began, first_version = time.time(), twin.build.version
    omissions = twin.populate(snapshot, copied)
    if plan.upgrade_to:
        twin.upgrade(plan.upgrade_to)
    jobs = [*(job for job in snapshot.jobs if job.key in copied), *new_jobs]
    stage = Stage(twin, Clients(jobs, snapshot.allocations, plan.times))
    no_room: dict[GroupKey, str] = {}
    with stage.recording(sorted(copied)):
        twin.start_scheduling()
        stage.settle()
        omissions += _unfaithful(stage)
        _deploy(twin, stage, new_jobs)
        no_room |= _why_no_room(twin, stage, new_jobs, every=True)
        stage.clients.at_once = False
        for wave in [[node] for node in plan.nodes] if plan.rolling else [list(plan.nodes)]:
            emptied = _drain(stage, wave, plan.request)
            no_room |= _why_no_room(twin, stage, jobs)
            if not emptied:
                break
            if plan.rolling:
                _bring_back(twin, stage, wave[0], plan)
            stage.run_until(lambda: not stage.clients.are_changing())

    end = End(at=stage.clock.now() + _AFTERWARDS, how="finished")
    notes = [note for name, log in twin.logs().items() for note in agent_log.notes(name, log, began)]
    records = [*stage.records, *(replace(note, at=stage.clock.of(note.at)) for note in notes)]
    header = Header(
        at=began,
        version=file.VERSION,
        scenario="rehearse",
        nomad_version=twin.build.version,
        nomad_sha256=twin.build.sha256,
        upgraded_from=first_version if plan.upgrade_to else "",
        backend="twin",
        servers=tuple(twin.servers),
        max_kill_timeout=1e6,
    )
    history = History(header, sorted(records, key=lambda record: record.at), end)
    return Outcome(history=history, no_room=no_room, omissions=omissions)


def _refuse_too_many(snapshot: Snapshot, copied: Collection[JobKey], new_jobs: Sequence[shapes.Job]) -> None:
    count = sum(placed.job_key in copied for placed in snapshot.allocations)
    count += sum(len(snapshot.nodes) if j.on_every_node else g.Count for j in new_jobs for g in j.TaskGroups)
    if count > MAX_ALLOCATIONS:
        raise BadInput(
            f"this touches {count} allocations, and the limit is {MAX_ALLOCATIONS}: drain fewer nodes"
        )


def _unfaithful(stage: Stage) -> list[Omission]:
    """A true copy gives the scheduler nothing to do."""
    found = {record.id for record in stage.records if isinstance(record, Allocation) and record.found}
    changed = {
        r.job_key
        for r in stage.records
        if isinstance(r, Allocation) and (r.id not in found or r.desired != "run")
    }
    what = "why it is not as the scheduler wants it, as when a task keeps failing"
    return [Omission(what=what, job=key, decisive=True) for key in sorted(changed)]


def _deploy(twin: Twin, stage: Stage, jobs: Sequence[shapes.Job]) -> None:
    """Job files stand for work that has been running for a while, so their deployments have to be over."""
    for job in sorted(jobs, key=lambda job: (not job.on_every_node, -job.Priority)):
        try:
            twin.register(job)
        except NomadError as error:
            if error.unreachable:
                raise
            raise BadInput(f"Nomad refuses the job {job.ID}: {error.said}") from None
    stage.settle()
    for deployment in list(stage.deployments.values()):
        twin.api.evaluate(deployment.job_id, deployment.namespace)  # or it would succeed only after 1.25 s
    stage.settle()


def _drain(stage: Stage, nodes: Sequence[shapes.Node], request: DrainRequest) -> bool:
    """Whether the drains came to an end, and with them the tasks that they stopped."""

    def is_empty(node: shapes.Node) -> bool:
        stopping = any(stand_in.stopping for stand_in in stage.clients.staying_on(node.ID))
        return not (stage.nodes[node.ID].drain or stopping)

    for node in nodes:
        stage.drain(node.ID, request)
    return stage.run_until(lambda: all(map(is_empty, nodes)))


def _bring_back(twin: Twin, stage: Stage, node: shapes.Node, plan: Plan) -> None:
    if plan.upgrade_to:
        twin.rpc.register(
            replace(node, Attributes=node.Attributes | {"nomad.version": plan.upgrade_to.version})
        )
    stage.forget(node.ID)
    if node.SchedulingEligibility == "eligible":
        twin.api.set_eligible(node.ID, True)


def _why_no_room(
    twin: Twin, stage: Stage, jobs: Sequence[shapes.Job], every: bool = False
) -> dict[GroupKey, str]:
    def is_short(job: shapes.Job, group: shapes.Group) -> bool:
        live = sum(stand_in.state.live for stand_in in stage.clients.in_group[job.key, group.Name])
        return (every or job.Type == "service") and live < group.Count

    return {
        (job.key, name): why
        for job in jobs
        if any(is_short(job, group) for group in job.TaskGroups)
        for name, why in placement.by_group(twin.api.http, job.ID, job.Namespace).items()
    }
