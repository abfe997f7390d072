"""Measures `plan`: what it costs on 40 and on 500 nodes, and what it saves against one node at a time.

python benchmarks/planning.py [small|large|saving]...
"""

import sys
import tempfile
from pathlib import Path

from rehearsing import fleets, timed

COMMAND = [sys.executable, "-m", "drainproof", "plan", "--json"]
# Both fleets are half full, with nine allocations of services and a system job on each node.
MIXED = [2, 3, 3, 4, 5, 6, 10] * 11


def plan(title, snapshot, *options):
    with tempfile.TemporaryDirectory() as scratch:
        snapshot.save(path := Path(scratch, "fleet.json"))
        answer, took = timed([*COMMAND, "--from", path, *options], Path(scratch))
    moves = answer["moves"] / answer["allocations"]
    print(
        f"{title}: {took}. {answer['verdict']}: {len(answer['waves'])} waves, {answer['seconds']:.0f} s, "
        f"{moves:.2f} moves for each allocation",
        *answer["not_modelled"],
        sep="\n",
        flush=True,
    )
    return answer["seconds"]


def small():
    plan("40 nodes", fleets.of_services(40, MIXED), "--downtime=2m")


def large():
    plan("500 nodes, with 5,000 allocations", fleets.of_services(500, [10] * 450), "--downtime=2m")


def saving():
    snapshot = fleets.of_services(40, MIXED)
    for downtime in "--downtime=2m", "--downtime=0s":
        waves = plan(f"40 nodes, {downtime}", snapshot, downtime)
        singly = plan("the same, one at a time", snapshot, downtime, "--max-parallel=1")
        print(f"ratio: {waves / singly:.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("small", "large", "saving"):
        {"small": small, "large": large, "saving": saving}[name]()
