"""Measures how `check` and `report` grow with a history.

    drainproof run e2e/test_scale.py --artifacts scale
    python benchmarks/scaling.py scale

A history of size N is the recorded one N times in a row, each on a fleet and with jobs of its own.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drainproof.history.file import NAME, History
from drainproof.history.records import JobState

UUID = re.compile(r"\b[0-9a-f]{4}(?=[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)")
TIME = re.compile(r'("(?:\w+_)?at"):([0-9.]+)')


def repeated(history, lines, times):
    """The lines of a history that is `times` as long."""
    header, *body, end = lines
    span = history.end.at - history.header.at + 1
    jobs = {record.id for record in history.records if isinstance(record, JobState)}

    def copy(text, n):
        text = TIME.sub(lambda m: f"{m[1]}:{float(m[2]) + n * span}", text)
        text = UUID.sub(lambda m: f"{(int(m[0], 16) + n) % 65536:04x}", text)
        for job in jobs:
            text = text.replace(job, f"{job}-{n}")
        return text.replace('"client-', f'"fleet{n}-client-')

    return [header, *(copy("".join(body), n) for n in range(times)), copy(end, times - 1)]


def measure(*arguments, judged=False):
    """Seconds and peak megabytes of one command, which must succeed, or if `judged`, reach a verdict."""
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "drainproof", *arguments], stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, judged):
        sys.exit(f"drainproof {arguments[0]} exited with {os.waitstatus_to_exitcode(status)}")
    return f"{time.monotonic() - began:6.2f} s {usage.ru_maxrss / 1024:5.0f} MB"


def main(artifacts):
    (original,) = artifacts.glob(f"*/{NAME}")
    history, lines = History.load(original), original.read_text().splitlines(keepends=True)
    size = len(history.records)
    print(f"{'size':>5} {'records':>8}  {'check':<17}  report")
    for times in sorted({1, 10, -(-100_000 // size)}):
        with tempfile.TemporaryDirectory() as scratch:
            run = shutil.copytree(artifacts, Path(scratch, "run"))
            with (run / original.relative_to(artifacts)).open("w") as file:
                file.writelines(repeated(history, lines, times))
            check = measure("check", str(run))
            report = measure("report", str(run), f"--artifacts={scratch}/report")
        print(f"{times:>5} {times * size:>8}  {check}  {report}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
