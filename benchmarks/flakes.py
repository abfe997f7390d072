"""Runs the suites again and again, and counts the outcomes, the time, the memory and what is left.

    python benchmarks/flakes.py 50 -m core
    python benchmarks/flakes.py --busy 10 -m core     # with every core kept busy
    python benchmarks/flakes.py --at-once 2 4 -m core  # two runs at a time

The artifacts of a run in which something failed or was inconclusive are kept.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from drainproof.judging.results import Run


def memory_of(process):
    """In bytes, with shared pages counted once."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def run_once(arguments, watch_memory):
    folder = Path(tempfile.mkdtemp(prefix="flakes-"))
    began, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "drainproof", "run", f"--artifacts={folder}", *arguments]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        while watch_memory and run.poll() is None:
            peak = max(peak, memory_of(run))
            with suppress(psutil.TimeoutExpired):
                run.wait(5)
    seconds, results = time.monotonic() - began, Run.load(folder).results
    bad = [result for result in results if result.judgement.outcome in ("failed", "inconclusive")]
    for result in bad:
        print(
            f"{result.judgement.outcome}: {result.scenario} on {result.build.version} in {folder}", flush=True
        )
    if not bad:
        shutil.rmtree(folder)
    return seconds, peak, Counter(result.judgement.outcome for result in results)


def leftovers():
    found = {f"folder {path}" for path in Path(tempfile.gettempdir()).glob("drainproof-*")}
    for name in "drainproof-*", "nomad*":
        found |= {f"cgroup {path}" for path in Path("/sys/fs/cgroup").rglob(name)}
    found |= {
        f"mount {m.mountpoint}" for m in psutil.disk_partitions(all=True) if "drainproof-" in m.mountpoint
    }
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "DRAINPROOF_CLUSTER" in process.environ():
                found.add(f"process {process.pid}")
    return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--busy", action="store_true", help="keep every core busy with another process")
    parser.add_argument("--at-once", type=int, default=1, help="how many runs go side by side")
    parser.add_argument("--memory", action="store_true", help="sample the run's memory every 5 s")
    parser.add_argument("runs", type=int)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for `drainproof run`")
    given = parser.parse_args()

    before = leftovers()
    with ExitStack() as stack, ThreadPoolExecutor(given.at_once) as pool:
        for _ in range(os.cpu_count() * given.busy):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        runs = list(pool.map(lambda _: run_once(given.arguments, given.memory), range(given.runs)))
    seconds, peaks, outcomes = zip(*runs, strict=True)

    print(f"{given.runs} runs: {dict(sum(outcomes, Counter()))}")
    print(f"seconds: median {statistics.median(seconds):.1f}, from {min(seconds):.1f} to {max(seconds):.1f}")
    if given.memory:
        print(f"peak memory: {max(peaks) / 1e9:.1f} GB")
    print(f"left behind: {', '.join(sorted(leftovers() - before)) or 'nothing'}")


if __name__ == "__main__":
    main()
