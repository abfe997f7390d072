"""Every call that only Linux has. Elsewhere each does the little that can be done."""

import ctypes
import fcntl
import os
import re
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LINUX = sys.platform == "linux"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_MNT_DETACH = 2
_CGROUPS = Path("/sys/fs/cgroup")
_CGROUP_CLAIM = Path("/run/drainproof-cgroups")


def adopt_orphans() -> None:
    """Executors and tasks outlive a killed agent. This keeps them among our descendants."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_with_parent() -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1


def mounts_under(folder: Path) -> list[str]:
    if not LINUX:
        return []
    fields = (
        line.split()[4] for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    )
    points = (re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field) for field in fields)
    return [point for point in points if point.startswith(f"{folder}/")]


def unmount_under(folder: Path) -> None:
    for point in reversed(mounts_under(folder)):
        ctypes.CDLL(None).umount2(os.fsencode(point), _MNT_DETACH)


def nomad_cgroups_of(pid: int) -> set[str]:
    """The names of the cgroups that a Nomad client made for this process."""
    with suppress(OSError):
        return set(
            re.findall(r":/nomad[^/\n]*/(?:.*/)?([0-9a-f]{8}-.*)", Path(f"/proc/{pid}/cgroup").read_text())
        )
    return set()


def remove_cgroups(prefixes: Iterable[str]) -> None:
    """Removes the task cgroups whose names start with one of `prefixes`, such as an allocation id."""
    if wanted := tuple(prefixes):
        _remove([group for group in _nomad_cgroups() if group.name.startswith(wanted)])


@contextmanager
def sharing_cgroup_parents() -> Iterator[None]:
    """Root clients share the `nomad` cgroups. If we made them, our last cluster removes them."""
    claim = _join_claim() if LINUX and os.geteuid() == 0 else None
    try:
        yield
    finally:
        if claim is not None:
            with suppress(BlockingIOError):
                fcntl.flock(claim, fcntl.LOCK_UN)
                fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(claim).st_nlink:
                    if os.fstat(claim).st_size:
                        _remove(_nomad_cgroups(), patience=0.2)
                    _CGROUP_CLAIM.unlink()
            os.close(claim)


def _join_claim() -> int | None:
    """A shared lock on a file that is not empty if the cgroups are of our making."""
    with suppress(OSError):
        while True:
            claim = os.open(_CGROUP_CLAIM, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(claim, fcntl.LOCK_SH)
            if os.fstat(claim).st_nlink:
                if not _nomad_cgroups():
                    os.write(claim, b"ours")
                os.set_inheritable(claim, True)  # so that the agents of a kept cluster go on holding it
                return claim
            os.close(claim)  # the last cluster out removed it while we waited
    return None


def _nomad_cgroups() -> list[Path]:
    """Children before their parents."""
    parents = [*_CGROUPS.glob("nomad.slice"), *_CGROUPS.glob("*/nomad"), *_CGROUPS.glob("*/nomad.slice")]
    return [Path(folder) for parent in parents for folder, _, _ in os.walk(parent, topdown=False)]


def _remove(groups: list[Path], patience: float = 2.0) -> None:
    """The kernel refuses while a process is inside, and takes a moment to notice that one has died."""
    give_up = time.monotonic() + patience
    while groups:
        for group in groups:
            with suppress(OSError):
                group.rmdir()
        groups = [group for group in groups if group.exists() and time.monotonic() < give_up]
        time.sleep(0.01)


def thaw_cgroups(names: Iterable[str]) -> None:
    """An executor freezes a task while it stops it, and under cgroups v1 a frozen process cannot die."""
    for name in names:
        with suppress(OSError), (_CGROUPS / "freezer/nomad" / name / "freezer.state").open("r+") as state:
            state.write("THAWED")
