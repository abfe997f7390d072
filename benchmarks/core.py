"""Times the serial baseline, then `drainproof run -m core`, on the same machine and the same Nomad.

Each time is that of the whole command, with the start and the removal of its clusters.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drainproof.nomad.builds import build


def timed(*arguments, **options):
    began = time.monotonic()
    done = subprocess.run([sys.executable, *arguments], text=True, **options)
    if done.returncode:
        sys.exit(f"{done.stdout or ''}\nIt failed, so its time means nothing.")
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nomad", default=build.PINNED, metavar="VERSION|PATH")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="of drainproof; the median counts")
    given = parser.parse_args()
    print(build.resolve(given.nomad), flush=True)  # so that neither side pays for the download

    baseline = timed(Path(__file__).with_name("baseline.py"), f"--nomad={given.nomad}")
    print(f"baseline:               {baseline:6.1f} s", flush=True)
    core = ["-m", "drainproof", "run", "-m", "core", f"--nomad={given.nomad}"]
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            timed(*core, f"--artifacts={scratch}/{number}", stdout=subprocess.PIPE)
            for number in range(max(given.runs, 1))
        ]
    median = statistics.median(runs)
    print(f"drainproof run -m core: {median:6.1f} s (median of {', '.join(f'{run:.1f}' for run in runs)})")
    print(f"ratio:                  {baseline / median:6.1f}")


if __name__ == "__main__":
    main()
