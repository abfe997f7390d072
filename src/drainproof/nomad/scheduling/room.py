"""Which nodes suit a group, and what room it takes there.

A real scheduler decides where work goes. This only reckons where else it could have gone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.nomad.scheduling import constraints

GroupKey = tuple[JobKey, str]
Load = dict[Hashable, float]


class Claim(NamedTuple):
    """On what only so many can have: a static port once for each address, and `distinct_hosts` once."""

    limit: Hashable  # in a node's size
    what: Hashable


@dataclass(frozen=True, eq=False)
class Work:
    """One allocation of a group."""

    job: shapes.Job
    group: shapes.Group
    load: Load  # on its node
    spread_over: dict[Hashable, shapes.Constraint]  # each `distinct_property`, by whom it counts

    @classmethod
    def of(cls, job: shapes.Job, group: shapes.Group) -> "Work":
        load, spread_over = _load(group), dict[Hashable, shapes.Constraint]()
        for whose, rules in (job.key, job.Constraints), ((job.key, group.Name), group.Constraints):
            for rule in rules:
                if rule.Operand == "distinct_hosts" and rule.RTarget.lower() != "false":
                    load[Claim("distinct_hosts", whose)] = 1
                elif rule.Operand == "distinct_property":
                    spread_over[whose, rule.LTarget] = rule
        return cls(job, group, load, spread_over)

    @property
    def key(self) -> GroupKey:
        return self.job.key, self.group.Name

    @property
    def needs_own_node(self) -> bool:
        return bool(self.spread_over) or any(isinstance(what, Claim) for what in self.load)


class Cluster:
    """Nodes, and the work that is on each at the `start`."""

    def __init__(self, nodes: Iterable[shapes.Node], volumes: Iterable[shapes.CsiVolume] = ()) -> None:
        self.nodes = {node.ID: node for node in nodes}
        self._volumes = {(volume.Namespace, volume.ID): volume for volume in volumes}
        self._suited: dict[Work, list[str]] = {}
        self.sizes = {node.ID: _size(node) for node in self.nodes.values()}
        self.start = Room(self)

    def suited(self, work: Work) -> list[str]:
        """The nodes that are open to it, whatever their room."""
        if work not in self._suited:
            self._suited[work] = [id for id, node in self.nodes.items() if self._suits(work, node)]
        return self._suited[work]

    def _suits(self, work: Work, node: shapes.Node) -> bool:
        job, group = work.job, work.group
        ports = (port for network in group.networks for port in network.DynamicPorts)
        return (
            node.SchedulingEligibility == "eligible"
            and any(fnmatchcase(node.Datacenter, pattern) for pattern in job.Datacenters)
            and job.NodePool in ("", "all", node.NodePool or "default")
            and all(node.Drivers.get(task.Driver, shapes.Driver()).Healthy for task in group.Tasks)
            and all(("addresses", port.HostNetwork or "default") in self.sizes[node.ID] for port in ports)
            and all(self._offers(node, job, volume) for volume in group.Volumes.values())
            and all(constraints.met_by(rule, node) for rule in constraints.of(job, group))
        )

    def _offers(self, node: shapes.Node, job: shapes.Job, volume: shapes.VolumeRequest) -> bool:
        source = volume.source_for("[0]")
        if volume.Type == "csi":
            return (found := self._volumes.get((job.Namespace, source))) is not None and _reaches(node, found)
        return source in node.HostVolumes and (volume.ReadOnly or not node.HostVolumes[source].ReadOnly)


class Room:
    """One arrangement of work. It shares with the one that it is `based_on` all that it has not changed."""

    def __init__(self, cluster: Cluster, based_on: "Room | None" = None) -> None:
        self._cluster = cluster
        self._work: dict[str, tuple[Work, ...]] = dict(based_on._work) if based_on else {}
        self._taken: dict[str, Load] = dict(based_on._taken) if based_on else {}
        self._sharing: Counter[Hashable] = Counter(based_on._sharing if based_on else ())

    def copy(self) -> "Room":
        return Room(self._cluster, self)

    def on(self, node_id: str) -> tuple[Work, ...]:
        return self._work.get(node_id, ())

    def fits(self, work: Work, node_id: str) -> bool:
        size, taken = self._cluster.sizes[node_id], self._taken.get(node_id, {})
        for what in "memory", "cpu":  # the usual reasons first, as most of the nodes that are tried are full
            if taken.get(what, 0) + work.load.get(what, 0) > size[what]:
                return False
        return not any(self.lacks(work, node_id))

    def lacks(self, work: Work, node_id: str) -> Iterator[str]:
        """What the node has too little of for one more."""
        size, taken = self._cluster.sizes[node_id], self._taken.get(node_id, {})
        for what, amount in self._load_on(work, node_id):
            limit = what.limit if isinstance(what, Claim) else what
            if taken.get(what, 0) + amount > size.get(limit, 0):
                yield str(limit[0] if isinstance(limit, tuple) else limit)
        if any(self._sharing[shared] >= most for shared, most in self._shared(work, node_id)):
            yield "distinct_property"

    def fullness(self, node_id: str) -> float:
        size, taken = self._cluster.sizes[node_id], self._taken.get(node_id, {})
        return sum(taken.get(what, 0) / max(size[what], 1) for what in ("cpu", "memory"))

    def put(self, work: Work, node_id: str) -> None:
        self._work[node_id] = (*self.on(node_id), work)
        self._count(work, node_id, 1)

    def take(self, work: Work, node_id: str) -> None:
        here = list(self.on(node_id))
        here.remove(work)
        self._work[node_id] = tuple(here)
        self._count(work, node_id, -1)

    def _count(self, work: Work, node_id: str, sign: int) -> None:
        taken = self._taken[node_id] = dict(self._taken.get(node_id, {}))
        for what, amount in self._load_on(work, node_id):
            taken[what] = taken.get(what, 0) + sign * amount
        for shared, _ in self._shared(work, node_id):
            self._sharing[shared] += sign

    def _load_on(self, work: Work, node_id: str) -> Iterable[tuple[Hashable, float]]:
        """A reserved core takes its share of the node's MHz."""
        if not work.load["cores"]:
            return work.load.items()
        cpu = self._cluster.nodes[node_id].NodeResources.Cpu
        reserved = work.load["cores"] * (cpu.CpuShares // max(cpu.TotalCpuCores, 1))
        return (work.load | {"cpu": work.load["cpu"] + reserved}).items()

    def _shared(self, work: Work, node_id: str) -> Iterator[tuple[Hashable, int]]:
        for whose, rule in work.spread_over.items():
            value = constraints.value_of(rule.LTarget, self._cluster.nodes[node_id])
            yield (whose, value), int(rule.RTarget or 1) if value else 0


def _reaches(node: shapes.Node, volume: shapes.CsiVolume) -> bool:
    """scheduler/feasible/feasible.go: CSIVolumeChecker"""
    if not ((plugin := node.CSINodePlugins.get(volume.PluginID)) and plugin.Healthy):
        return False
    own = (plugin.NodeInfo.AccessibleTopology or shapes.Topology()).Segments
    return not volume.Topologies or any(each.Segments.items() <= own.items() for each in volume.Topologies)


def work_of(job: shapes.Job) -> list[Work]:
    return [Work.of(job, group) for group in job.TaskGroups]


def _load(group: shapes.Group) -> Load:
    """Tasks that never run together share their room."""
    phases: dict[object, Counter[str]] = defaultdict(Counter)
    load: Load = defaultdict(float, {"allocations": 1, "disk": group.EphemeralDisk.SizeMB})
    for task in group.Tasks:
        wants, stays = task.Resources, bool(task.Lifecycle and task.Lifecycle.get("Sidecar"))
        turns = {"prestart": ["before", *(["main"] if stays else [])], "poststop": ["after"]}
        for phase in turns.get(task.hook or "", ["main"]):
            phases[phase].update(cpu=0 if wants.Cores else wants.CPU, memory=wants.MemoryMB + wants.SecretsMB)
        load["cores"] += wants.Cores
        for device in wants.Devices:
            load["device", device.Name.split("/")[:2][-1]] += device.Count
    for what in "cpu", "memory":
        load[what] = max(phase[what] for phase in phases.values())
    for port in (port for network in group.networks for port in network.ReservedPorts):
        load[Claim(("addresses", port.HostNetwork or "default"), port.Value)] = int(not port.IgnoreCollision)
    load["dynamic ports"] = sum(len(network.DynamicPorts) for network in group.networks)
    return dict(load)


def _size(node: shapes.Node) -> Load:
    has, kept = node.NodeResources, node.ReservedResources
    size: Load = defaultdict(float)
    size["cpu"] = has.Cpu.CpuShares - kept.Cpu.CpuShares
    size["memory"] = has.Memory.get("MemoryMB", 0) - kept.Memory.get("MemoryMB", 0)
    size["disk"] = has.Disk.get("DiskMB", 0) - kept.Disk.get("DiskMB", 0)
    size["cores"] = len({*has.Cpu.ReservableCpuCores} - {*kept.Cpu.ReservedCpuCores})
    size["allocations"], size["distinct_hosts"] = node.NodeMaxAllocs or math.inf, 1
    size["dynamic ports"] = has.MaxDynamicPort - has.MinDynamicPort + 1 if has.MaxDynamicPort else math.inf
    for device in has.Devices:
        size["device", device.Type] += len(device.Instances)
    for address in (address for interface in has.NodeNetworks for address in interface.Addresses):
        size["addresses", address.get("Alias")] += 1
    return dict(size)
