"""An estate as plain data. Its `repr` is Python, and leaves out what is as by default. Times are seconds."""

import math
from typing import Literal

from msgspec import Struct
from msgspec.structs import fields

NAMESPACES = ("default", "prod", "prod-eu")
BEFORE_REHEARSAL = -100  # any other moment counts from the start of the drain
HELPER_MB, PLUGIN_MB = 16, 64
# All other memory comes in sixteens, so a job that is to be purged never takes another's room.
PURGED_MB = 10


class Plain(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def choices(self):
        """The fields that are not as by default."""
        return [field for field in fields(self) if getattr(self, field.name) != field.default]

    def __repr__(self):
        words = (f"{field.name}={getattr(self, field.name)!r}" for field in self.choices())
        return f"{type(self).__name__}({', '.join(words)})"


class Node(Plain, kw_only=True):
    rack: str = "a"
    spare: int = 2048  # MB, beyond the work that starts on it
    host_volume: bool = False


class Job(Plain, kw_only=True):
    name: str
    namespace: str = "default"
    kind: Literal["service", "system", "batch", "periodic"] = "service"
    count: int = 1
    starts_on: tuple[int, ...] = (1,)  # the nodes that are open when it is registered
    memory: int = 64

    distinct_hosts: bool = False
    rack: str = ""
    static_port: int = 0

    service: Literal["", "group", "task"] = ""
    check: Literal["", "http", "tcp"] = ""
    boot: float = 0

    max_parallel: int = 1
    health_check: Literal["checks", "task_states"] = "checks"
    min_healthy_time: float = 1
    healthy_deadline: float = 300
    update_parallel: int = 1  # 0 turns deployments off
    update_health_check: Literal["checks", "task_states"] = "checks"
    update_healthy_time: float = 0

    group_delay: float = 0
    task_delay: float = 0
    kill_timeout: float = 5
    deaf: bool = False  # it ignores its signal

    prestart: float = 0
    sidecar: bool = False
    poststop: float = 0

    disk: Literal["", "sticky", "migrate"] = ""
    volume: Literal["", "host", "csi", "shared-csi"] = ""

    has_run: bool = False  # of a periodic job
    purged_at: float | None = None

    min_available: str = ""
    max_outage: float = 0
    budget_in_meta: bool = False

    @property
    def budget(self):
        limits = {"min_available": self.min_available, "max_outage": self.max_outage}
        return {name: str(value) for name, value in limits.items() if value}

    @property
    def key(self):
        return f"{self.namespace}/{self.name}"

    @property
    def stays(self):
        return self.purged_at is None

    @property
    def serves(self):
        return self.stays and self.kind in ("service", "system")

    @property
    def one_to_a_node(self):
        return self.distinct_hosts or bool(self.static_port)

    def suits(self, node):
        return self.rack in ("", node.rack) and (node.host_volume or self.volume != "host")


class Estate(Plain, kw_only=True):
    jobs: tuple[Job, ...]
    nodes: tuple[Node, ...] = (Node(), Node())  # numbered from 1
    drained: tuple[int, ...] = (1,)
    deadline: float = 3600
    force: bool = False
    ignore_system: bool = False
    tolerance: float = 0

    max_kill_timeout: float = 30
    batch_time: float = 3  # how long batch work goes on once the drain has begun
    collections: tuple[float, ...] = ()
    token: Literal["default", "smallest", "denied", "confined"] = "default"
    files: Literal["", "alone", "with-start-time"] = ""  # whether and how its job files are rehearsed too

    maintained: bool = False  # it is taken through a maintenance, and not rehearsed and drained
    downtime: float = 2
    times_told: bool = False  # to `plan` and `ready`, which otherwise have to learn or guess them

    @property
    def blind(self):
        """The token may not see the first job's namespace."""
        return self.token in ("denied", "confined")

    @property
    def has_csi(self):
        return any("csi" in job.volume for job in self.jobs)

    def instances_of(self, job):
        return sum(map(job.suits, self.nodes)) if job.kind == "system" else job.count

    def memory_of(self, number):
        node = self.nodes[number - 1]
        total = node.spare + PURGED_MB + PLUGIN_MB * self.has_csi
        for job in self.jobs:
            share = math.ceil(job.count / len(job.starts_on)) * (number in job.starts_on)
            instances = job.suits(node) if job.kind == "system" else share
            total += job.stays * instances * (job.memory + HELPER_MB * job.sidecar)
        return total

    def is_sound(self):
        """Whether Nomad can run all of it before the drain, and a node stays."""
        nodes = dict(enumerate(self.nodes, 1))
        ports = [(job.static_port, n) for job in self.jobs if job.static_port for n in job.starts_on]
        return (
            bool(self.jobs)
            and set(self.drained) < set(nodes)
            and len({job.key for job in self.jobs}) == len(self.jobs)
            and len(set(ports)) == len(ports)
            and all(_is_sound(job, nodes) for job in self.jobs)
        )


def _is_sound(job, nodes):
    return (
        all(number in nodes and job.suits(nodes[number]) for number in job.starts_on)
        and (job.count <= len(job.starts_on) or not job.one_to_a_node)
        and (job.count == 1 or job.volume != "csi")
        and (job.service or not job.check)
        and (job.check or not job.boot)
        and job.min_healthy_time < job.healthy_deadline
    )


def node_name(number):
    return f"client-{number}"
