"""Measures `rehearse`: on ten jobs, on a large snapshot, and on each job file in the folders that are named.

python benchmarks/rehearsing.py [FOLDER...]
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from drainproof.nomad.api import shapes
from drainproof.nomad.builds import build
from drainproof.rehearse import fleet
from drainproof.rehearse.snapshot import Pace, Placed, Snapshot

COMMAND = [sys.executable, "-m", "drainproof", "rehearse", "--json"]
SECOND = 10**9
JOB = """job "job-{n}" {{
  group "app" {{
    count          = {count}
    shutdown_delay = "{delay}s"
    migrate {{ min_healthy_time = "{healthy}s" }}
    task "app" {{ driver = "docker" }}
  }}
}}
"""


def measure(title, folder, *arguments):
    began, peak = time.monotonic(), 0
    command = [*COMMAND, "--artifacts", folder / "out", *arguments]
    with (
        (folder / "answer").open("w") as out,
        psutil.Popen(command, stdout=out, stderr=subprocess.DEVNULL) as run,
    ):
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (run, *run.children(recursive=True))))
            time.sleep(0.2)
    answer = json.loads((folder / "answer").read_text())
    drained = sum(drain["seconds"] for drain in answer["drains"])
    took = f"{time.monotonic() - began:.1f} s and {peak / 2**20:.0f} MB"
    print(f"{title}: {took}, for {drained:.0f} s of drains: {answer['verdict']}")


def ten_jobs(folder):
    """With Nomad's default timers."""
    for n in range(10):
        (folder / f"job-{n}.nomad").write_text(JOB.format(n=n, count=1 + n % 5, delay=0, healthy=10))
    measure("10 jobs on 3 nodes, rolling", folder, folder, "--nodes=3")


def ten_jobs_out_of_step(folder):
    """The worst case: no two have the same timers, so their moves seldom share a batch of the drainer's."""
    for n in range(10):
        (folder / f"job-{n}.nomad").write_text(JOB.format(n=n, count=1 + n % 5, delay=n, healthy=10 + 7 * n))
    measure("the same, each with timers of its own", folder, folder, "--nodes=3")


def large_snapshot(folder):
    """450 services of 10 allocations each, and a system job, on 500 nodes."""
    task = shapes.Task(
        Name="app", Driver="docker", Resources=shapes.Request(CPU=300, MemoryMB=512), KillTimeout=5 * SECOND
    )
    migrate = shapes.Health(
        MaxParallel=1, HealthCheck="checks", MinHealthyTime=10 * SECOND, HealthyDeadline=300 * SECOND
    )

    def job(name, kind, count):
        disk, timers = shapes.Disk(SizeMB=300), migrate if kind == "service" else None
        group = shapes.Group(Name="app", Count=count, Tasks=(task,), EphemeralDisk=disk, Migrate=timers)
        return shapes.Job(
            ID=name, Namespace="default", Type=kind, Priority=50, Datacenters=("dc1",), TaskGroups=(group,)
        )

    services, agent = [job(f"job-{n}", "service", 10) for n in range(450)], job("agent", "system", 1)
    kind = fleet.Kind(count=500, cpu=4000, cores=4, memory=8192)
    nodes = list(fleet.nodes_of(fleet.Fleet(nodes=(kind,)), services))
    slots = [(each, n) for each in services for n in range(10)]
    random.Random(0).shuffle(slots)
    takes = shapes.TaskShare(Cpu=shapes.Processor(CpuShares=300), Memory={"MemoryMB": 512})
    allocations = [
        Placed(
            namespace="default",
            job=each.ID,
            group="app",
            name=f"{each.ID}.app[{n}]",
            node_id=nodes[position % 500].ID,
            status="running",
            share=shapes.Share(Tasks={"app": takes}, Shared=shapes.GroupShare(DiskMB=300)),
            healthy=True,
            pace=Pace(start=5 + position % 7),
        )
        for position, (each, n) in enumerate([*slots, *[(agent, 0)] * 500])
    ]
    whole = Snapshot(
        nomad_version=build.PINNED, nodes=nodes, jobs=[*services, agent], allocations=allocations
    )
    whole.save(folder / "fleet.json")
    measure(
        "one node of 500, with 5,000 allocations", folder, "--from", folder / "fleet.json", "--drain=node-7"
    )


def job_files(top):
    def verdict(path):
        with tempfile.TemporaryDirectory() as out:
            command = [*COMMAND, "--artifacts", out, path.name]
            done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
        refused = re.match("drainproof: Nomad (cannot read|refuses the job in)", done.stderr)
        said = {0: "safe", 1: "unsafe", 2: "refused by Nomad" if refused else "bad input"}
        word = "traceback" if "Traceback" in done.stderr else said.get(done.returncode, "inconclusive")
        if word not in ("safe", "unsafe"):
            print(f"{word}: {path}: {' '.join(done.stderr.split())[-400:]}", flush=True)
        return word

    named = (path for path in sorted(top.rglob("*")) if path.suffix in (".nomad", ".hcl") and path.is_file())
    files = [path for path in named if re.search(rb"^\s*job\s", path.read_bytes(), re.MULTILINE)]
    with ThreadPoolExecutor(3 * os.cpu_count()) as pool:
        print(f"{top.name}: {dict(Counter(pool.map(verdict, files)))}")


if __name__ == "__main__":
    for named_folder in sys.argv[1:]:
        job_files(Path(named_folder))
    for benchmark in () if sys.argv[1:] else (ten_jobs, ten_jobs_out_of_step, large_snapshot):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
