"""Takes a snapshot of a live cluster. Every request is a GET."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from drainproof.errors import Inconclusive, NomadError
from drainproof.history.names import job_name
from drainproof.history.records import JobKey
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.decode import Json
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting.survey import Survey, in_parallel
from drainproof.rehearse import conditions, paces, state
from drainproof.rehearse.snapshot import Idle, Omission, Placed, Snapshot
from drainproof.support import places

POLICY = places.FIXTURES / "policies" / "snapshot.hcl"

_CLIENT_PATIENCE = 5.0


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
        stubs = _by_job(self._http.all("allocations", namespace="*", resources="true"))
        raw = self._jobs(stubs)
        every = {key: state.noted(shapes.read(data, shapes.Job), data) for key, data in raw.items()}
        jobs = {key: job for key, job in every.items() if not _launches_runs(raw[key])}
        for key in jobs:
            self._omissions += omissions_of(raw[key])
            self._note_dynamic_volumes(jobs[key], list(nodes.values()))
        deployments = _by_job(self._http.all("deployments", namespace="*"))
        self._note_deployments(raw, deployments)

        now, runs = self._survey.now(), paces.longest_runs(stubs)
        stopped = {key: [stub for stub in stubs[key] if stub["DesiredStatus"] != "run"] for key in jobs}
        clients = Api(Transport(self._http.locate, patience=0, timeout=_CLIENT_PATIENCE))

        def placed(stub: Json) -> Placed | None:
            key, allocation = (stub["Namespace"], stub["JobID"]), decode.allocation(stub, now, 0)
            if not (group := jobs[key].group(allocation.group)):
                self._omit(f"{allocation.name}, which is of a group that it no longer has", key)
                return None
            started = paces.started_at(allocation, group)
            return Placed(
                namespace=allocation.namespace,
                job=allocation.job_id,
                group=group.Name,
                name=allocation.name,
                node_id=allocation.node_id,
                status=stub["ClientStatus"],
                share=shapes.read(stub.get("AllocatedResources") or {}, shapes.Share),
                healthy=allocation.healthy,
                condition=conditions.of(stub, group, clients, now),
                age=round(max(now - started, 0), 3) if started else 0.0,
                pace=paces.of(stub, group, stopped[key], deployments[key], runs),
            )

        wanted = [s for key in jobs for s in stubs[key] if s["NodeID"] in nodes and _counts(s, raw[key])]
        allocations = tuple(filter(None, in_parallel(placed, wanted)))
        live = {stub["ID"] for some in stubs.values() for stub in some if _is_meant_to_run(stub)}
        scheduler, volumes = self._scheduler(), tuple(self._volumes(list(every.values()), live))
        return Snapshot(
            taken_at=round(time.time()),
            nomad_version=self._survey.version,
            scheduler=scheduler,
            nodes=tuple(shapes.read(node, shapes.Node) for node in nodes.values()),
            draining=tuple(id for id, node in nodes.items() if node.get("DrainStrategy") is not None),
            jobs=tuple(jobs.values()),
            idle=tuple(
                _idle(job, runs) for key, job in every.items() if key not in jobs and _is_on(raw[key])
            ),
            allocations=allocations,
            volumes=volumes,
            omissions=tuple(self._omissions),
        )

    def _jobs(self, stubs: dict[JobKey, list[Json]]) -> dict[JobKey, Json]:
        """Two lists name them, since a token may be shown one and not the other.

        A job that waits for room has no allocation, and would take whatever room the drain frees.
        """
        listed = {(job["Namespace"], job["ID"]): job for job in self._http.all("jobs", namespace="*")}
        running = {key for key, some in stubs.items() if any(map(_is_meant_to_run, some))}
        keys = sorted(running | {key for key, job in listed.items() if job["Status"] != "dead"})
        found = in_parallel(lambda key: self._http.find("job", key[1], namespace=key[0]), keys)
        for key, data in zip(keys, found, strict=True):
            if key in running and not data:
                self._omit(f"the job {job_name(key)}, which was purged while the cluster was read: try again")
        for namespace in sorted({key[0] for key in running} - {key[0] for key in listed}):
            self._omit(f"the jobs of the namespace {namespace}, which the token may not list: see {POLICY}")
        return {key: data for key, data in zip(keys, found, strict=True) if data and not data["Stop"]}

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

    def _volumes(self, jobs: list[shapes.Job], live: set[str]) -> Iterator[shapes.CsiVolume]:
        """`live` has the ids of the allocations that may rightly claim one."""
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
            stale = {*(data.get("WriteAllocs") or ())} - live
            for key in users[data["Namespace"], data["ID"]]:
                if data.get("ControllerRequired") and not data.get("ControllersHealthy"):
                    self._omit(f"its volume {data['ID']} has no healthy controller to attach it", key)
                if stale and "multi-writer" not in data.get("AccessMode", ""):
                    self._omit(
                        f"its volume {data['ID']} is claimed by {min(stale)[:8]}, which does not run", key
                    )
            yield shapes.read(data, shapes.CsiVolume)

    def _listed_volumes(self) -> list[tuple[str, str]]:
        """A job file that is rehearsed on the snapshot may ask for any of them."""
        try:
            return [(v["Namespace"], v["ID"]) for v in self._http.all("volumes", type="csi", namespace="*")]
        except NomadError as error:
            if not _is_denial(error):
                raise
            return []

    def _note_deployments(self, jobs: dict[JobKey, Json], deployments: dict[JobKey, list[Json]]) -> None:
        for key, deployment in ((key, each) for key, some in deployments.items() for each in some):
            job = jobs.get(key, {})
            current = deployment["JobVersion"] == job.get("Version")
            current &= deployment["JobCreateIndex"] == job.get("CreateIndex")
            groups = decode.deployed_groups(deployment)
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
    services = [service for owner in (*groups, *tasks) for service in owner.get("Services") or ()]
    in_consul = any(service.get("Checks") and service.get("Provider") != "nomad" for service in services)
    for present, decisive, what in (
        (any(volume.get("Sticky") for volume in volumes), True, "its sticky host volume"),
        ("require" in numa, True, "the NUMA affinity that it requires"),
        (any(task.get("Schedule") for task in tasks), True, "its task schedule"),
        (job.get("Multiregion"), False, "its other regions"),
        (any(group.get("MaxRunDuration") for group in groups), False, "its max_run_duration"),
        (in_consul and job.get("Status") == "running", False, "what its checks in Consul say now"),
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


def _by_job(stubs: Iterable[Json]) -> dict[JobKey, list[Json]]:
    by_job: dict[JobKey, list[Json]] = defaultdict(list)
    for stub in stubs:
        by_job[stub["Namespace"], stub["JobID"]].append(stub)
    return by_job


def _launches_runs(job: Json) -> bool:
    return bool(job.get("Periodic") or (job.get("ParameterizedJob") and not job.get("Dispatched")))


def _is_on(job: Json) -> bool:
    return bool((job.get("Periodic") or {}).get("Enabled", True))


def _idle(job: shapes.Job, runs: paces.Runs) -> Idle:
    took = [runs.get((*job.key, group.Name)) for group in job.TaskGroups]
    return Idle(job=job, work=None if None in took else max(filter(None, took), default=0.0))


def _is_meant_to_run(stub: Json) -> bool:
    return stub["DesiredStatus"] == "run" and stub["ClientStatus"] in ("pending", "running")


def _counts(stub: Json, job: Json) -> bool:
    """Batch work that is over counts too, or it would be run again."""
    over = (stub["DesiredStatus"], stub["ClientStatus"]) == ("run", "complete")
    return _is_meant_to_run(stub) or (
        over and "batch" in job["Type"] and stub["JobVersion"] == job["Version"]
    )
