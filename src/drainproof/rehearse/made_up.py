"""Makes up a fleet on which the jobs can run, or fills in what a described one leaves out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from msgspec.structs import replace

from drainproof.nomad.api.shapes import Constraint, Group, Job
from drainproof.nomad.scheduling import constraints
from drainproof.rehearse.fleet import Fleet, Kind

DEFAULT_NODES = 3

_DATACENTER, _POOL, _CLASS = "${node.datacenter}", "${node.pool}", "${node.class}"
_NAME, _ID = "${node.unique.name}", "${node.unique.id}"
# Nomad adds constraints on these by itself.
_IMPLIED = re.compile(r"\$\{attr\.(consul|vault|plugins|nomad|os\.signals)\b")
_USUAL = {"${attr.kernel.name}": "linux", "${attr.cpu.arch}": "amd64", "${attr.consul.version}": "1.21.0"}


@dataclass
class _Demand:
    """What some groups ask of a node."""

    groups: list[tuple[Job, Group]] = field(default_factory=list)
    by_target: dict[str, list[Constraint]] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, group: Group) -> "_Demand":
        by_target: dict[str, list[Constraint]] = defaultdict(list)
        for constraint in filter(None, map(constraints.on_a_target, constraints.of(job, group))):
            by_target[constraint.LTarget].append(constraint)
        if job.NodePool != "all":
            by_target[_POOL].append(Constraint(Operand="=", RTarget=job.NodePool or "default"))
        return cls([(job, group)], by_target)

    def __add__(self, other: "_Demand") -> "_Demand":
        targets = {*self.by_target, *other.by_target}
        both = {t: [*self.by_target.get(t, ()), *other.by_target.get(t, ())] for t in sorted(targets)}
        return _Demand(self.groups + other.groups, both)

    def datacenters(self) -> list[str]:
        asked = self.by_target.get(_DATACENTER, [])
        named = [dc.replace("*", "1") for job, _ in self.groups for dc in job.Datacenters if dc != "*"]
        fitting = [
            dc
            for dc in dict.fromkeys([*named, constraints.satisfying(asked, "dc1") or "dc1"])
            if all(any(fnmatchcase(dc, glob) for glob in job.Datacenters) for job, _ in self.groups)
            if all(constraints.holds(constraint, dc) for constraint in asked)
        ]
        return [dc for dc in fitting if dc in named] or fitting

    def values(self, usual: dict[str, str]) -> dict[str, str | None]:
        asked = {t: c for t, c in self.by_target.items() if t != _DATACENTER}
        return {target: constraints.satisfying(c, usual.get(target, "")) for target, c in asked.items()}

    def can_be_met(self, usual: dict[str, str]) -> bool:
        return bool(self.datacenters()) and None not in self.values(usual).values()


def fleet_for(jobs: Sequence[Job], count: int | None, version: str) -> tuple[Fleet, list[str]]:
    """Groups whose constraints agree share `count` nodes. Also gives what was assumed."""
    usual, demands = _usual(version), list[_Demand]()
    for job in sorted(jobs, key=lambda job: job.on_every_node):
        for demand in (_Demand.of(job, group) for group in job.TaskGroups):
            fits = next((n for n, other in enumerate(demands) if (other + demand).can_be_met(usual)), None)
            if fits is None:
                demands.append(demand)
            else:
                demands[fits] += demand
    kinds: list[Kind] = []
    assumed = []
    for demand in demands:
        nodes = list(_nodes(demand, count or _enough(demand), len(kinds), usual))
        kinds += nodes
        assumed.append(_describe(nodes, demand))
    assumed.append(
        "each node has room for all the work, and every driver, network and volume that it asks for"
    )
    return Fleet(nodes=tuple(kinds)), assumed


def completed(fleet: Fleet, jobs: Sequence[Job], version: str) -> tuple[Fleet, list[str]]:
    """Nobody wants to list a node's attributes, so those that the file leaves out suit the jobs."""
    usual = _usual(version)
    demand = sum((_Demand.of(job, group) for job in jobs for group in job.TaskGroups), _Demand())
    named = {f"${{attr.{name}}}" for kind in fleet.nodes for name in kind.attributes}
    values = {t: v for t, v in demand.values(usual).items() if v and t not in named and "unique." not in t}
    attributes = _under("attr", usual | values)
    kinds = tuple(replace(kind, attributes=attributes | kind.attributes) for kind in fleet.nodes)
    assumed = [f"every node has {name} = {value}" for name, value in _under("attr", _notable(values)).items()]
    if any(v.Type == "csi" for job in jobs for group in job.TaskGroups for v in group.Volumes.values()):
        assumed.append("every node can reach every CSI volume")
    return Fleet(nodes=kinds), assumed


def _usual(version: str) -> dict[str, str]:
    return _USUAL | {"${attr.nomad.version}": version}


def _enough(demand: _Demand) -> int:
    """Nodes to start on, for the groups that cannot have two allocations on one."""
    needs = Counter[object]()
    for job, group in demand.groups:
        count = 0 if job.on_every_node else group.Count
        for port in {port.Value for network in group.networks for port in network.ReservedPorts}:
            needs[port] += count
        for constraint in constraints.of(job, group):
            if constraint.Operand in constraints.SPREADING:
                needs[job.key, constraint, constraint in job.Constraints or group.Name] += count
    return max([DEFAULT_NODES, *needs.values()])


def _nodes(demand: _Demand, count: int, before: int, usual: dict[str, str]) -> Iterator[Kind]:
    common = usual | {target: value for target, value in demand.values(usual).items() if value is not None}
    unique = {target for target in common if "unique." in target}
    pinned = [t for t in unique if any(c.Operand in ("=", "==", "is") for c in demand.by_target[t])]
    datacenters = demand.datacenters() or ["dc1"]
    for n in range(count):
        values = {t: f"{v}-{n + 1}" if t in unique and v and n else v for t, v in common.items()}
        values = {t: v for t, v in values.items() if not (n and t in pinned)}
        values = _spread_values(demand, n) | {target: value for target, value in values.items() if value}
        yield Kind(
            name=values.get(_NAME) or f"node-{before + n + 1}",
            datacenter=datacenters[n % len(datacenters)],
            pool=values.get(_POOL, "default"),
            node_class=values.get(_CLASS, ""),
            meta=_under("meta", values),
            attributes=_under("attr", values) | ({"unique.id": values[_ID]} if _ID in values else {}),
            host_volumes=tuple(_host_volumes(demand)),
            devices=dict(_devices(demand)),
        )


def _spread_values(demand: _Demand, n: int) -> dict[str, str]:
    """Each node differs in whatever the work is spread over."""
    values = {}
    for job, group in demand.groups:
        for constraint in constraints.of(job, group):
            if constraint.Operand == "distinct_property":
                values[constraint.LTarget] = f"value-{n + 1}"
        for spread in job.Spreads + group.Spreads:
            targets = [str(target["Value"]) for target in spread.SpreadTarget if target["Value"] != "*"]
            values.setdefault(spread.Attribute, targets[n % len(targets)] if targets else f"value-{n + 1}")
    return {target: value for target, value in values.items() if "unique." not in target or "meta" in target}


def _host_volumes(demand: _Demand) -> set[str]:
    return {
        volume.source_for(f"[{slot}]")
        for _, group in demand.groups
        for volume in group.Volumes.values()
        for slot in range(group.Count)
        if volume.Type != "csi"
    }


def _devices(demand: _Demand) -> Counter[str]:
    devices = Counter[str]()
    for _, group in demand.groups:
        for device in (device for task in group.Tasks for device in task.Resources.Devices):
            devices[device.Name] += 2 * device.Count * group.Count
    return devices


def _under(prefix: str, values: dict[str, str]) -> dict[str, str]:
    start = f"${{{prefix}."
    return {target[len(start) : -1]: value for target, value in values.items() if target.startswith(start)}


def _notable(values: dict[str, str]) -> dict[str, str]:
    return {target: value for target, value in values.items() if value and not _IMPLIED.match(target)}


def _describe(nodes: list[Kind], demand: _Demand) -> str:
    first = nodes[0]
    has = {_CLASS: first.node_class, _POOL: "" if first.pool == "default" else first.pool}
    has |= {f"${{meta.{name}}}": str(value) for name, value in first.meta.items()}
    has |= {f"${{attr.{name}}}": str(value) for name, value in first.attributes.items()}
    said = [
        f"{target[2:-1]} = {value}{f' on {first.name} alone' if 'unique.' in target else ''}"
        for target, value in _notable(has).items()
        if target in demand.by_target
    ]
    names = f"{first.name} to {nodes[-1].name}" if nodes[1:] else first.name
    where = " and ".join(dict.fromkeys(node.datacenter for node in nodes))
    return f"{len(nodes)} node(s) in {where}, {names}" + (f", with {', '.join(said)}" if said else "")
