"""A last look at the cluster, for what no event tells: room, disks, services and the tasks' output."""

import re
import time
from contextlib import suppress

from msgspec.structs import replace

from drainproof.backends.base import Capability
from drainproof.errors import DrainproofError, NomadError
from drainproof.history import replacements
from drainproof.history.lives import Life
from drainproof.history.records import CsiNote
from drainproof.history.timeline import Timeline
from drainproof.judging.rules import demands
from drainproof.judging.rules.one_process import undecided as processes_undecided
from drainproof.judging.rules.work_returns import undecided as room_undecided
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.recording.probes import Probes
from drainproof.nomad.recording.views import views
from drainproof.nomad.scheduling import fits
from drainproof.scenario.context import Context

_PATIENCE = 3.0
_SETTLING = 6.0
_POLL = 0.25
_MAX_LOGS = 50  # allocations, the newest


def inspect(context: Context) -> dict[str, str]:
    """Adds to the recording, and returns the tasks' output by file name. What cannot be read is left out."""
    logs: dict[str, str] = {}
    with suppress(DrainproofError):
        if not context.recorder.gap:
            http = Transport(context.api.http.locate, patience=0, timeout=_PATIENCE)
            probes = Probes(http)
            timeline = _settle(context, http)
            _note_disks(context, timeline, probes)
            _note_vanished_services(context, timeline)
            logs = _task_logs(context, timeline, probes)
            _note_views(context, timeline, http)
    return logs


def _settle(context: Context, http: Transport) -> Timeline:
    """A scenario that ends with work owed, or a process left, would end too soon for a rule to object.

    So this waits for as long as Nomad is allowed to take, if that is not long, and then looks again.
    """
    _note_room(context, timeline := context.timeline(), http)
    timeline = context.timeline() if demands.unmet(timeline) else timeline
    horizon, waited = time.time() + timeline.allow(_SETTLING), False
    with suppress(DrainproofError):
        while any(time.time() < due + _POLL < horizon for due in _undecided(timeline)):
            context.pause(_POLL)
            timeline, waited = context.timeline(), True
        if waited:
            _note_room(context, timeline, http)
        if demands.unmet(timeline):
            context.catch_up()  # with whatever has only just made room
    return timeline


def _undecided(timeline: Timeline) -> list[float]:
    return [*room_undecided(timeline), *processes_undecided(timeline)]


def _note_room(context: Context, timeline: Timeline, http: Transport) -> None:
    jobs = [states[-1] for states in timeline.job_states.values()]
    if jobs and not timeline.header.foreign_work:
        with suppress(NomadError):
            for record in fits.reckon(http, list(timeline.nodes), jobs):
                context.recorder.add(record)
    for demand in demands.unmet(timeline):
        with suppress(NomadError):
            if room := Probes(http).room_for(demand.job, demand.group, demand.node_id):
                context.recorder.add(room)


def _note_disks(context: Context, timeline: Timeline, probes: Probes) -> None:
    moves = replacements.of_disks(timeline)
    for life in {life.placed.id: life for move in moves for life in move}.values():
        if _is_reachable(timeline, life):
            with suppress(NomadError):
                here = context.backend.folder_of(timeline.node_name(life.placed.node_id), life.placed.id)
                context.recorder.add(probes.disk_of(life.last, here))


def _note_vanished_services(context: Context, timeline: Timeline) -> None:
    """Nomad can drop a registration without an event, as when it deletes the allocation."""
    for life in timeline.lives.values():
        for *_, service in life.services.values():
            if service.registered and life.ended and service.provider == "nomad":
                listed = context.api.services(service.name, service.namespace)
                if service.id not in {other.id for other in listed}:
                    context.recorder.keep(
                        replace(service, at=max(life.ended.at, service.at + 1e-6), registered=False)
                    )


def _note_views(context: Context, timeline: Timeline, http: Transport) -> None:
    if context.backend.is_compared and Capability.OWN_CLUSTER in context.backend.capabilities:
        drained = {drain.node_id for drain in timeline.drains}
        for view in views(http, drained, csi=bool(timeline.all(CsiNote))):
            context.recorder.add(view)


def _task_logs(context: Context, timeline: Timeline, probes: Probes) -> dict[str, str]:
    logs = {}
    talkative = [
        life for life in timeline.lives.values() if life.placed.job_id.split("/")[0] in context.jobs_with_logs
    ]
    for life in talkative[-_MAX_LOGS:]:
        if life.last.tasks and _is_reachable(timeline, life):
            with suppress(NomadError):
                for name, text in probes.log_tails(life.last).items():
                    logs[re.sub(r"[^\w.-]", "_", f"task-{life.placed.id[:8]}-{name}")[:200]] = text
    return logs


def _is_reachable(timeline: Timeline, life: Life) -> bool:
    now = timeline.end.at
    client = timeline.node_name(life.placed.node_id)
    down = any(
        outage.agent == client and outage.end == float("inf") for outage in timeline.outages_during(now, now)
    )
    return not down and life.last.status != "removed"
