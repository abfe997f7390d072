"""Job files of any shape, in Nomad's JSON."""

import json
import sys

SECOND = 10**9


def task(name="app", script="exec sleep 3600", cpu=20, **settings):
    config = {"command": "/bin/sh", "args": ["-c", script]}
    resources = {"CPU": cpu, "MemoryMB": 32}
    return {"Name": name, "Driver": "raw_exec", "Config": config, "Resources": resources, **settings}


def warm_up(seconds):
    return task("warm-up", f"sleep {seconds}", Lifecycle={"Hook": "prestart"})


def job(name, count=1, *, tasks=(), type="service", parallel=1, healthy=0, group=(), **settings):
    timers = {"Migrate": {"MaxParallel": parallel, "MinHealthyTime": healthy * SECOND}}
    timers["Update"] = {"MinHealthyTime": 0}
    group = {"Name": "app", "Count": count, "Tasks": list(tasks) or [task()], **dict(group)}
    groups = [(timers if type == "service" else {}) | group]
    return {"ID": name, "Type": type, "Datacenters": ["dc1"], "TaskGroups": groups, **settings}


def must(target, value, operand="="):
    return [{"LTarget": target, "Operand": operand, "RTarget": value}]


def saved(folder, job):
    path = folder / f"{job['ID']}.json"
    path.write_text(json.dumps({"Job": job}))
    return path


def listed(*, checked=False, **more):
    """What a group needs to be in Nomad's discovery."""
    checks = [{"Type": "tcp", "Interval": SECOND, "Timeout": SECOND}] * checked
    service = {"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": checks}
    return {"Networks": [{"DynamicPorts": [{"Label": "http"}]}], "Services": [service], **more}


def volume(kind, source="data", **more):
    modes = {"AccessMode": "single-node-writer", "AttachmentMode": "file-system"} if kind == "csi" else {}
    return {"Volumes": {"data": {"Name": "data", "Type": kind, "Source": source, **modes, **more}}}


APART = [{"Operand": "distinct_hosts"}]


def server(boot, until="/nonexistent"):
    """Listens after `boot` seconds, and until a file appears. It goes on running after that."""
    code = (
        f"import os, socket, time; time.sleep({boot})\n"
        "s = socket.create_server(('127.0.0.1', $NOMAD_PORT_http))\n"
        f"while not os.path.exists('{until}'): time.sleep(0.1)\n"
        "s.close(); time.sleep(3600)"
    )
    return task(script=f'exec {sys.executable} -S -c "{code}"')
