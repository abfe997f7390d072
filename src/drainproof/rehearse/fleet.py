"""A fleet in a few lines of YAML, and the nodes that it stands for."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from drainproof.errors import BadInput
from drainproof.nomad.api import shapes
from drainproof.rehearse.copying import csi_sources
from drainproof.support import userfiles

MAX_NODES = 2000
PLUGIN = "made-up"
_MHZ_A_CORE = 1000

Amount = Annotated[int, Meta(ge=1, le=2**40)]


class Kind(Struct, frozen=True, kw_only=True):
    """Nodes that are alike. What is left out is whatever the jobs need."""

    name: Annotated[str, Meta(min_length=1)] = "node"
    count: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 1
    cpu: Amount | None = None  # MHz
    cores: Annotated[int, Meta(ge=1, le=4096)] | None = None
    memory: Amount | None = None  # MB
    disk: Amount | None = None  # MB
    datacenter: str = "dc1"
    pool: str = "default"
    node_class: str = ""
    meta: dict[str, str] = {}
    attributes: dict[str, str] = {}
    drivers: tuple[str, ...] | None = None
    host_volumes: tuple[str, ...] = ()
    devices: dict[str, Annotated[int, Meta(ge=0, le=4096)]] = {}

    def names(self) -> list[str]:
        return [self.name] if self.count == 1 else [f"{self.name}-{n + 1}" for n in range(self.count)]


class Fleet(Struct, frozen=True, kw_only=True):
    version: int = 1
    nodes: Annotated[tuple[Kind, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if sum(kind.count for kind in self.nodes) > MAX_NODES:
            raise BadInput(f"the fleet has more than the limit of {MAX_NODES} nodes")
        seen = set()
        for name in (name for kind in self.nodes for name in kind.names()):
            if name in seen:
                raise BadInput(f"two nodes are named {name}: give each kind a name of its own")
            seen.add(name)

    @classmethod
    def load(cls, path: Path) -> "Fleet":
        return userfiles.load_yaml(path, cls)


def nodes_of(fleet: Fleet, jobs: Sequence[shapes.Job]) -> Iterator[shapes.Node]:
    groups = [group for job in jobs for group in job.TaskGroups]
    tasks = [(group.Count, task) for group in groups for task in group.Tasks]
    networks = [network for group in groups for network in group.networks]
    modes = sorted({network.Mode for network in networks} - {"", "host", "none"})
    ports = (port for network in networks for port in network.ReservedPorts + network.DynamicPorts)
    aliases = sorted({"default", *(port.HostNetwork for port in ports if port.HostNetwork)})
    drivers = {task.Driver for _, task in tasks}
    # Twice what all the work needs, since a replacement is placed while the old allocation still stops.
    cores = 4 + 2 * sum(n * task.Resources.Cores for n, task in tasks)
    cpu = cores * (_MHZ_A_CORE + sum(n * task.Resources.CPU for n, task in tasks))
    memory = 1024 + 2 * sum(n * (task.Resources.MemoryMB + task.Resources.SecretsMB) for n, task in tasks)
    disk = 1024 + 2 * sum(group.Count * group.EphemeralDisk.SizeMB for group in groups)
    limits = shapes.PluginLimits(MaxVolumes=2**31)

    named = [(kind, name) for kind in fleet.nodes for name in kind.names()]
    for number, (kind, name) in enumerate(named):
        address = f"10.{number // 250}.0.{number % 250 + 1}"
        addresses: list[shapes.Settings] = [
            {"Family": "ipv4", "Alias": alias, "Address": f"10.{number // 250}.{n}.{number % 250 + 1}"}
            for n, alias in enumerate(aliases)
        ]
        has_cores = kind.cores or cores
        yield shapes.Node(
            ID=str(kind.attributes.get("unique.id") or uuid.uuid5(uuid.NAMESPACE_OID, name)),
            Name=name,
            Datacenter=kind.datacenter,
            NodePool=kind.pool,
            NodeClass=kind.node_class,
            Attributes={"unique.hostname": name, **kind.attributes},
            Meta=kind.meta,
            NodeResources=shapes.Capacity(
                Cpu=shapes.Processor(
                    CpuShares=kind.cpu or cpu,
                    TotalCpuCores=has_cores,
                    ReservableCpuCores=(*range(has_cores),),
                ),
                Memory={"MemoryMB": kind.memory or memory},
                Disk={"DiskMB": kind.disk or disk},
                Networks=(
                    shapes.Network(Mode="host", Device="eth0", CIDR=f"{address}/32", IP=address, MBits=10**6),
                    *(shapes.Network(Mode=mode) for mode in modes),
                ),
                NodeNetworks=(shapes.Interface(Mode="host", Device="eth0", Addresses=tuple(addresses)),),
                Devices=tuple(_device(device, count) for device, count in kind.devices.items()),
            ),
            Drivers=dict.fromkeys(
                drivers if kind.drivers is None else kind.drivers, shapes.Driver(Detected=True, Healthy=True)
            ),
            HostVolumes={volume: shapes.HostVolume(Name=volume) for volume in kind.host_volumes},
            CSINodePlugins={PLUGIN: shapes.NodePlugin(PluginID=PLUGIN, Healthy=True, NodeInfo=limits)},
        )


def volumes_for(jobs: Sequence[shapes.Job]) -> tuple[shapes.CsiVolume, ...]:
    """Each CSI volume that the jobs ask for, which every node can reach."""
    modes = {
        (volume.AccessMode or "single-node-writer", volume.AttachmentMode or "file-system")
        for job in jobs
        for group in job.TaskGroups
        for volume in group.Volumes.values()
        if volume.Type == "csi"
    }
    capabilities = tuple({"AccessMode": access, "AttachmentMode": how} for access, how in sorted(modes))
    return tuple(
        shapes.CsiVolume(ID=source, Namespace=namespace, PluginID=PLUGIN, RequestedCapabilities=capabilities)
        for namespace, source in sorted({(job.Namespace, s) for job in jobs for s in csi_sources(job)})
    )


def _device(name: str, count: int) -> shapes.Device:
    """`name` is `type`, `vendor/type` or `vendor/type/model`."""
    parts = name.split("/", 2)
    vendor, kind, model = ["any", name, "any"] if len(parts) == 1 else [*parts, "any"][:3]
    instances = tuple(shapes.DeviceInstance(ID=f"{name}-{n}", Healthy=True) for n in range(count))
    return shapes.Device(Vendor=vendor, Type=kind, Name=model, Instances=instances)
