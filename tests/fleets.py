"""Snapshots of any shape and size, as if taken from a live cluster."""

import random

from msgspec.structs import replace

from drainproof.nomad.api import shapes
from drainproof.nomad.builds import build
from drainproof.rehearse import fleet
from drainproof.rehearse.snapshot import Pace, Placed, Snapshot

SECOND = 10**9
MEMORY = 512  # of an allocation
APART = (shapes.Constraint(Operand="distinct_hosts"),)
DATA = {"data": shapes.VolumeRequest(Name="data", Type="host", Source="data")}


def pinned(*numbers):
    names = ",".join(f"node-{n}" for n in numbers)
    return (shapes.Constraint(LTarget="${node.unique.name}", Operand="set_contains_any", RTarget=names),)


def job(name, on, *, type="service", parallel=1, healthy=10, size=1, start=5, work=None, age=0, **group):
    """With an allocation on each of the nodes that `on` numbers, from 1."""
    wants = shapes.Request(CPU=100, MemoryMB=size * MEMORY)
    task = shapes.Task(Name="app", Driver="docker", Resources=wants, KillTimeout=5 * SECOND)
    migrate = shapes.Health(
        MaxParallel=parallel,
        HealthCheck="checks",
        MinHealthyTime=healthy * SECOND,
        HealthyDeadline=300 * SECOND,
    )
    usual = {"Count": 1 if type == "system" else len(on), "EphemeralDisk": shapes.Disk(SizeMB=300)}
    usual["Migrate"] = migrate if type == "service" else None
    groups = (shapes.Group(Name="app", Tasks=(task,), **(usual | group)),)
    spec = shapes.Job(
        ID=name, Namespace="default", Type=type, Priority=50, Datacenters=("dc1",), TaskGroups=groups
    )
    takes = shapes.TaskShare(Cpu=shapes.Processor(CpuShares=100), Memory={"MemoryMB": size * MEMORY})
    allocations = [
        Placed(
            namespace="default",
            job=name,
            group="app",
            name=f"{name}.app[{0 if type == 'system' else slot}]",
            node_id=f"node-{number}",
            status="running",
            share=shapes.Share(Tasks={"app": takes}, Shared=shapes.GroupShare(DiskMB=300)),
            healthy=None if type == "batch" else True,
            age=age,
            pace=Pace(start=start, work=work),
        )
        for slot, number in enumerate(on)
    ]
    return spec, allocations


def snapshot(nodes, *jobs, slots=20, volumes=(), **more):
    """Each node has room for so many allocations. Those in `volumes` have the host volume `data`."""
    specs = tuple(spec for spec, _ in jobs)
    kinds = tuple(
        fleet.Kind(
            name=f"node-{n}",
            cpu=100 * slots,
            cores=4,
            memory=slots * MEMORY,
            disk=10**6,
            drivers=("docker",),
            node_class="odd" if n % 2 else "even",
            host_volumes=("data",) * (n in volumes),
        )
        for n in range(1, nodes + 1)
    )
    made = {node.Name: node for node in fleet.nodes_of(fleet.Fleet(nodes=kinds), specs)}
    allocations = tuple(replace(each, node_id=made[each.node_id].ID) for _, some in jobs for each in some)
    parts = {"nodes": tuple(made.values()), "jobs": specs, "allocations": allocations}
    return Snapshot(**({"nomad_version": build.PINNED} | parts | more))


def of_services(nodes, counts, *, slots=20, seed=0):
    """A system job, and services with these counts, dealt out at random. They take 5 to 11 s to start."""
    places = [n % nodes + 1 for n in range(sum(counts))]
    random.Random(seed).shuffle(places)
    dealt = ([places.pop() for _ in range(count)] for count in counts)
    services = [job(f"job-{n}", on, start=5 + n % 7) for n, on in enumerate(dealt)]
    return snapshot(nodes, *services, job("agent", range(1, nodes + 1), type="system"), slots=slots)
