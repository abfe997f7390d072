"""Where a scenario's CPU goes, process by process and phase by phase. The arguments go to `drainproof run`.

This file is also a pytest plugin. In each worker, it reads the kernel's counters whenever a phase ends.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

PHASES = ("start", "scenario", "last look", "removal", "judging")
_NOTES = "DRAINPROOF_COST_NOTES"

# The first whose words are in a process's command line. The second name is for its children that have ended.
_KINDS = (
    ("housekeeping.keeper", "keepers", "agents that were killed"),
    ("programs.task_driver", "our task driver", "CSI plugins"),
    ("programs.csi_", "CSI plugins", "CSI plugins"),
    ("consul", "Consul", "Consul"),
    ("server-", "servers", "servers"),
    ("client-", "clients", "executors and tasks"),
    ("", "executors and tasks", "executors and tasks"),
)


class Meter:
    """Charges each second once: to a process while it lives, and the rest to its parent when it has ended."""

    def __init__(self) -> None:
        self.spent: Counter[tuple[str, str]] = Counter()
        self._charged: dict[int, tuple[int, float, float]] = {}  # parent, own time, children's time

    def charge(self, phase: str) -> None:
        began, me = time.process_time(), psutil.Process()
        now, names = {}, {me.pid: ("the harness", "keepers" if phase == "removal" else "nomad commands")}
        for process in me, *me.children(recursive=True):
            with suppress(psutil.Error):
                words = " ".join(process.cmdline()[:4])
                names.setdefault(process.pid, next(kind[1:] for kind in _KINDS if kind[0] in words))
                times = process.cpu_times()
                own, ended = times.user + times.system, times.children_user + times.children_system
                now[process.pid] = (process.ppid(), own, ended)
        inherited: Counter[int] = Counter()
        for pid in self._charged.keys() - now.keys():
            heir, own, ended = self._charged[pid]
            while heir not in now:
                heir = self._charged[heir][0] if heir in self._charged else me.pid
            inherited[heir] += own + ended
        for pid, (_, own, ended) in now.items():
            _, own_before, ended_before = self._charged.get(pid, (0, 0, 0))
            self.spent[names[pid][0], phase] += own - own_before
            self.spent[names[pid][1], phase] += ended - ended_before - inherited[pid]
        self.spent["the harness", phase] -= (measuring := time.process_time() - began)
        self.spent["this measurement", phase] += measuring
        self._charged = now


def pytest_configure(config) -> None:
    if not hasattr(config, "workerinput"):
        return
    from drainproof.running.trial import Trial

    meter = Meter()

    def measure(method: str, before: str, during: str) -> None:
        plain = getattr(Trial, method)

        def measured(*arguments, **named):
            if before:
                meter.charge(before)
            try:
                return plain(*arguments, **named)
            finally:
                meter.charge(during)

        setattr(Trial, method, measured)

    measure("start", "judging", "start")
    measure("finish", "scenario", "last look")
    measure("close", "judging", "removal")
    notes = Path(os.environ[_NOTES], str(os.getpid()))
    config.add_cleanup(lambda: notes.write_text(json.dumps([[*key, s] for key, s in meter.spent.items()])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artifacts", type=Path)
    given, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        (notes := Path(folder, "notes")).mkdir()
        artifacts = given.artifacts or Path(folder, "run")
        environment = os.environ | {_NOTES: str(notes), "PYTHONPATH": str(Path(__file__).parent)}
        command = [sys.executable, "-m", "drainproof", "run", "-p", "cost", f"--artifacts={artifacts}"]
        began = time.monotonic()
        subprocess.run([*command, *others], env=environment, check=False, stdout=subprocess.DEVNULL)
        elapsed = time.monotonic() - began
        results = json.loads((artifacts / "results.json").read_text())["results"]
        outcomes = Counter(result["judgement"]["outcome"] for result in results)
        spent: Counter[tuple[str, str]] = Counter()
        for path in notes.iterdir():
            for kind, phase, seconds in json.loads(path.read_text()):
                spent[kind, phase] += seconds
    count = outcomes.total() - outcomes["skipped"]
    totals = Counter({kind: sum(spent[kind, phase] for phase in PHASES) for kind, _ in spent})
    print("| CPU milliseconds a scenario |", " | ".join(PHASES), "| all |")
    for kind, total in totals.most_common():
        cells = [*(spent[kind, phase] for phase in PHASES), total]
        print(f"| {kind} |", " | ".join(f"{1000 * cell / count:.0f}" for cell in cells), "|")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{dict(outcomes)}: {elapsed:.0f} s, {elapsed / count:.2f} s a scenario")
    print(f"The whole run took {(usage.ru_utime + usage.ru_stime) / count:.2f} CPU seconds a scenario.")


if __name__ == "__main__":
    main()
