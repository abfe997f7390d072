"""Takes a snapshot of a live cluster. Every request is a GET."""

import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from drainproof.errors import Inconclusive, NomadError
from drainproof.history.records import JobKey
from drainproof.nomad import decode, shapes
from drainproof.nomad.decode import Json
from drainproof.nomad.survey import Survey, in_parallel
from drainproof.rehearse import paces
from drainproof.rehearse.snapshot import Omission, Placed, Snapshot
from drainproof.support import places

POLICY = places.FIXTURES / "policies" / "snapshot.hcl"


def take(survey: Survey) -> Snapshot:
    try:
        return _Copy(survey).take()
    except msgspec.ValidationError as error:
        raise Inconclusive(f"Nomad {survey.version} answered in a form that is new to us: {error}") from None


class _Copy:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._http = survey, survey.http
        self._omissions: list[Omission] = []

    def take(self) -> Snapshot:
        if lacks := self._survey.blind_spots():
            self._omit(f"the token may not see every namespace: it lacks {'; '.join(lacks)}")
        if "+ent" in self._survey.version:
            self._omissions.append(
                Omission(what="Enterprise's quotas, and its scheduler settings for node pools")
            )
        ready = [stub["ID"] for stub in self._http.all("nodes") if stub["Status"] == "ready"]
        nodes = {n["ID"]: n for n in in_parallel(lambda id: self._http.find("node", id), ready) if n}
        stubs: dict[JobKey, list[Json]] = defaultdict(list)
        for stub in self._http.all("allocations", namespace="*", resources="true"):
            stubs[stub["Namespace"], stub["JobID"]].append(stub)
        # A job that waits for room has no allocation, and would take whatever room the drain frees.
        wanted = [(j["Namespace"], j["ID"]) for j in self._http.all("jobs", namespace="*") if _is_active(j)]
        found = in_parallel(lambda key: self._http.find("job", key[1], namespace=key[0]), wanted)
        raw = {(data["Namespace"], data["ID"]): data for data in found if data}
        jobs = {key: shapes.read(data, shapes.Job) for key, data in raw.items()}
        for key, data in raw.items():
            self._omissions += omissions_of(data)
            self._note_dynamic_volumes(jobs[key], list(nodes.values()))
        self._note_deployments(raw)

        now, finished = self._survey.now(), paces.longest_runs(stubs)
        stopped = {key: [stub for stub in stubs[key] if stub["DesiredStatus"] != "run"] for key in jobs}
        allocations = [
            _placed(stub, job, group, stopped[key], finished, now)
            for key, job in jobs.items()
            for stub in stubs[key]
            if (group := job.group(stub["TaskGroup"])) and stub["NodeID"] in nodes
            if _counts(stub, raw[key])
        ]
        scheduler, volumes = self._scheduler(), tuple(self._volumes(list(jobs.values())))
        return Snapshot(
            taken_at=round(time.time()),
            nomad_version=self._survey.version,
            scheduler=scheduler,
            nodes=tuple(shapes.read(node, shapes.Node) for node in nodes.values()),
            draining=tuple(id for id, node in nodes.items() if node.get("DrainStrategy") is not None),
            jobs=tuple(jobs.values()),
            allocations=tuple(allocations),
            volumes=volumes,
            omissions=tuple(self._omissions),
        )

    def _omit(self, what: str, job: JobKey | None = None) -> None:
        self._omissions.append(Omission(what=what, job=job, decisive=True))

    def _scheduler(self) -> shapes.Scheduler:
        try:
            config = self._http.get("operator", "scheduler", "configuration")["SchedulerConfig"]
        except NomadError as error:
            if not _is_denial(error):
                raise
            self._omit(
                f"the scheduler's algorithm and preemption, which the token may not read: see {POLICY}"
            )
            return shapes.Scheduler()
        if config.get("PauseEvalBroker"):
            self._omit("the scheduler is paused, so a real drain would move nothing")
        return shapes.read(config, shapes.Scheduler)

    def _volumes(self, jobs: list[shapes.Job]) -> Iterator[shapes.CsiVolume]:
        users: dict[tuple[str, str], set[JobKey]] = defaultdict(set)
        for job in jobs:
            for source in csi_sources(job):
                users[job.Namespace, source].add(job.key)

        def read(volume: tuple[str, str]) -> Json | None:
            try:
                return self._http.find("volume", "csi", volume[1], namespace=volume[0])  # type: ignore[no-any-return]
            except NomadError as error:
                if not _is_denial(error):
                    raise
                for job in users[volume]:
                    self._omit(f"its volume {volume[1]}, which the token may not read: see {POLICY}", job)
                return None

        for data in filter(None, in_parallel(read, sorted({*users, *self._listed_volumes()}))):
            if data.get("ControllerRequired") and not data.get("ControllersHealthy"):
                for key in users[data["Namespace"], data["ID"]]:
                    self._omit(f"its volume {data['ID']} has no healthy controller to attach it", key)
            yield shapes.read(data, shapes.CsiVolume)

    def _listed_volumes(self) -> list[tuple[str, str]]:
        """A job file that is rehearsed on the snapshot may ask for any of them."""
        try:
            return [(v["Namespace"], v["ID"]) for v in self._http.all("volumes", type="csi", namespace="*")]
        except NomadError as error:
            if not _is_denial(error):
                raise
            return []

    def _note_deployments(self, jobs: dict[JobKey, Json]) -> None:
        for deployment in self._http.all("deployments", namespace="*"):
            job = jobs.get(key := (deployment["Namespace"], deployment["JobID"]), {})
            current = deployment["JobVersion"] == job.get("Version")
            current &= deployment["JobCreateIndex"] == job.get("CreateIndex")
            groups = (deployment.get("TaskGroups") or {}).values()
            unfinished = any(group["HealthyAllocs"] < group["DesiredTotal"] for group in groups)
            # In a job's first deployment there is no older version, and no canary.
            if (
                current
                and unfinished
                and job["Version"]
                and deployment["Status"] not in ("successful", "cancelled")
            ):
                self._omit(
                    f"its deployment is {deployment['Status']}, and the twin has only one version", key
                )

    def _note_dynamic_volumes(self, job: shapes.Job, nodes: list[Json]) -> None:
        requests = (v for group in job.TaskGroups for v in group.Volumes.values() if v.Type == "host")
        for request in requests:
            offered = ((node.get("HostVolumes") or {}).get(request.Source, {}) for node in nodes)
            if request.AccessMode == "single-node-single-writer" and any(v.get("ID") for v in offered):
                self._omit(f"its dynamic host volume {request.Source} takes only one writer", job.key)


def omissions_of(job: Json) -> Iterator[Omission]:
    """What bears on a drain, but is not in `shapes.Job`."""
    groups = job["TaskGroups"]
    tasks = [task for group in groups for task in group.get("Tasks") or ()]
    volumes = [volume for group in groups for volume in (group.get("Volumes") or {}).values()]
    numa = [((task.get("Resources") or {}).get("NUMA") or {}).get("Affinity") for task in tasks]
    plugins = [(task.get("CSIPluginConfig") or {}).get("Type") for task in tasks]
    hooks = [(task.get("Lifecycle") or {}).get("Hook") for task in tasks]
    for present, decisive, what in (
        (any(volume.get("Sticky") for volume in volumes), True, "its sticky host volume"),
        ("require" in numa, True, "the NUMA affinity that it requires"),
        (any(task.get("Schedule") for task in tasks), True, "its task schedule"),
        (job.get("Multiregion"), False, "its other regions"),
        (any(group.get("MaxRunDuration") for group in groups), False, "its max_run_duration"),
        ("poststop" in hooks, False, "the time that its poststop task takes"),
        ("controller" in plugins, False, "the wait for volumes while this CSI controller moves"),
    ):
        if present:
            yield Omission(what=what, job=(job.get("Namespace") or "default", job["ID"]), decisive=decisive)


def csi_sources(job: shapes.Job) -> Iterator[str]:
    for group in job.TaskGroups:
        for volume in group.Volumes.values():
            if volume.Type == "csi":
                yield from {volume.source_for(f"[{slot}]") for slot in range(group.Count)}


def _is_denial(error: NomadError) -> bool:
    return error.status == 403 or "Permission denied" in str(error)


def _is_active(stub: Json) -> bool:
    return not (stub["Stop"] or stub["Status"] == "dead" or stub["Periodic"] or stub["ParameterizedJob"])


def _counts(stub: Json, job: Json) -> bool:
    """It is meant to run, or it is batch work that is over, and must not be run again."""
    if stub["DesiredStatus"] != "run":
        return False
    over = stub["ClientStatus"] == "complete" and job["Type"] in ("batch", "sysbatch")
    return stub["ClientStatus"] in ("pending", "running") or (over and stub["JobVersion"] == job["Version"])


def _placed(
    stub: Json, job: shapes.Job, group: shapes.Group, stopped: list[Json], runs: paces.Runs, now: float
) -> Placed:
    state = decode.allocation(stub, now, 0)
    started = paces.started_at(state, group)
    return Placed(
        namespace=job.Namespace,
        job=job.ID,
        group=group.Name,
        name=state.name,
        node_id=state.node_id,
        status=stub["ClientStatus"],
        share=shapes.read(stub.get("AllocatedResources") or {}, shapes.Share),
        healthy=state.healthy,
        age=round(max(now - started, 0), 3) if started else 0.0,
        pace=paces.of(stub, group, stopped, runs),
    )
