"""An estate's jobs in Nomad's JSON, and its nodes as a fleet file."""

import sys
from pathlib import Path

from truth.estate import HELPER_MB, PURGED_MB, node_name

CPU = 10_000
MOUNTING_DRIVER = "drainproof"  # raw_exec takes no volumes
_PROGRAM = str(Path(__file__).with_name("task.py"))
_ACCESS = {"csi": "single-node-writer", "shared-csi": "multi-node-multi-writer"}


def nanoseconds(seconds):
    return round(seconds * 1e9)


def jobspec(job, folder, volume_id):
    """Its tasks use the files `marks` and `batch-ends` in `folder`."""
    spec = {
        "ID": job.name,
        "Namespace": job.namespace,
        "Type": "batch" if job.kind == "periodic" else job.kind,
        "Datacenters": ["dc1"],
        "Constraints": ([{"Operand": "distinct_hosts"}] if job.distinct_hosts else [])
        + ([{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": job.rack}] if job.rack else []),
        "TaskGroups": [_group(job, folder, volume_id)],
    }
    if job.budget_in_meta:
        spec["Meta"] = job.budget
    if job.kind == "periodic":
        spec["Periodic"] = {"Enabled": True, "SpecType": "cron", "Spec": "0 0 29 2 *"}
    return spec


def fleet(estate):
    nodes = [
        {
            "name": node_name(number),
            "cpu": CPU,
            "memory": estate.memory_of(number),
            "meta": {"rack": node.rack},
            "host_volumes": ["data"] if node.host_volume else [],
        }
        for number, node in enumerate(estate.nodes, 1)
    ]
    return {"version": 1, "nodes": nodes}


def _group(job, folder, volume_id):
    # All nodes share one loopback, so a static port is only reserved, and callers use the dynamic one.
    static = {"Label": "fixed", "Value": job.static_port, "HostNetwork": "public"}
    ports = {
        "DynamicPorts": [{"Label": "http"}] if job.service else [],
        "ReservedPorts": [static] if job.static_port else [],
    }
    group = {
        "Name": "app",
        "Count": job.count,
        "Networks": [ports] if any(ports.values()) else [],
        "Services": _services(job, "group"),
        "ShutdownDelay": nanoseconds(job.group_delay) or None,
        "EphemeralDisk": {"SizeMB": 110, "Sticky": bool(job.disk), "Migrate": job.disk == "migrate"},
        "Tasks": [_main_task(job, folder), *_helper_tasks(job, folder)],
    }
    if job.kind in ("service", "system"):
        group["Update"] = {
            "MaxParallel": job.update_parallel if job.kind == "service" else 4,
            "HealthCheck": job.update_health_check,
            "MinHealthyTime": nanoseconds(job.update_healthy_time),
        }
    if job.kind == "service":
        group["Migrate"] = {
            "MaxParallel": job.max_parallel,
            "HealthCheck": job.health_check,
            "MinHealthyTime": nanoseconds(job.min_healthy_time),
            "HealthyDeadline": nanoseconds(job.healthy_deadline),
        }
    if job.volume == "host":
        group["Volumes"] = {"data": {"Name": "data", "Type": "host", "Source": "data"}}
    elif job.volume:
        modes = {"AccessMode": _ACCESS[job.volume], "AttachmentMode": "file-system"}
        group["Volumes"] = {"data": {"Name": "data", "Type": "csi", "Source": volume_id, **modes}}
    return group


def _services(job, level):
    check = {"Name": "up", "Type": job.check, "Interval": nanoseconds(1), "Timeout": nanoseconds(1)}
    checks = [check | ({"Path": "/"} if job.check == "http" else {})] if job.check else []
    service = {"Name": job.name, "Provider": "nomad", "PortLabel": "http", "Checks": checks}
    return [service] if job.service == level else []


def _main_task(job, folder):
    behaviour = {
        "SERVES": job.service,
        "BOOT": job.boot,
        "DEAF": job.deaf,
        "DISK": job.disk,
        "VOLUME": job.volume,
        "UNTIL": job.kind == "batch" and folder / "batch-ends",
        "LASTS": job.kind == "periodic" and 0.3,
    }
    task = _task("main", folder, job.memory if job.stays else PURGED_MB, behaviour) | {
        "Services": _services(job, "task"),
        "ShutdownDelay": nanoseconds(job.task_delay),
        "KillTimeout": nanoseconds(job.kill_timeout),
    }
    if job.volume:
        task |= {"Driver": MOUNTING_DRIVER, "VolumeMounts": [{"Volume": "data", "Destination": "/volume"}]}
    return task


def _helper_tasks(job, folder):
    for hook, seconds in ("prestart", job.prestart), ("poststop", job.poststop):
        if seconds:
            yield _task(hook, folder, HELPER_MB, {"LASTS": seconds}) | {"Lifecycle": {"Hook": hook}}
    if job.sidecar:
        yield _task("sidecar", folder, HELPER_MB, {}) | {"Lifecycle": {"Hook": "prestart", "Sidecar": True}}


def _task(name, folder, memory, behaviour):
    env = {"MARKS": folder / "marks", "NODE": "${node.unique.name}", **behaviour}
    return {
        "Name": name,
        "Driver": "raw_exec",
        "Config": {"command": sys.executable, "args": ["-S", "-E", _PROGRAM]},
        "Env": {name: str(value) for name, value in env.items() if value},
        "Resources": {"CPU": 20, "MemoryMB": memory},
        "LogConfig": {"Disabled": True},
    }
