"""Measures `ready`, `why` and `watch` against a large fleet of recorded replies.

python benchmarks/live.py [EVENTS]
python benchmarks/live.py ready
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from recorded_fleet import Fleet, SteadyFleet, record, serving

COMMAND = [sys.executable, "-m", "drainproof"]
RUNS = 5


def why(recorded, nodes, density):
    fleet, seconds = Fleet(recorded, nodes, density), []
    with serving(fleet) as address:
        for _ in range(RUNS):
            began = time.monotonic()
            done = subprocess.run([*COMMAND, "why", "node-0", "--json", "--address", address], stdout=-1)
            seconds.append(time.monotonic() - began)
            if [holder["reason"] for holder in json.loads(done.stdout)["holders"]] != ["no-room"] * density:
                sys.exit(f"a wrong answer: {done.stdout}")
    print(
        f"why: {nodes} nodes, {nodes * density} allocations, {density} jobs on the node: "
        f"{statistics.median(seconds):.2f} s, {fleet.requests // RUNS} requests"
    )


def ready(recorded, nodes, density):
    """Each job may lose only one, so every peer's client has to be asked."""
    fleet, seconds, cpu = SteadyFleet(recorded, nodes, density), [], os.times()
    with serving(fleet) as address, tempfile.NamedTemporaryFile("w") as budgets:
        print(f"budgets: [{{job: '*', min_available: {density - 1}}}]", file=budgets, flush=True)
        command = [*COMMAND, "ready", "node-0", "--budgets", budgets.name, "--address", address]
        for _ in range(RUNS):
            began = time.monotonic()
            if (done := subprocess.run(command, stdout=-1)).returncode:
                sys.exit(f"a wrong answer: {done.stdout}")
            seconds.append(time.monotonic() - began)
    used = sum(os.times()[2:4]) - sum(cpu[2:4])
    print(
        f"ready: {nodes} nodes, {nodes * density} allocations, {density} jobs on the node: "
        f"{statistics.median(seconds):.2f} s, {used / RUNS:.2f} CPU seconds, "
        f"{fleet.requests // RUNS} requests"
    )


def watch(recorded, events):
    fleet, began = Fleet(recorded, 500, 20, events), time.monotonic()
    with serving(fleet) as address, tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, "watch", "--address", address, "--artifacts", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            while not fleet.streamed.wait(1):
                if child.poll() is not None:
                    sys.exit(f"watch ended early, with {child.returncode}")
            child.send_signal(signal.SIGINT)
            _, _, usage = os.wait4(child.pid, 0)
        records = sum(len(path.read_bytes().splitlines()) for path in Path(folder).glob("*/history.jsonl"))
    print(
        f"watch: {events} events, {records} records kept: "
        f"{time.monotonic() - began:.0f} s, {usage.ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    replies = record()
    ready(replies, 500, 20)
    if sys.argv[1:] == ["ready"]:
        sys.exit()
    for shape in (50, 20), (500, 5), (500, 20):
        why(replies, *shape)
    watch(replies, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
