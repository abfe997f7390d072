"""Measures `rehearse`: on ten jobs, on a large snapshot, and on each job file in the folders that are named.

python benchmarks/rehearsing.py [FOLDER...]
"""

import json
import os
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

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

import fleets

COMMAND = [sys.executable, "-m", "drainproof", "rehearse", "--json"]
JOB = """job "job-{n}" {{
  group "app" {{
    count          = {count}
    shutdown_delay = "{delay}s"
    migrate {{ min_healthy_time = "{healthy}s" }}
    task "app" {{ driver = "docker" }}
  }}
}}
"""


def timed(command, folder):
    """Its answer, and what it cost with all of its processes."""
    began, peak, cpu = time.monotonic(), 0, {}
    with (
        (folder / "answer").open("w") as out,
        psutil.Popen([*command, "--artifacts", folder / "out"], stdout=out, stderr=subprocess.DEVNULL) as run,
    ):
        while run.poll() is None:
            with suppress(psutil.Error):
                processes = run, *run.children(recursive=True)
                peak = max(peak, sum(process.memory_info().rss for process in processes))
                cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
            time.sleep(0.2)
    took = f"{time.monotonic() - began:.1f} s, {sum(cpu.values()):.0f} CPU s and {peak / 2**20:.0f} MB"
    return json.loads((folder / "answer").read_text()), took


def measure(title, folder, *arguments):
    answer, took = timed([*COMMAND, *arguments], folder)
    drained = sum(drain["seconds"] for drain in answer["drains"])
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
    fleets.of_services(500, [10] * 450).save(folder / "fleet.json")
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
