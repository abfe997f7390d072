"""Plays a machine that runs a real Nomad client, inside cgroups and namespaces of its own.

It makes what a client with a reserved core has, runs drainproof there, and prints what changed.
Usage, as root in an empty folder: python beside_a_client.py NAME
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from drainproof import eventually
from drainproof.backends.housekeeping import cgroups
from drainproof.nomad.builds.build import PINNED

TOP = cgroups.TOP
TASK = "11111111-2222-3333-4444-555555555555.pinned"
SETTINGS = "cpuset.cpus", "cpuset.mems", "cgroup.clone_children", "cgroup.subtree_control", "cgroup.procs"
SCENARIO = """
import os, pathlib, time, pytest

@pytest.mark.nomad(clients=1)
def test_it(cluster):
    cluster.run("stubborn").wait_running()
    if "--keep" not in os.environ["HOW"]:
        pathlib.Path("up").touch()
        time.sleep(600)
"""


def make_the_clients_cgroups():
    """Returns its parents. Its task has the last core, and others share the first."""
    first, last = (str(pick(os.sched_getaffinity(0))) for pick in (min, max))
    v2 = (TOP / "cgroup.controllers").exists()
    cpuset = TOP / ("nomad.slice" if v2 else "cpuset/nomad")
    share, reserve = (cpuset / (name + ".slice" * v2) for name in ("share", "reserve"))
    for group, cores in (cpuset, f"{first},{last}"), (share, first), (reserve, last), (reserve / TASK, last):
        if v2:
            (group.parent / "cgroup.subtree_control").write_text("+cpuset")
        group.mkdir()
        (group / "cpuset.cpus").write_text(cores)
        (group / "cpuset.mems").write_text((group.parent / "cpuset.mems").read_text())
    others = [] if v2 else [TOP / controller / "nomad" for controller in ("freezer", "memory", "cpu")]
    for parent in others:
        (parent / TASK).mkdir(parents=True)  # empty, as between two starts of the task
    task = subprocess.Popen(["sleep", "600"])
    (reserve / TASK / "cgroup.procs").write_text(str(task.pid))
    return [cpuset, *others]


def state_of(parents):
    files = (path for parent in parents for path in parent.rglob("*") if path.name in SETTINGS)
    return {(str(path), path.read_text()) for path in files}


def start(*arguments):
    command = [sys.executable, "-P", "-m", "drainproof", *arguments]
    return psutil.Popen(command, env=os.environ | {"HOW": " ".join(arguments)}, stdout=sys.stderr)


def main():
    parents = make_the_clients_cgroups()
    before, changes = state_of(parents), {}
    Path("test_it.py").write_text(SCENARIO)

    core = start("run", "-n0", "-m", "core", "e2e/test_ignore_system.py", "--nomad", PINNED, "--driver=exec")
    kept = start("run", "-n0", "test_it.py", "--nomad", "1.5.6", "--keep")  # before 1.7, cgroups differ
    killed = start("run", "-n0", "test_it.py", "--nomad", PINNED)
    eventually(lambda: Path("up").exists() or killed.poll() is not None, timeout=120)
    with suppress(psutil.NoSuchProcess):
        for process in *killed.children(), killed:  # its keeper first
            process.kill()
    statuses = [core.wait(), kept.wait()]
    changes["kept or killed"] = sorted(before ^ state_of(parents))
    left = {group.name for group in TOP.rglob("drainproof-*")}
    statuses.append(start("clean").wait())
    changes["cleaned"] = sorted(before ^ state_of(parents))
    left = [len(left), len(list(TOP.rglob("drainproof-*")))]
    print(json.dumps({"statuses": statuses, "changes": changes, "clusters": left}))


if __name__ == "__main__":
    outside = {top: top.stat().st_ino for top, _, _ in cgroups.hierarchies()}
    with cgroups.private(sys.argv[1]):
        assert all(top.stat().st_ino != inode for top, inode in outside.items()), "still on the real machine"
        main()
