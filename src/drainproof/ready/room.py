"""Whether what leaves some nodes finds room on the others, however the scheduler chooses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from drainproof.errors import NomadError
from drainproof.history.records import Allocation
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import Json
from drainproof.nomad.scheduling.room import Claim, Cluster, GroupKey, Load, Room, Work
from drainproof.nomad.visiting.permissions import is_denial
from drainproof.nomad.visiting.survey import in_parallel
from drainproof.ready.groups import Group, Look, has_ended
from drainproof.rehearse import copying, luck


class Shortage(NamedTuple):
    missing: int  # how many of those that leave may find no node
    is_pinned: bool  # no other node could take them, even if it were open and empty
    why: str


class Fleet:
    """Reads a node again only once it has changed."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[int, shapes.Node]] = {}

    def nodes(self, look: Look, ids: Sequence[str]) -> list[shapes.Node]:
        def read(node_id: str) -> shapes.Node | None:
            index = look.nodes[node_id]["ModifyIndex"]
            if node_id not in self._read or self._read[node_id][0] != index:
                if not (data := look.survey.http.find("node", node_id)):
                    return None
                self._read[node_id] = index, shapes.read(data, shapes.Node)
            return self._read[node_id][1]

        return list(filter(None, in_parallel(read, ids)))


def volumes_for(look: Look, groups: Sequence[Group]) -> list[Json]:
    if any(volume.Type == "csi" for group in groups for volume in group.shape.Volumes.values()):
        try:
            return look.survey.http.all("volumes", type="csi", namespace="*")
        except NomadError as error:
            if not is_denial(error):
                raise
    return []


def csi_volumes(group: Group) -> set[tuple[str, str]]:
    """Of those that leave."""
    wanted = [volume for volume in group.shape.Volumes.values() if volume.Type == "csi"]
    return {(each.namespace, volume.source_for(each.name)) for volume in wanted for each in group.leaving}


def shortages(
    look: Look, groups: Sequence[Group], nodes: list[shapes.Node], volumes: list[shapes.CsiVolume]
) -> Iterator[tuple[GroupKey, Shortage]]:
    """`groups` are all those of the jobs that leave."""
    opened = [structs.replace(node, SchedulingEligibility="eligible") for node in nodes]
    wave = [node for node in opened if node.ID in look.out]
    cluster = Cluster([*wave, *(node for node in nodes if node.ID not in look.out)], volumes)
    work = {each.id: its for group in groups for each, its in _work_of(group)}
    _fill(cluster, look, groups, work)
    squeezes, anywhere = luck.squeezes(cluster, [], [], [wave]), Cluster(opened, volumes)

    for group in (group for group in groups if group.leaving and group.job.Type == "service"):
        leaving = [work[each.id] for each in group.leaving]
        suited = [{*cluster.suited(each)} - {*look.out} for each in leaving]
        missing = squeeze.missing if (squeeze := squeezes.get(group.key)) else 0
        if not all(suited) or (missing and len({*leaving}) > 1):
            missing = len(leaving)
        if unknown := _not_reckoned(group):
            yield group.key, Shortage(len(leaving), True, f"we cannot reckon with {unknown}")
        elif missing:
            pinned = missing <= _homeless(anywhere, look, group, groups, work)
            yield group.key, Shortage(missing, pinned, _why(cluster, leaving, suited, pinned))


def _work_of(group: Group) -> Iterator[tuple[Allocation, Work]]:
    """One that has a volume of its own suits other nodes than its peers do."""
    work, volumes = Work.of(group.job, group.shape), group.shape.Volumes
    for each in group.live:
        if each.node_id in group.look.out and any(volume.PerAlloc for volume in volumes.values()):
            own = {
                name: structs.replace(volume, Source=volume.source_for(each.name), PerAlloc=False)
                for name, volume in volumes.items()
            }
            yield each, replace(work, group=structs.replace(group.shape, Volumes=own))
        else:
            yield each, work


def _fill(cluster: Cluster, look: Look, groups: Sequence[Group], work: dict[str, Work]) -> None:
    """What stays takes what it was given, which may be more than its job now asks for."""
    ours = {each.id: each.node_id for group in groups for each in group.live}
    stubs = {stub["ID"]: stub for stub in look.allocations if not has_ended(stub)}
    anyone = Work(groups[0].job, groups[0].shape, {}, {})
    for id, node_id in sorted(({id: stub["NodeID"] for id, stub in stubs.items()} | ours).items()):
        if node_id in look.out and id in work and node_id in cluster.nodes:
            cluster.start.put(work[id], node_id)
        elif node_id in cluster.nodes and node_id not in look.out:
            its, share = work.get(id, anyone), stubs.get(id, {}).get("AllocatedResources")
            given = _given(share, cluster.nodes[node_id]) if share else {"cores": 0}
            cluster.start.put(replace(its, load=its.load | given), node_id)


def _given(share: Json, node: shapes.Node) -> Load:
    """Tasks that never run together share their room. nomad/structs/structs.go: Comparable"""
    shared, cycles = share.get("Shared") or {}, share.get("TaskLifecycles") or {}
    load: Load = defaultdict(float, {"allocations": 1, "disk": shared.get("DiskMB", 0), "cores": 0})
    phases: dict[str, Counter[str]] = {"prestart": Counter(), "main": Counter(), "poststop": Counter()}
    ports = list(shared.get("Ports") or ())
    for name, task in (share.get("Tasks") or {}).items():
        cycle = cycles.get(name) or {}
        cores = len(task["Cpu"].get("ReservedCores") or ())
        turns = {
            "prestart": ["prestart", *(["main"] if cycle.get("Sidecar") else [])],
            "poststop": ["poststop"],
        }
        for turn in turns.get(cycle.get("Hook", ""), ["main"]):
            phases[turn].update(
                cpu=0 if cores else task["Cpu"]["CpuShares"], memory=task["Memory"]["MemoryMB"]
            )
        load["cores"] += cores
        for device in task.get("Devices") or ():
            load["device", device["Type"]] += len(device["DeviceIDs"])
        ports += [port for network in task.get("Networks") or () for port in network["ReservedPorts"] or ()]
    for what in "cpu", "memory":
        load[what] = max(phase[what] for phase in phases.values())
    addresses = [address for each in node.NodeResources.NodeNetworks for address in each.Addresses]
    for port in ports:
        aliases = {a.get("Alias") for a in addresses if a.get("Address") == port.get("HostIP")} or {"default"}
        for alias in aliases:
            load[Claim(("addresses", alias), port["Value"])] = 1
    return dict(load)


def _not_reckoned(group: Group) -> str:
    alone = group.raw | {"TaskGroups": [g for g in group.raw["TaskGroups"] if g["Name"] == group.shape.Name]}
    return " and ".join(omission.what for omission in copying.omissions_of(alone) if omission.decisive)


def _homeless(
    anywhere: Cluster, look: Look, group: Group, groups: Sequence[Group], work: dict[str, Work]
) -> int:
    """How many would have no node even if its job had the cluster to itself."""
    room, homeless = Room(anywhere), 0
    for each in (each for other in groups if other.job.key == group.job.key for each in other.staying):
        if each.node_id in anywhere.nodes:
            room.put(work[each.id], each.node_id)
    for its in (work[each.id] for each in group.leaving):
        free = (node for node in anywhere.suited(its) if node not in look.out and room.fits(its, node))
        if node_id := next(free, None):
            room.put(its, node_id)
        homeless += not node_id
    return homeless


def _why(cluster: Cluster, leaving: list[Work], suited: list[set[str]], pinned: bool) -> str:
    if not all(suited):
        return "no other node suits it" if pinned else "no other node that suits it is open"
    lacks = Counter(what for node_id in suited[0] for what in cluster.start.lacks(leaving[0], node_id))
    found = [f"{what} rules out {count}" for what, count in sorted(lacks.items())]
    if any(cluster.start.fits(leaving[0], node_id) for node_id in suited[0]):
        found.append("other work that moves may fill the rest")
    return f"of the {len(suited[0])} other open node(s) that suit it, {', and '.join(found)}"
