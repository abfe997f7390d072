"""Takes a real cluster of 8 clients through its plan, by the script in docs/guides/maintenance.md.

Then it drains a cluster like it in the order of the names, without `ready`. Callers say what was served.
A node that is away is closed and empty, but its agent runs on. It exits 1 unless the plan kept every budget
and its time to within 20%, and the other order broke a budget.

python benchmarks/maintaining.py [DOWNTIME_IN_SECONDS]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from truth import breaches, callers, premises  # noqa: E402
from truth.estate import Estate, Job, Node, node_name  # noqa: E402
from truth.maintenance import Wave  # noqa: E402

from drainproof import eventually  # noqa: E402
from drainproof.nomad.builds import build  # noqa: E402

DOWNTIME = int(sys.argv[1]) if sys.argv[1:] else 20
BATCH = 60
SERVICE = {"service": "group", "check": "http", "min_healthy_time": 5, "group_delay": 2, "boot": 3}
ESTATE = Estate(
    nodes=tuple(Node(spare=256, host_volume=n == 4) for n in range(1, 9)),
    jobs=(
        # Its members take longer to come back than a node does.
        Job(name="raft", count=3, starts_on=(1, 2, 3), distinct_hosts=True, min_available="2",
            **(SERVICE | {"boot": DOWNTIME + 10, "health_check": "task_states"})),
        Job(name="db", starts_on=(4,), volume="host", max_outage=DOWNTIME + 100, **SERVICE),
        Job(name="agent", kind="system", min_available="50%"),
        Job(name="report", kind="batch", starts_on=(5,)),
        Job(name="web", count=6, starts_on=(1, 2, 5, 6, 7, 8), min_available="50%", **SERVICE),
        Job(name="api", count=4, starts_on=(3, 6, 7, 8), min_available="2", **SERVICE),
    ),
)  # fmt: skip
OPTIONS = ["--budgets=budgets.yaml", f"--downtime={DOWNTIME}s", f"--batch-time={BATCH}s"]
IN_NAME_ORDER = """set -eu
for node in "$@"; do
  id=$(nomad node status -quiet -filter "Name == \\"$node\\"")
  nomad node drain -enable -yes -detach "$id"
  drainproof why "$id" --wait 10m
  ./reboot-nodes "$node"
  nomad node drain -disable -yes "$id"
done
"""


def shell_in(place, nomad):
    folder = place.folder
    budgets = [{"job": job.name, **job.budget} for job in ESTATE.jobs if job.budget]
    (folder / "budgets.yaml").write_text(json.dumps({"budgets": budgets}))
    for name, script in {
        "reboot-nodes": f"sleep {DOWNTIME}",
        "drainproof": f'exec {sys.executable} -P -m drainproof "$@"',
        "nomad": f'exec {nomad.path} "$@"',
    }.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    env = os.environ | place.endpoint.variables() | {"PATH": f"{folder}:{os.environ['PATH']}"}

    def shell(script, *arguments):
        done = subprocess.run(
            ["sh", "-c", script, "sh", *arguments], cwd=folder, env=env, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{done.stdout}{done.stderr}exit {done.returncode}")
        return done

    return shell


def is_healthy(place):
    running = [a for a in place.allocations() if a["JobType"] == "service" and a["DesiredStatus"] == "run"]
    healthy = sum(bool((a.get("DeploymentStatus") or {}).get("Healthy")) for a in running)
    return healthy == sum(job.count for job in ESTATE.jobs if job.kind == "service")


def with_callers(place, work):
    """How long the work took until all was healthy again, and the budgets that it broke."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(ESTATE.jobs)) as threads:
        calling = {
            j.key: threads.submit(callers.count, place.http, j, stop) for j in ESTATE.jobs if j.service
        }
        try:
            whole = Wave(nodes=[], status=None, began=time.time())
            (place.folder / "batch-ends").write_text(str(whole.began + BATCH))
            work()
            eventually(lambda: is_healthy(place), timeout=300)
            took = time.time() - whole.began
        finally:
            stop.set()
    rounds = {key: future.result() for key, future in calling.items()}
    breaches.assign(ESTATE, [whole], rounds, place.machine.marks(), time.time())
    print("  the fewest that answered:", {key: min(n for _, n in some) for key, some in rounds.items()})
    return took, whole.breaches + whole.close_calls


def by_the_plan(place, shell):
    planned = shell('drainproof plan --from "$NOMAD_ADDR" --json "$@" > plan.json', *OPTIONS)
    print(planned.stderr, flush=True)
    seconds = json.loads((place.folder / "plan.json").read_text())["seconds"]
    script = re.search("(# follow-plan.sh.*?)```", (ROOT / "docs/guides/maintenance.md").read_text(), re.S)[1]
    took, broken = with_callers(place, lambda: shell(script, *OPTIONS))
    error = took / seconds - 1
    print(f"By the plan: {took:.0f} s, for {seconds:.0f} s planned ({error:+.0%}). Broken: {broken}")
    return not broken and abs(error) <= 0.2


def in_name_order(place, shell):
    took, broken = with_callers(place, lambda: shell(IN_NAME_ORDER, *map(node_name, range(1, 9))))
    print(f"In the order of the names: {took:.0f} s. Broken: {broken}")
    return bool(broken)


def on_a_cluster(maintain):
    nomad = build.resolve(build.PINNED)
    with tempfile.TemporaryDirectory() as folder, premises.opened(ESTATE, nomad, Path(folder)) as place:
        place.deploy(ESTATE.jobs)
        return maintain(place, shell_in(place, nomad))


if __name__ == "__main__":
    sys.exit(not all([on_a_cluster(by_the_plan), on_a_cluster(in_name_order)]))
