"""The parts of Nomad's objects that decide placement and pace, under Nomad's own names.

Whatever is not named here is dropped on reading, so no environment, template, task config or token gets in.
"""

from typing import Any, TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

Settings = dict[str, bool | int | float | str]  # a block of plain values


class _Shape(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Constraint(_Shape, frozen=True, kw_only=True):
    LTarget: str = ""
    Operand: str = ""
    RTarget: str = ""

    def __str__(self) -> str:
        return f"{self.LTarget} {self.Operand} {self.RTarget}".strip()


class Affinity(Constraint, frozen=True, kw_only=True):
    Weight: int


class Spread(_Shape, frozen=True, kw_only=True):
    Attribute: str
    Weight: int
    SpreadTarget: tuple[Settings, ...] = ()


class Port(_Shape, frozen=True, kw_only=True):
    Label: str
    Value: int = 0
    To: int = 0
    HostNetwork: str = ""
    HostIP: str = ""
    IgnoreCollision: bool = False


class Network(_Shape, frozen=True, kw_only=True):
    Mode: str = ""
    Device: str = ""
    CIDR: str = ""
    IP: str = ""
    MBits: int = 0
    ReservedPorts: tuple[Port, ...] = ()
    DynamicPorts: tuple[Port, ...] = ()


class DeviceRequest(_Shape, frozen=True, kw_only=True):
    Name: str
    Count: int
    Constraints: tuple[Constraint, ...] = ()
    Affinities: tuple[Affinity, ...] = ()


class Request(_Shape, frozen=True, kw_only=True):
    CPU: int
    MemoryMB: int
    Cores: int = 0
    MemoryMaxMB: int = 0
    SecretsMB: int = 0
    Networks: tuple[Network, ...] = ()
    Devices: tuple[DeviceRequest, ...] = ()


class Check(_Shape, frozen=True, kw_only=True):
    Type: str


class Service(_Shape, frozen=True, kw_only=True):
    Name: str = ""
    Provider: str = ""
    Checks: tuple[Check, ...] = ()


class Plugin(_Shape, frozen=True, kw_only=True):
    ID: str
    Type: str
    MountDir: str = ""


class Task(_Shape, frozen=True, kw_only=True):
    Name: str
    Driver: str
    Resources: Request
    KillTimeout: int
    ShutdownDelay: int = 0
    Leader: bool = False
    Lifecycle: Settings | None = None
    Constraints: tuple[Constraint, ...] = ()
    Affinities: tuple[Affinity, ...] = ()
    Services: tuple[Service, ...] = ()
    CSIPluginConfig: Plugin | None = None
    WritesToNode: bool = False  # not Nomad's: its config mounts a folder of the node for writing

    @property
    def hook(self) -> str | None:
        return str(self.Lifecycle["Hook"]) if self.Lifecycle else None


class Health(_Shape, frozen=True, kw_only=True):
    """A `migrate` block, and what an `update` block has in common with it."""

    MaxParallel: int
    HealthCheck: str
    MinHealthyTime: int
    HealthyDeadline: int


class Rollout(Health, frozen=True, kw_only=True):
    Stagger: int
    ProgressDeadline: int
    Canary: int = 0
    AutoRevert: bool = False
    AutoPromote: bool = False


class Disk(_Shape, frozen=True, kw_only=True):
    SizeMB: int
    Sticky: bool = False
    Migrate: bool = False


class VolumeRequest(_Shape, frozen=True, kw_only=True):
    Name: str
    Type: str
    Source: str
    ReadOnly: bool = False
    AccessMode: str = ""
    AttachmentMode: str = ""
    PerAlloc: bool = False
    Sticky: bool = False

    def source_for(self, allocation_name: str) -> str:
        return self.Source + allocation_name[allocation_name.rfind("[") :] if self.PerAlloc else self.Source


class Group(_Shape, frozen=True, kw_only=True):
    Name: str
    Count: int
    Tasks: tuple[Task, ...]
    EphemeralDisk: Disk
    ShutdownDelay: int = 0
    Migrate: Health | None = None
    Update: Rollout | None = None
    ReschedulePolicy: Settings | None = None
    Constraints: tuple[Constraint, ...] = ()
    Affinities: tuple[Affinity, ...] = ()
    Spreads: tuple[Spread, ...] = ()
    Networks: tuple[Network, ...] = ()
    Volumes: dict[str, VolumeRequest] = {}
    Services: tuple[Service, ...] = ()
    Budget: dict[str, str] = {}  # not Nomad's: what its meta, or its job's, says that it can bear

    @property
    def checked_services(self) -> list[Service]:
        services = (*self.Services, *(service for task in self.Tasks for service in task.Services))
        return [service for service in services if service.Checks]

    @property
    def has_checks(self) -> bool:
        return bool(self.checked_services)

    @property
    def networks(self) -> list[Network]:
        return [*self.Networks, *(network for task in self.Tasks for network in task.Resources.Networks)]


class Job(_Shape, frozen=True, kw_only=True):
    ID: str
    Namespace: str
    Type: str
    Priority: int
    Datacenters: tuple[str, ...]
    TaskGroups: tuple[Group, ...]
    NodePool: str = ""
    AllAtOnce: bool = False
    Constraints: tuple[Constraint, ...] = ()
    Affinities: tuple[Affinity, ...] = ()
    Spreads: tuple[Spread, ...] = ()

    @property
    def key(self) -> tuple[str, str]:
        return self.Namespace, self.ID

    @property
    def on_every_node(self) -> bool:
        return self.Type in ("system", "sysbatch")

    def group(self, name: str) -> Group | None:
        return next((group for group in self.TaskGroups if group.Name == name), None)


class Processor(_Shape, frozen=True, kw_only=True):
    CpuShares: int = 0
    TotalCpuCores: int = 0
    ReservableCpuCores: tuple[int, ...] = ()
    ReservedCpuCores: tuple[int, ...] = ()  # by a node for itself,
    ReservedCores: tuple[int, ...] = ()  # and by a task


class Interface(_Shape, frozen=True, kw_only=True):
    Mode: str = ""
    Device: str = ""
    Speed: int = 0
    Addresses: tuple[Settings, ...] = ()


class DeviceInstance(_Shape, frozen=True, kw_only=True):
    ID: str
    Healthy: bool = False


class Device(_Shape, frozen=True, kw_only=True):
    Vendor: str
    Type: str
    Name: str
    Instances: tuple[DeviceInstance, ...] = ()  # that a node has,
    DeviceIDs: tuple[str, ...] = ()  # and that a task was given
    Attributes: dict[str, Settings] = {}


class Capacity(_Shape, frozen=True, kw_only=True):
    Cpu: Processor
    Memory: dict[str, int]
    Disk: dict[str, int]
    Networks: tuple[Network, ...] = ()
    NodeNetworks: tuple[Interface, ...] = ()
    Devices: tuple[Device, ...] = ()
    MinDynamicPort: int = 0
    MaxDynamicPort: int = 0


class Reserved(_Shape, frozen=True, kw_only=True):
    Cpu: Processor = Processor()
    Memory: dict[str, int] = {}
    Disk: dict[str, int] = {}
    Networks: Settings = {}


class Driver(_Shape, frozen=True, kw_only=True):
    Detected: bool = False
    Healthy: bool = False


class HostVolume(_Shape, frozen=True, kw_only=True):
    Name: str = ""
    ReadOnly: bool = False


class Topology(_Shape, frozen=True, kw_only=True):
    Segments: dict[str, str] = {}


class PluginLimits(_Shape, frozen=True, kw_only=True):
    ID: str = ""
    MaxVolumes: int = 0
    AccessibleTopology: Topology | None = None


class NodePlugin(_Shape, frozen=True, kw_only=True):
    PluginID: str
    Healthy: bool = False
    NodeInfo: PluginLimits = PluginLimits()


class Node(_Shape, frozen=True, kw_only=True):
    ID: str
    Name: str
    Datacenter: str
    Attributes: dict[str, str]
    NodeResources: Capacity
    SchedulingEligibility: str = "eligible"
    NodePool: str = ""
    NodeClass: str = ""
    NodeMaxAllocs: int = 0
    Meta: dict[str, str] = {}
    ReservedResources: Reserved = Reserved()
    Drivers: dict[str, Driver] = {}
    HostVolumes: dict[str, HostVolume] = {}
    CSINodePlugins: dict[str, NodePlugin] = {}


class CsiVolume(_Shape, frozen=True, kw_only=True):
    ID: str
    Namespace: str
    PluginID: str
    RequestedCapabilities: tuple[dict[str, str], ...] = ()
    Topologies: tuple[Topology, ...] = ()


class TaskShare(_Shape, frozen=True, kw_only=True):
    Cpu: Processor = Processor()
    Memory: dict[str, int] = {}
    Networks: tuple[Network, ...] = ()
    Devices: tuple[Device, ...] = ()


class GroupShare(_Shape, frozen=True, kw_only=True):
    DiskMB: int = 0
    Networks: tuple[Network, ...] = ()
    Ports: tuple[Port, ...] = ()


class Share(_Shape, frozen=True, kw_only=True):
    """What an allocation takes of its node."""

    Tasks: dict[str, TaskShare] = {}
    TaskLifecycles: dict[str, Settings] = {}
    Shared: GroupShare = GroupShare()


class Scheduler(_Shape, frozen=True, kw_only=True):
    SchedulerAlgorithm: str = "binpack"
    MemoryOversubscriptionEnabled: bool = True
    PreemptionConfig: dict[str, bool] = msgspec.field(
        default_factory=lambda: {"SystemSchedulerEnabled": True}
    )


def read(data: Any, shape: type[T]) -> T:
    return msgspec.convert(_without_nulls(data), shape)


def _without_nulls(value: Any) -> Any:
    """Go writes null for an empty list or block."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
