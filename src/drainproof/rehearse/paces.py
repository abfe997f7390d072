"""How long a live allocation took to start and to get healthy, by its client's own events."""

from collections.abc import Iterator

from drainproof.history.records import Allocation, JobKey
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.decode import Json
from drainproof.rehearse.snapshot import Pace

Runs = dict[tuple[str, str, str], float]  # by namespace, job and group

_WITH_IMAGES = ("docker", "podman", "containerd-driver")


def of(stub: Json, group: shapes.Group, stopped: list[Json], deployments: list[Json], runs: Runs) -> Pace:
    """`stopped` are those of its job that were told to stop, and `deployments` are its job's."""
    state = decode.allocation(stub, 0, 0)
    work = runs.get(_family(state))
    started, received = started_at(state, group), _moments(stub, "Received")
    if not (started and received) or any(task.restarts for task in state.tasks.values()):
        return Pace(work=work)
    # It may have waited for the one that it replaced, and the twin adds that wait by itself.
    waits = (end for old in stopped if old["Name"] == stub["Name"] for end in _moments(old, "Terminated"))
    began = max([min(received), *(end for end in waits if end < started)])
    first_start = min(_moments(stub, "Started", group), default=started)
    pulled = {name for name, event in _events(stub) if event["Type"] == "Driver"}
    return Pace(
        start=round(max(first_start - began, 0), 3),
        had_image=any(task.Driver in _WITH_IMAGES and task.Name not in pulled for task in group.Tasks),
        checks=_checks(stub, group, deployments, first_start),
        work=work,
    )


def started_at(state: Allocation, group: shapes.Group) -> float | None:
    """When the last of its main tasks started."""
    main = [state.tasks.get(task.Name) for task in group.Tasks if not task.Lifecycle]
    starts = [task.started_at for task in main if task and task.started_at]
    return max(starts) if starts and len(starts) == len(main) else None


def longest_runs(stubs: dict[JobKey, list[Json]]) -> Runs:
    """Of batch work that has finished. A periodic or dispatched job's runs count for each other."""
    runs: Runs = {}
    for stub in (stub for listed in stubs.values() for stub in listed):
        starts, ends = _moments(stub, "Started"), _moments(stub, "Terminated")
        finished = (stub["DesiredStatus"], stub["ClientStatus"]) == ("run", "complete")
        if finished and starts and ends and stub["JobType"] in ("batch", "sysbatch"):
            family = _family(decode.allocation(stub, 0, 0))
            runs[family] = max(runs.get(family, 0), round(max(ends) - min(starts), 3))
    return runs


def _family(state: Allocation) -> tuple[str, str, str]:
    return state.namespace, state.job_id.partition("/periodic-")[0].partition("/dispatch-")[0], state.group


def _checks(stub: Json, group: shapes.Group, deployments: list[Json], started: float) -> float | None:
    """Its health shows when they began to pass, if the block that judged it waited for them."""
    status, created = stub.get("DeploymentStatus") or {}, stub["CreateIndex"]
    own = [deployment for deployment in deployments if deployment["JobVersion"] == stub["JobVersion"]]
    if any(deployment["CreateIndex"] > created for deployment in own):
        return None  # it was updated in place, and judged again
    block = group.Update if any(created <= deployment["ModifyIndex"] for deployment in own) else group.Migrate
    if not (group.has_checks and status.get("Healthy") and block and block.HealthCheck == "checks"):
        return None
    took = decode.moment(status["Timestamp"]) - started - decode.seconds(block.MinHealthyTime)
    return round(max(took, 0), 3) if took <= decode.seconds(block.HealthyDeadline) else None


def _events(stub: Json) -> Iterator[tuple[str, Json]]:
    tasks = stub.get("TaskStates") or {}
    return ((name, event) for name, task in tasks.items() for event in task.get("Events") or ())


def _moments(stub: Json, kind: str, main_of: shapes.Group | None = None) -> list[float]:
    hooks = {task.Name for task in main_of.Tasks if task.Lifecycle} if main_of else ()
    return [decode.seconds(e["Time"]) for name, e in _events(stub) if e["Type"] == kind and name not in hooks]
