"""A real Nomad server that believes in a snapshot's nodes and work. No client runs, and so no task does."""

import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec
from msgspec.structs import replace

from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.profile import Config, Profile
from drainproof.errors import NomadError
from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.nomad.api.rpc import Placement, Report
from drainproof.nomad.visiting.survey import in_parallel
from drainproof.rehearse import standins
from drainproof.rehearse.snapshot import Omission, Placed, Snapshot
from drainproof.support.builds import Build

ROOM = "default", "drainproof-other-work"  # the job that holds the room of all that is not copied
NO_HEARTBEATS: Config = {"min_heartbeat_ttl": "720h", "failover_heartbeat_ttl": "720h"}

_STARTING = 60.0
_TOP_PRIORITY = 32766
_PLAN_SIZE = 500


class Twin(LocalBackend):
    has_real_clients = False

    def __init__(self, build: Build) -> None:
        server = NO_HEARTBEATS | {"num_schedulers": 0}  # until the work is in its place
        if build.release.includes("1.5.0"):
            server["job_max_priority"] = _TOP_PRIORITY
        super().__init__(build, Profile(server_config={"server": server}))
        self._held_evaluation = ""

    def _add_clients(self) -> list[str]:
        return []

    def open(self) -> None:
        self.start(_STARTING)
        self.rpc = self.rpc_to(self.servers[0])

    def populate(
        self, snapshot: Snapshot, copied: Collection[JobKey], new: Collection[JobKey]
    ) -> list[Omission]:
        """Of the jobs that are not `copied`, only the room that they take is kept.

        The `new` ones may crowd a node, since each is where it would be if it had come first.
        """
        self._configure(snapshot)
        in_parallel(self.rpc.register, _with_fewer_volumes(snapshot, copied))
        for volume in snapshot.volumes:
            self._register_volume(volume)
        by_job: dict[JobKey, list[Placement]] = defaultdict(list)
        jobs = {job.key: job for job in snapshot.jobs}
        for placed in snapshot.allocations:
            if placed.job_key in copied:
                report = standins.as_found(placed, jobs[placed.job_key], time.time())
                by_job[placed.job_key].append(
                    Placement(placed.name, placed.group, placed.node_id, placed.share, report)
                )
            elif placed.status != "complete":
                name = f"{ROOM[1]}.room[{len(by_job[ROOM])}]"
                by_job[ROOM].append(
                    Placement(name, "room", placed.node_id, placed.share, Report("running", {}))
                )

        self.register(_room(len(by_job[ROOM]), max((job.Priority for job in snapshot.jobs), default=50)))
        self._held_evaluation = self.rpc.take_evaluation()
        in_parallel(self.register, [jobs[key] for key in copied])
        refused: set[str] = set()
        for key, placements in by_job.items():
            for start in range(0, len(placements), _PLAN_SIZE):
                full = self.rpc.place(key, plan := placements[start : start + _PLAN_SIZE])
                if full and key in new:
                    full = self.rpc.place(
                        key, [p._replace(share=shapes.Share()) for p in plan if p.node_id in full]
                    )
                refused |= full
        self.rpc.finish_evaluation()
        for node in snapshot.nodes:
            if node.SchedulingEligibility != "eligible":
                self.api.set_eligible(node.ID, False)
        names = sorted(node.Name for node in snapshot.nodes if node.ID in refused)
        return [
            Omission(what=f"the work on {name}, which is more than it has room for", decisive=True)
            for name in names
        ]

    def register(self, job: shapes.Job) -> None:
        """Its tasks have no command, image or template. Their services need no Consul, as there are none."""
        data = msgspec.to_builtins(job)
        for group in data["TaskGroups"]:
            group.pop("Services", None)
            for task in group["Tasks"]:
                task.pop("Services", None)
                task["LogConfig"] = {"MaxFiles": 1, "MaxFileSizeMB": 1}
        self.api.http.put("jobs", body={"Job": data}, namespace=job.Namespace)

    def start_scheduling(self) -> None:
        kinds = ["service", "batch", "system", "sysbatch", "_core"]
        self.api.http.put(
            "agent", "schedulers", "config", body={"num_schedulers": 2, "enabled_schedulers": kinds}
        )

    def upgrade(self, build: Build) -> None:
        (server,) = self.servers
        self.rpc.hang_up()
        self.signal(server, signal.SIGTERM)
        self._await("the server to stop", lambda: self.exit_code(server) is not None, _STARTING)
        self.relaunch(server, build)
        self._await_servers(_STARTING)
        self._await(
            "a leader that is ready",
            lambda: self._probe().http.put("system", "reconcile", "summaries") or True,
            _STARTING,
        )
        self.build = build

    def is_scheduling(self) -> bool:
        pending = self.api.http.get("evaluations", namespace="*", status="pending", per_page=2)
        if any(evaluation["ID"] != self._held_evaluation for evaluation in pending):
            return True
        workers = self.api.http.get("agent", "schedulers")["schedulers"]
        return any(
            worker["workload_status"] in ("Scheduling", "Submitting", "WaitingForRaft") for worker in workers
        )

    def has_blocked_work(self) -> bool:
        return bool(self.api.http.get("evaluations", namespace="*", status="blocked", per_page=1))

    def _configure(self, snapshot: Snapshot) -> None:
        scheduler = {
            field: getattr(snapshot.scheduler, field) for field in snapshot.scheduler.__struct_fields__
        }
        self.api.http.put("operator", "scheduler", "configuration", body=scheduler)
        for namespace in {thing.Namespace for thing in (*snapshot.jobs, *snapshot.volumes)}:  # type: ignore[attr-defined]
            self.api.create_namespace(namespace)
        if self.build.release.includes("1.6.0"):
            for pool in {job.NodePool for job in snapshot.jobs} - {"", "default", "all"}:
                self.api.create_pool(pool)

    def _register_volume(self, volume: shapes.CsiVolume) -> None:
        try:
            body = {"Volumes": [msgspec.to_builtins(volume)]}
            self.api.http.put("volume", "csi", volume.ID, body=body, namespace=volume.Namespace)
        except NomadError as error:
            if "no CSI plugin named" not in str(error):  # then no node could use it in the source either
                raise


def touched(snapshot: Snapshot, node_ids: Collection[str], new: Collection[JobKey]) -> set[JobKey]:
    """The new jobs, those on these nodes, those that wait for room, and those that any may preempt."""
    keys = {*new, *(placed.job_key for placed in snapshot.allocations if placed.node_id in node_ids)}
    placed = defaultdict[JobKey, int](int)
    for allocation in snapshot.allocations:
        placed[allocation.job_key] += 1
    for job in snapshot.jobs:
        if placed[job.key] < sum(group.Count for group in job.TaskGroups):
            keys.add(job.key)
    preempts = {
        name.removesuffix("SchedulerEnabled").lower()
        for name, on in snapshot.scheduler.PreemptionConfig.items()
        if on
    }
    movers = [job for job in snapshot.jobs if job.key in new or (job.key in keys and not job.on_every_node)]
    highest = max((job.Priority for job in movers if job.Type in preempts), default=0)
    return (keys & {job.key for job in snapshot.jobs}) | {
        job.key for job in snapshot.jobs if job.Priority <= highest - 10
    }


def _room(count: int, priority: int) -> shapes.Job:
    task = shapes.Task(
        Name="room", Driver="none", Resources=shapes.Request(CPU=1, MemoryMB=10), KillTimeout=0
    )
    group = shapes.Group(Name="room", Count=count, Tasks=(task,), EphemeralDisk=shapes.Disk(SizeMB=10))
    return shapes.Job(
        ID=ROOM[1],
        Namespace=ROOM[0],
        Type="batch",
        Priority=priority,
        Datacenters=("dc1",),
        TaskGroups=(group,),
    )


def _with_fewer_volumes(snapshot: Snapshot, copied: Collection[JobKey]) -> Iterable[shapes.Node]:
    """A plugin can attach only so many volumes to a node, and work that is not copied has some of them."""
    plugins = {(volume.Namespace, volume.ID): volume.PluginID for volume in snapshot.volumes}
    jobs = {job.key: job for job in snapshot.jobs if job.key not in copied}
    taken: dict[tuple[str, str | None], set[tuple[str, str]]] = defaultdict(set)
    for placed in snapshot.allocations:
        for volume in _csi_volumes(placed, jobs.get(placed.job_key)):
            taken[placed.node_id, plugins.get(volume)].add(volume)
    for node in snapshot.nodes:
        fewer = {
            name: replace(
                plugin,
                NodeInfo=replace(
                    plugin.NodeInfo, MaxVolumes=plugin.NodeInfo.MaxVolumes - len(taken[node.ID, name])
                ),
            )
            for name, plugin in node.CSINodePlugins.items()
        }
        yield replace(node, CSINodePlugins=fewer)


def _csi_volumes(placed: Placed, job: shapes.Job | None) -> list[tuple[str, str]]:
    group = job and placed.status != "complete" and job.group(placed.group)
    requests = group.Volumes.values() if group else ()
    return [(placed.namespace, volume.source_for(placed.name)) for volume in requests if volume.Type == "csi"]
