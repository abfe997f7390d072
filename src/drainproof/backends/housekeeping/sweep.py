"""Removes all that a cluster left: processes, mounts, containers, cgroups and its folder."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from drainproof.backends.housekeeping import cgroups, host
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.errors import Inconclusive

# Set for every agent, and inherited by what it starts. It finds a cluster whose keeper is gone.
MARK = "DRAINPROOF_CLUSTER"
_SCANS = 1000
_DYING = 0.3


def descendants() -> list[psutil.Process]:
    """The living ones, for a process that adopts orphans.

    A scan misses a process whose parent ends meanwhile, so only the kernel can say that none is left.
    """
    for _ in range(_SCANS):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return []
        if found := list(filter(_lives, psutil.Process().children(recursive=True))):
            return found
        time.sleep(0.01)
    raise Inconclusive("a process of the cluster is hidden from us, so it cannot be ended")


def marked(folder: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == str(folder):
                found += [process, *process.children(recursive=True)]
    return list(filter(_lives, found))


def inside(trees: Sequence[Path]) -> list[psutil.Process]:
    found = []
    for pid in cgroups.members(trees) - {os.getpid()}:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return list(filter(_lives, found))


def kill(find: Callable[[], list[psutil.Process]], trees: Sequence[Path] = ()) -> None:
    """Goes on until none is left, since they may fork meanwhile. `trees` are their cgroups."""
    give_up = time.monotonic() + 20
    while living := find():
        if time.monotonic() > give_up:
            raise Inconclusive(f"cannot end the processes {[process.pid for process in living]}")
        for process in living:
            with suppress(psutil.Error):
                process.kill()
        cgroups.thaw(trees)
        waiting_until = time.monotonic() + _DYING
        while time.monotonic() < waiting_until and any(map(_lives, living)):  # far cheaper than to look again
            time.sleep(0.02)


def remove(folder: Path, trees: Sequence[Path], containers: Ledger | None) -> None:
    """All that the cluster's processes have left. `containers` is its ledger, if it has used Docker."""
    host.unmount_under(folder)
    if mounts := host.mounts_under(folder):
        # Deleting through a mount could reach files that are not ours.
        raise Inconclusive(f"cannot unmount {mounts[0]}, so {folder} stays")
    if containers:
        from drainproof.backends.docker import docker_engine  # slow to import

        docker_engine.undo(containers)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        _delete_read_only(folder)
    if left := cgroups.remove(trees):
        raise Inconclusive(f"cannot remove the cgroup {left[0]}")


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
