"""One rehearsal: the work is put in its place, and the nodes are drained."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import Allocation, End, Header, JobKey
from drainproof.nomad.api import placement, shapes
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.builds import agent_log
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.nomad.visiting.survey import in_parallel
from drainproof.rehearse.clients import Clients
from drainproof.rehearse.gathering import GatheringClients
from drainproof.rehearse.luck import Wave
from drainproof.rehearse.snapshot import Omission, Snapshot
from drainproof.rehearse.stage import Stage
from drainproof.rehearse.times import Times
from drainproof.rehearse.timing import Timing, timings
from drainproof.rehearse.twin import Twin, touched
from drainproof.support.builds import Build

MAX_ALLOCATIONS = 20_000  # that are copied

_AFTERWARDS = 2.0  # for which `watch`, too, goes on once all is quiet


@dataclass(frozen=True, kw_only=True)
class Step:
    """What an operator does for one wave, in this order."""

    add: Wave = ()  # new nodes, which the snapshot lacks
    close: Wave = ()
    nodes: Wave  # are drained, and then away for the downtime
    reopen: Wave = ()
    evaluate: Sequence[JobKey] = ()


@dataclass(frozen=True, kw_only=True)
class Plan:
    snapshot: Snapshot  # with the job files in it
    new: Collection[JobKey]  # the job files
    steps: Sequence[Step]
    request: DrainRequest
    times: Times
    repeats: bool = False  # the drain of a node that is empty and still draining
    gathers: bool = False  # only a whole wave has to end on time, and not each of its drains
    upgrade_to: Build | None = None

    @property
    def waves(self) -> list[Wave]:
        return [step.nodes for step in self.steps]

    @cached_property
    def jobs(self) -> list[shapes.Job]:
        """Those that are copied."""
        keys = touched(self.snapshot, {node.ID for wave in self.waves for node in wave}, self.new)
        grows = any(step.add for step in self.steps)
        return [job for job in self.snapshot.jobs if job.key in keys or (grows and job.on_every_node)]

    @cached_property
    def timings(self) -> dict[GroupKey, Timing]:
        return timings(self.jobs, self.snapshot.allocations, self.times)


class Played(NamedTuple):
    """The moments of a step whose drains came to an end."""

    began: float
    emptied: float
    back: float
    settled: float


@dataclass(frozen=True, kw_only=True)
class Outcome:
    history: History
    played: list[Played]
    no_room: dict[GroupKey, str]  # why the scheduler could not place a group, in its own words
    omissions: list[Omission] = field(default_factory=list)


def play(twin: Twin, plan: Plan, abandoned: threading.Event) -> Outcome:
    copied = {job.key for job in plan.jobs}
    refuse_too_many(sum(placed.job_key in copied for placed in plan.snapshot.allocations))
    began, first_version = time.time(), twin.build.version
    omissions = twin.populate(plan.snapshot, copied, plan.new)
    if plan.upgrade_to:
        twin.upgrade(plan.upgrade_to)
    clients = GatheringClients if plan.gathers else Clients
    stage = Stage(twin, clients(plan.jobs, plan.snapshot.allocations, plan.timings), abandoned)
    with stage.recording(sorted(copied)):
        twin.start_scheduling()
        stage.settle()
        omissions += _unfaithful(stage, plan.new)
        _end_deployments(twin, stage)
        no_room = _why_no_room(twin, stage, [job for job in plan.jobs if job.key in plan.new], every=True)
        stage.clients.at_once = False
        played = []
        for step in plan.steps:
            _prepare(twin, stage, step)
            began_at, emptied = stage.clock.now(), _drain(stage, step.nodes, plan)
            no_room |= _why_no_room(twin, stage, plan.jobs)
            if not emptied:
                break
            emptied_at = stage.clock.now()
            if plan.times.downtime:
                stage.wait(plan.times.downtime)
            back_at = stage.clock.now()
            _bring_back(twin, stage, step, plan)
            played.append(Played(began_at, emptied_at, back_at, stage.clock.now()))

    end = End(at=stage.clock.now() + _AFTERWARDS, how="finished")
    notes = [note for name, log in twin.logs().items() for note in agent_log.notes(name, log, began)]
    checks = (checks for checks in stage.clients.checks() if checks.at < end.at)
    records = [*stage.records, *checks, *(replace(note, at=stage.clock.of(note.at)) for note in notes)]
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
    return Outcome(history=history, played=played, no_room=no_room, omissions=omissions)


def refuse_too_many(count: int) -> None:
    if count > MAX_ALLOCATIONS:
        raise BadInput(
            f"this touches {count} allocations, and the limit is {MAX_ALLOCATIONS}: drain fewer nodes"
        )


def _unfaithful(stage: Stage, new: Collection[JobKey]) -> list[Omission]:
    """A true copy gives the scheduler nothing to do."""
    found = {record.id for record in stage.records if isinstance(record, Allocation) and record.found}
    changed = {
        r.job_key
        for r in stage.records
        if isinstance(r, Allocation) and (r.id not in found or r.desired != "run")
    }
    what = "why it is not as the scheduler wants it, as when a task keeps failing"
    return [Omission(what=what, job=key, decisive=True) for key in sorted(changed) if key not in new]


def _end_deployments(twin: Twin, stage: Stage) -> None:
    """Job files stand for work that has been running for a while."""
    for deployment in list(stage.deployments.values()):
        twin.api.evaluate(deployment.job_id, deployment.namespace)  # or it would succeed only after 1.25 s
    stage.settle()


def _prepare(twin: Twin, stage: Stage, step: Step) -> None:
    in_parallel(twin.rpc.register, step.add)
    if step.add or step.close:
        stage.run_until(lambda: not stage.clients.are_changing())
    in_parallel(lambda node: twin.api.set_eligible(node.ID, False), step.close)


def _drain(stage: Stage, nodes: Wave, plan: Plan) -> bool:
    """Whether the drains came to an end, and with them the tasks that they stopped."""

    def is_empty(node: shapes.Node) -> bool:
        stopping = any(stand_in.stopping for stand_in in stage.clients.staying_on(node.ID))
        return not (stage.nodes[node.ID].drain or stopping)

    for node in nodes:
        stage.drain(node.ID, plan.request, repeat=plan.repeats)
    return stage.run_until(lambda: all(map(is_empty, nodes)))


def _bring_back(twin: Twin, stage: Stage, step: Step, plan: Plan) -> None:
    for node in step.nodes:
        stage.forget(node.ID)
        if plan.upgrade_to and node in step.reopen:
            twin.rpc.register(
                replace(node, Attributes=node.Attributes | {"nomad.version": plan.upgrade_to.version})
            )
    in_parallel(lambda node: twin.api.set_eligible(node.ID, True), step.reopen)
    for namespace, job in step.evaluate:
        twin.api.evaluate(job, namespace)
    stage.run_until(lambda: not stage.clients.are_changing())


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
