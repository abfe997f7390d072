"""Turns Nomad's JSON into records. Any field that is false or empty may be absent or null."""

import zlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import msgspec

from drainproof.budgets.entries import stated_in
from drainproof.history.records import (
    Allocation,
    Deployment,
    DrainSpec,
    Evaluation,
    Event,
    GroupSpec,
    JobState,
    LastDrain,
    NodeState,
    Reschedule,
    Service,
    TaskSpec,
    TaskState,
)
from drainproof.nomad.api import shapes

Json = dict[str, Any]

_NOT_RESUMED = {"Killing", "Terminated"}  # only the loop that watches a task also says Killed
_SIGKILL = 9
# A change to nothing but these replaces no allocation. scheduler/util.go: tasksUpdated
_IN_PLACE = {"Count", "Update", "Migrate", "Scaling", "ReschedulePolicy", "ShutdownDelay", "KillTimeout"}
_FOR_EVERY_GROUP = ("Meta", "Constraints", "Affinities", "Spreads", "Datacenters", "NodePool")


def event(raw: Json, at: float) -> Event | None:
    """One entry of the event stream, or None for a kind that histories do not hold."""
    index, payload, kind = raw["Index"], raw.get("Payload") or {}, raw.get("Type", "")
    if data := payload.get("Allocation"):
        return allocation(data, at, index)
    if data := payload.get("Node"):
        return node(data, at, index, purged=kind == "NodeDeregistration")
    if data := payload.get("Job"):
        # A purge repeats the job as it last was; a plain stop shows it stopped.
        return job(data, at, index, purged=kind.endswith("Deregistered") and data["ModifyIndex"] != index)
    if data := payload.get("Deployment"):
        return Deployment(
            at=at,
            index=index,
            id=data["ID"],
            job_id=data["JobID"],
            job_version=data.get("JobVersion", 0),
            namespace=data["Namespace"],
            status=data["Status"],
            unpromoted=any(
                group.get("DesiredCanaries") and not group.get("Promoted") for group in deployed_groups(data)
            ),
            canaries={
                name: group["DesiredCanaries"]
                for name, group in (data.get("TaskGroups") or {}).items()
                if group and group.get("DesiredCanaries") and not group.get("Promoted")
            },
        )
    if data := payload.get("Evaluation"):
        return Evaluation(
            at=at,
            index=index,
            id=data["ID"],
            job_id=data["JobID"],
            namespace=data["Namespace"],
            trigger=data["TriggeredBy"],
            status=data["Status"],
            node_id=data.get("NodeID") or "",
            previous_id=data.get("PreviousEval") or "",
            wait_until=_set_moment(data.get("WaitUntil")),
            unplaced=tuple(data.get("FailedTGAllocs") or ()),
        )
    if data := payload.get("Service"):
        return service(data, at, index, registered=kind == "ServiceRegistration")
    return None


def deployed_groups(deployment: Json) -> list[Json]:
    """1.11.2 can give a system job's deployment a group that is null."""
    return [group for group in (deployment.get("TaskGroups") or {}).values() if group]


def node(data: Json, at: float, index: int, purged: bool = False) -> NodeState:
    strategy, last = data.get("DrainStrategy"), data.get("LastDrain")
    events = [e for e in data.get("Events") or () if e.get("Subsystem") in ("Cluster", "Drain")]
    drain_events = [e for e in events if e["Subsystem"] == "Drain"]
    return NodeState(
        at=at,
        index=index,
        id=data["ID"],
        name=data["Name"],
        status="purged" if purged else data["Status"],
        eligible=data["SchedulingEligibility"] == "eligible",
        drain=None if strategy is None else _drain(strategy),
        last_drain=last
        and LastDrain(
            status=last["Status"],
            accessor_id=last.get("AccessorID", ""),
            meta=last.get("Meta") or {},
            started_at=_set_moment(last.get("StartedAt")),
            updated_at=_set_moment(last.get("UpdatedAt")),
        ),
        deadline_reached=bool(drain_events) and "deadline_reached" in (drain_events[-1].get("Details") or {}),
        latest_event=events[-1].get("Message", "") if events else "",
    )


def _drain(strategy: Json) -> DrainSpec:
    spec = strategy.get("DrainSpec") or strategy
    deadline = spec.get("Deadline", 0)
    return DrainSpec(
        deadline_at=moment(strategy["ForceDeadline"]) if deadline > 0 else None,
        force=deadline < 0,
        ignore_system=spec.get("IgnoreSystemJobs", False),
    )


def allocation(data: Json, at: float, index: int) -> Allocation:
    deployment, transition = data.get("DeploymentStatus") or {}, data.get("DesiredTransition") or {}
    tracker = data.get("RescheduleTracker") or {}
    return Allocation(
        at=at,
        index=index,
        id=data["ID"],
        name=data["Name"],
        namespace=data["Namespace"],
        job_id=data["JobID"],
        group=data["TaskGroup"],
        node_id=data["NodeID"],
        desired=data["DesiredStatus"],
        status=data["ClientStatus"],
        modified_at=seconds(data.get("ModifyTime")),
        previous_id=data.get("PreviousAllocation") or None,
        marked=bool(transition.get("Migrate")),
        healthy=deployment.get("Healthy"),
        canary=deployment.get("Canary", False),
        reschedules=len(tracker.get("Events") or ()),
        found_no_room=tracker.get("LastReschedule") == "no placement",
        tasks={name: _task(state) for name, state in (data.get("TaskStates") or {}).items()},
        # The drainer leaves this field null. `alloc stop` always sets it, if only to false.
        by_hand=bool(transition.get("Migrate")) and transition.get("NoShutdownDelay") is not None,
        skips_delay=bool(transition.get("NoShutdownDelay")),
        why_stopped=data.get("DesiredDescription") or "",
        in_deployment=bool(data.get("DeploymentID")),
        timed_out="max_run_duration" in (data.get("ClientDescription") or ""),
        evaluation_id=data.get("EvalID") or "",
        job_version=data.get("JobVersion"),
        preempted_by=data.get("PreemptedByAllocation") or "",
        rescheduling=bool(transition.get("Reschedule") or transition.get("ForceReschedule")),
        follow_up_id=data.get("FollowupEvalID") or "",
    )


def _task(state: Json) -> TaskState:
    events = state.get("Events") or []
    starts = [position for position, e in enumerate(events) if e["Type"] == "Started"]
    latest_run = events[starts[-1] :] if starts else []
    first = {e["Type"]: e for e in reversed(latest_run)}
    times = {kind: seconds(e["Time"]) for kind, e in first.items()}
    end = first.get("Terminated", {})
    out_of_memory = (end.get("Details") or {}).get("oom_killed") == "true"
    return TaskState(
        state=state["State"],
        started_at=times.get("Started"),
        killing_at=times.get("Killing"),
        exited_at=times.get("Terminated") or times.get("Killed"),
        killed=end.get("Signal") == _SIGKILL or end.get("ExitCode") == 128 + _SIGKILL,
        lost_status_after=_lost_status_after(first.get("Killing", {}), end),
        restarts=state.get("Restarts", 0),
        set_up_at=next((seconds(e["Time"]) for e in events if e["Type"] == "Task Setup"), None),
        prodded=bool(first.keys() & {"Signaling", "Restart Signaled"}) or out_of_memory,
        failure=next((e["Type"] for e in events if e.get("FailsTask")), ""),
        never_resumed=state["State"] == "dead"
        and first.keys() & {"Killing", "Terminated", "Killed"} == _NOT_RESUMED,
        ordered_restarts=tuple(_ordered_restarts(events)),
    )


def lost_status(event: Json) -> bool:
    """The client closed the executor before it had heard how the task ended. drivers/rawexec: StopTask"""
    return event.get("Type") == "Terminated" and "executor: error waiting" in event.get("Message", "")


def _lost_status_after(killing: Json, end: Json) -> float | None:
    if not (lost_status(end) and killing.get("KillTimeout")):
        return None
    return seconds(end["Time"] - killing["Time"] - killing["KillTimeout"])


def _ordered_restarts(events: list[Json]) -> Iterator[tuple[float, float]]:
    ordered_at = None
    for event in events:
        if event["Type"] == "Restart Signaled":
            ordered_at = ordered_at or seconds(event["Time"])
        elif event["Type"] in ("Terminated", "Started"):
            if ordered_at and event["Type"] == "Terminated":
                yield ordered_at, seconds(event["Time"])
            ordered_at = None


def task_events(allocation: Json) -> dict[str, str]:
    """The last things that the client said about each task."""
    return {
        task: "; ".join(event.get("DisplayMessage") or event["Type"] for event in state["Events"][-3:])
        for task, state in (allocation.get("TaskStates") or {}).items()
        if state.get("Events")
    }


def job(data: Json, at: float, index: int, purged: bool = False) -> JobState:
    groups = data.get("TaskGroups") or []
    return JobState(
        at=at,
        index=index,
        id=data["ID"],
        namespace=data["Namespace"],
        type=data["Type"],
        version=data.get("Version", 0),
        stopped=purged or data.get("Stop", False),
        purged=purged,
        plugin=any(task.get("CSIPluginConfig") for group in groups for task in group["Tasks"]),
        groups={group["Name"]: _group(group, data) for group in groups},
        template=bool(data.get("Periodic") or (data.get("ParameterizedJob") and not data.get("Dispatched"))),
    )


def shaped_job(shape: shapes.Job) -> JobState:
    return job(msgspec.to_builtins(shape), 0, 0)


def _group(group: Json, job: Json) -> GroupSpec:
    services = [service for owner in (group, *group["Tasks"]) for service in owner.get("Services") or ()]
    has_checks = any(service.get("Checks") for service in services)
    blocks: dict[Literal["migrate", "update"], Json] = {
        "migrate": group.get("Migrate") or {},
        "update": group.get("Update") or {},
    }
    disconnect = group.get("Disconnect") or {}
    return GroupSpec(
        count=group.get("Count", 0),
        max_parallel=group["Migrate"].get("MaxParallel", 0) if group.get("Migrate") else None,
        shutdown_delay=seconds(group.get("ShutdownDelay")),
        has_services=bool(group.get("Services")),
        deploys=bool((group.get("Update") or {}).get("MaxParallel")),
        tasks={
            task["Name"]: TaskSpec(
                kill_timeout=0 if task.get("KillSignal") == "SIGKILL" else seconds(task.get("KillTimeout")),
                shutdown_delay=seconds(task.get("ShutdownDelay")),
                hook=(task.get("Lifecycle") or {}).get("Hook"),
                sidecar=(task.get("Lifecycle") or {}).get("Sidecar", False),
                leader=task.get("Leader", False),
                has_services=bool(task.get("Services")),
            )
            for task in group["Tasks"]
        },
        min_healthy_time=seconds((group.get("Migrate") or {}).get("MinHealthyTime")),
        migrates_disk=(group.get("EphemeralDisk") or {}).get("Migrate", False),
        sticky_disk=(group.get("EphemeralDisk") or {}).get("Sticky", False),
        has_checks=has_checks,
        checked_for={
            name: seconds(block.get("MinHealthyTime"))
            for name, block in blocks.items()
            if has_checks and block.get("HealthCheck") == "checks"
        },
        canaries=blocks["update"].get("Canary") or 0,
        healthy_deadline=max(seconds(block.get("HealthyDeadline")) for block in blocks.values()),
        lost_after=seconds(disconnect.get("LostAfter") or group.get("MaxClientDisconnect")),
        stop_after=seconds(disconnect.get("StopOnClientAfter") or group.get("StopAfterClientDisconnect")),
        essence=_essence(group, job),
        reschedule=_reschedule(group["ReschedulePolicy"]) if group.get("ReschedulePolicy") else None,
        replaces_unreachable=disconnect.get("Replace") is not False
        and not group.get("PreventRescheduleOnLost"),
        budget=group.get("Budget") or stated_in(group.get("Meta"), job.get("Meta")),
    )


def _reschedule(policy: Json) -> Reschedule:
    delay = seconds(policy.get("Delay"))
    return Reschedule(
        attempts=None if policy.get("Unlimited") else policy.get("Attempts", 0),
        delay=delay,
        max_delay=delay if policy.get("DelayFunction") == "constant" else seconds(policy.get("MaxDelay")),
    )


def _essence(group: Json, job: Json) -> str:
    parts = [
        {key: value for key, value in part.items() if key not in _IN_PLACE and key != "Tasks"}
        for part in (group, *group["Tasks"])
    ]
    text = msgspec.json.encode([parts, *map(job.get, _FOR_EVERY_GROUP)], order="sorted")
    return f"{zlib.crc32(text):08x}"


def service(data: Json, at: float, index: int, registered: bool = True) -> Service:
    return Service(
        at=at,
        index=index,
        id=data["ID"],
        name=data["ServiceName"],
        job_id=data["JobID"],
        allocation_id=data["AllocID"],
        address=f"{data.get('Address', '')}:{data.get('Port', 0)}",
        registered=registered,
        namespace=data["Namespace"],
    )


def moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _set_moment(text: str | None) -> float:
    """Go's zero time is in the year 1."""
    return max(moment(text), 0.0) if text else 0.0


def seconds(nanoseconds: int | None) -> float:
    return (nanoseconds or 0) / 1e9
