"""The process that removes a cluster however the harness ends. It also starts a local one's agents.

It takes orders as JSON lines on standard input. When that pipe closes, as it does even if the
harness is killed with SIGKILL, it sweeps the cluster away. It keeps one cluster at a time.
"""

import json
import os
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from drainproof.backends.housekeeping import host, isolation, sweep
from drainproof.backends.housekeeping.isolation import Isolation
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.errors import DrainproofError


class Keeper:
    def __init__(self) -> None:
        self.folder = Path()
        self.pids: dict[str, int] = {}
        self.statuses: dict[int, int] = {}
        self.trees: list[Path] = []
        self.kept = False
        self.undo = ExitStack()

    def open(
        self, backend: str, path: str, ledgers: str, isolated: bool, details: dict[str, str]
    ) -> Isolation:
        self.folder, self.pids, self.statuses = Path(path), {}, {}
        self.trees = trees = isolation.places_for(self.folder.name) if isolated else []
        ledger = Ledger.create(backend, Path(ledgers), path=path, cgroups=list(map(str, trees)), **details)
        try:
            self.folder.mkdir(mode=0o700)
        except OSError:
            ledger.settle()  # whatever is there is not ours to clean
            raise
        self.undo.callback(self._sweep, trees, ledger, "engine" in details)
        return self.undo.enter_context(isolation.entered(self.folder.name)) if trees else Isolation.NONE

    def _sweep(self, trees: list[Path], ledger: Ledger, has_containers: bool) -> None:
        sweep.kill(lambda: sweep.inside(trees[:1]), trees)  # quicker to find than among all processes
        sweep.kill(sweep.descendants if host.LINUX else lambda: sweep.marked(self.folder), trees)
        self.reap()
        sweep.remove(self.folder, trees, ledger if has_containers else None)
        ledger.settle()

    def cgroup(self) -> str:
        """One that holds all of the cluster's processes, if it has cgroups of its own."""
        return str(self.trees[0])

    def remove(self) -> None:
        self.undo.close()

    def start(self, name: str, command: list[str], environment: dict[str, str], log: str) -> None:
        self.pids[name] = os.posix_spawn(
            command[0],
            command,
            {**environment, sweep.MARK: str(self.folder)},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsigdef=[signal.SIGPIPE],
            setpgroup=0,
        )

    def send(self, name: str, number: int) -> None:
        if self.pids[name] not in self.statuses:
            with suppress(ProcessLookupError):
                os.kill(self.pids[name], number)

    def exit_codes(self) -> dict[str, int]:
        return {name: self.statuses[pid] for name, pid in self.pids.items() if pid in self.statuses}

    def keep(self) -> None:
        self.kept = True

    def reap(self, *_: object) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                self.statuses[child[0]] = os.waitstatus_to_exitcode(child[1])

    def serve(self) -> None:
        for line in sys.stdin:
            serial, order, arguments = json.loads(line)
            answer: dict[str, Any]
            try:
                answer = {"result": getattr(self, order)(*arguments)}
            except OSError as error:
                if order != "start":
                    raise
                answer = {"error": str(error)}
            os.write(sys.stdout.fileno(), json.dumps({"serial": serial, **answer}).encode() + b"\n")


def main() -> None:
    keeper = Keeper()
    host.adopt_orphans()
    signal.signal(signal.SIGCHLD, keeper.reap)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
        signal.signal(number, lambda *_: None)  # whatever ends the harness must not end us first
    with keeper.undo:
        with suppress(BrokenPipeError):
            keeper.serve()
        if keeper.kept:
            os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except (DrainproofError, OSError) as error:
        sys.exit(str(error))
    os._exit(0)  # the scenario is waiting, and unloading Python costs CPU
