"""Removes all that a local cluster left: processes, mounts, cgroups and its folder."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from drainproof.backends import host
from drainproof.backends.ledger import Ledger
from drainproof.errors import Inconclusive

# Set for every agent, and inherited by what it starts. It finds a cluster whose keeper is gone.
MARK = "DRAINPROOF_CLUSTER"
_SCANS = 1000


def descendants() -> list[psutil.Process]:
    """The living ones, for a process that adopts orphans.

    A scan misses a process whose parent ends meanwhile, so only the kernel can say that none is left.
    """
    for _ in range(_SCANS):
        if found := list(filter(_lives, psutil.Process().children(recursive=True))):
            return found
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return []
        time.sleep(0.01)
    raise Inconclusive("a process of the cluster is hidden from us, so it cannot be ended")


def marked(folder: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found += [process, *process.children(recursive=True)]
    return list(filter(_lives, found))


def sweep(folder: Path, find: Callable[[], list[psutil.Process]]) -> None:
    cgroups = {allocation.name for allocation in folder.glob("*/alloc/*")} | _kill(find)
    if os.geteuid() == 0:
        host.unmount_under(folder)
        host.remove_cgroups(cgroups)
    if mounts := host.mounts_under(folder):
        # Deleting through a mount could reach files that are not ours.
        raise Inconclusive(f"cannot unmount {mounts[0]}, so {folder} stays")
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _delete_read_only(folder)


def remove_containers(ledger: Ledger) -> None:
    if "engine" in ledger.read()[0]:
        from drainproof.backends import docker_engine  # slow to import

        docker_engine.undo(ledger)


def _kill(find: Callable[[], list[psutil.Process]]) -> set[str]:
    """Goes on until none is left, since they may fork meanwhile. Returns the cgroups they were in."""
    cgroups: set[str] = set()
    give_up = time.monotonic() + 20
    while living := find():
        if time.monotonic() > give_up:
            raise Inconclusive(f"cannot end the processes {[process.pid for process in living]}")
        for process in living:
            cgroups |= host.nomad_cgroups_of(process.pid)
            with suppress(psutil.Error):
                process.kill()
        host.thaw_cgroups(cgroups)
        time.sleep(0.03)
    return cgroups


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def _delete_read_only(folder: Path) -> None:
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(0o700)
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise Inconclusive(f"cannot remove {folder}: {error}") from None
