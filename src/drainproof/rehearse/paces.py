"""How long a live allocation took to start and to get healthy, by its client's own events."""

from drainproof.history.records import Allocation, JobKey
from drainproof.nomad import decode, shapes
from drainproof.nomad.decode import Json
from drainproof.rehearse.snapshot import Pace

Runs = dict[tuple[str, str, str], float]  # by namespace, job and group


def of(stub: Json, group: shapes.Group, stopped: list[Json], runs: Runs) -> Pace:
    """`stopped` are those of its job that were told to stop."""
    state = decode.allocation(stub, 0, 0)
    work = runs.get(_family(state))
    started, received = started_at(state, group), _moments(stub, "Received")
    if not (started and received) or any(task.restarts for task in state.tasks.values()):
        return Pace(work=work)
    # It may have waited for the one that it replaced, and the twin adds that wait by itself.
    waits = (end for old in stopped if old["Name"] == stub["Name"] for end in _moments(old, "Terminated"))
    began = max([min(received), *(end for end in waits if end < started)])
    first_start = min(_moments(stub, "Started", group), default=started)
    return Pace(start=round(max(first_start - began, 0), 3), checks=_checks(stub, group, started), work=work)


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


def _checks(stub: Json, group: shapes.Group, started: float) -> float:
    status = stub.get("DeploymentStatus") or {}
    if not (status.get("Healthy") and group.Migrate and group.Migrate.HealthCheck == "checks"):
        return 0.0
    took = decode.moment(status["Timestamp"]) - started
    # Nomad does not list which block judged it. In a deployment, as most are, that was `update`.
    for block in group.Update, group.Migrate:
        if block and block.MaxParallel and block.MinHealthyTime <= took * 1e9 <= block.HealthyDeadline:
            return round(took - decode.seconds(block.MinHealthyTime), 3)
    return 0.0  # a later deployment has judged it again


def _moments(stub: Json, kind: str, main_of: shapes.Group | None = None) -> list[float]:
    hooks = {task.Name for task in main_of.Tasks if task.Lifecycle} if main_of else ()
    return [
        decode.seconds(event["Time"])
        for name, task in (stub.get("TaskStates") or {}).items()
        for event in task.get("Events") or ()
        if event["Type"] == kind and name not in hooks
    ]
