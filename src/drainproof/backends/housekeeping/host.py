"""The calls that only Linux has. Elsewhere each does the little that can be done."""

import ctypes
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

LINUX = sys.platform == "linux"
NOBODY = 65534

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE = 47, 2
_CAPABILITIES_V3 = 0x20080522
_CAP_DAC_OVERRIDE, _CAP_FOWNER = 1, 3
_CLONE_NEWNS, _CLONE_NEWCGROUP = 0x20000, 0x2000000
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_MS_INERT = 0xF  # ro, nosuid, nodev and noexec
_MNT_DETACH = 2


class Mount(NamedTuple):
    point: Path
    root: str  # the folder of its file system that it shows
    type: str
    options: list[str]  # those of the file system


def adopt_orphans() -> None:
    """Executors and tasks outlive a killed agent. This keeps them among our descendants."""
    if LINUX:
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_with_parent() -> None:
    if LINUX:
        _call("prctl", _PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


def mounts() -> list[Mount]:
    def plain(field: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)

    lines = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines() if LINUX else []
    rows = (line.split(" ") for line in lines)
    return [Mount(Path(plain(row[4])), plain(row[3]), row[-3], row[-1].split(",")) for row in rows]


def mounts_under(folder: Path) -> list[Path]:
    return [mount.point for mount in mounts() if folder in mount.point.parents]


def unmount_under(folder: Path) -> None:
    for point in reversed(mounts_under(folder)):
        with suppress(OSError):
            _call("umount2", bytes(point), _MNT_DETACH)


def mount_afresh(point: Path, kind: str, options: str) -> None:
    _call("umount2", bytes(point), _MNT_DETACH)
    _call("mount", kind.encode(), bytes(point), kind.encode(), 0, options.encode())


def make_read_only(point: Path) -> None:
    _call("mount", None, bytes(point), None, _MS_REMOUNT | _MS_BIND | _MS_INERT, None)


@contextmanager
def own_view_of_cgroups() -> Iterator[None]:
    """Namespaces in which our present cgroups are the roots, and mounts below /sys reach nobody else.

    Other mounts spread as before, so a Docker engine still sees those in an allocation's folder.
    """
    with ExitStack() as held:
        cgroup, mount, root = (
            os.open(path, os.O_RDONLY) for path in ("/proc/self/ns/cgroup", "/proc/self/ns/mnt", "/")
        )
        for descriptor in cgroup, mount, root:
            held.callback(os.close, descriptor)
        _call("unshare", _CLONE_NEWCGROUP | _CLONE_NEWNS)
        try:
            _call("mount", None, b"/sys", None, _MS_REC | _MS_PRIVATE, None)
            yield
        finally:
            _call("setns", cgroup, 0)
            _call("setns", mount, 0)
            os.fchdir(root)  # that has taken us out of any chroot
            os.chroot(".")


@contextmanager
def as_nobody() -> Iterator[None]:
    """For root. We keep our capabilities, and what we start keeps those that reach root's files.

    Python and Nomad may well lie in root's private home.
    """
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()
    _call("capget", header, sets)
    permitted = sets[1]
    handed_on = [number for number in (_CAP_DAC_OVERRIDE, _CAP_FOWNER) if permitted >> number & 1]
    sets[2] = sum(1 << number for number in handed_on)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        _call("capset", header, sets)
        for number in handed_on:
            _call("prctl", _PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, number, 0, 0)
        yield
    finally:
        os.setresuid(0, 0, 0)


def _call(function: str, *arguments: object) -> None:
    wide = (ctypes.c_ulong(argument) if isinstance(argument, int) else argument for argument in arguments)
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*wide):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
