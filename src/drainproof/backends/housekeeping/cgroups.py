"""The machine's cgroups, and a tree of them that is one cluster's alone.

A root client takes `nomad` or `nomad.slice` at the top of each hierarchy, and no setting moves that.
So, as in a container, the cluster is shown a cgroup of its own as the top.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

from drainproof.backends.housekeeping import host

TOP = Path("/sys/fs/cgroup")

_CONTROLLERS = {"cpuset", "cpu", "io", "memory", "pids"}  # that Nomad wants under v2
_PATIENCE = 2.0


class Hierarchy(NamedTuple):
    top: Path
    controllers: str  # as in `cpu,cpuacct`; empty under v2
    current: Path  # the cgroup that this process is in

    def place_for(self, name: str) -> Path:
        """Inside our own cgroup, whose limits then hold. But v2 gives no controller to a child of that."""
        return (self.top if self.top == TOP else self.current) / name


@cache
def hierarchies() -> list[Hierarchy]:
    mounts = {mount.point: mount for mount in host.mounts() if mount.point.is_relative_to(TOP)}
    if not any(mount.type.startswith("cgroup") for mount in mounts.values()):
        return []
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        kind = "cgroup" if controllers else "cgroup2"
        for mount in mounts.values():
            if mount.type == kind and set(filter(None, controllers.split(","))) <= set(mount.options):
                visible = PurePath(path).is_relative_to(mount.root) and ".." not in PurePath(path).parts
                inside = PurePath(path).relative_to(mount.root) if visible else ""
                found.append(Hierarchy(mount.point, controllers, mount.point / inside))
    return found


@contextmanager
def private(name: str) -> Iterator[None]:
    """Moves this process into new cgroups, and hides all others from it. `remove` them afterwards."""
    ours = {hierarchy: hierarchy.place_for(name) for hierarchy in hierarchies()}
    with ExitStack() as undo:
        for hierarchy, group in ours.items():
            _make(group)
            _join(group)
            undo.callback(_join, hierarchy.current)
        undo.enter_context(host.own_view_of_cgroups())
        for top, controllers, _ in ours:
            host.mount_afresh(top, "cgroup" if controllers else "cgroup2", controllers)
            if top == TOP and not controllers:
                (top / "agents").mkdir()  # only a cgroup without processes can hand controllers down
                _join(top / "agents")
                _hand_down_controllers(top)
        yield


@contextmanager
def read_only() -> Iterator[None]:
    """For this process and what it starts."""
    with host.own_view_of_cgroups():
        for mount in host.mounts():
            if mount.point.is_relative_to(TOP):
                host.make_read_only(mount.point)
        yield


def _make(group: Path) -> None:
    group.mkdir()
    if group.parent == TOP:
        _hand_down_controllers(TOP)
    elif (group / "tasks").exists() and (group / "cpuset.cpus").exists():  # v1 starts with none
        for setting in "cpuset.cpus", "cpuset.mems":
            (group / setting).write_text((group.parent / setting).read_text())


def _hand_down_controllers(group: Path) -> None:
    offered, handed = (
        set((group / f"cgroup.{name}").read_text().split()) for name in ("controllers", "subtree_control")
    )
    if missing := _CONTROLLERS & offered - handed:
        (group / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in missing))


def _join(group: Path) -> None:
    (group / "cgroup.procs").write_text("0")


def thaw(trees: Iterable[Path]) -> None:
    """An executor freezes a task while it stops it, and under v1 a frozen process cannot die."""
    for group in _within(tree for tree in trees if (tree / "freezer.state").exists()):
        with suppress(OSError):
            (group / "freezer.state").write_text("THAWED")


def members(trees: Iterable[Path]) -> set[int]:
    found: set[int] = set()
    for group in _within(trees):
        with suppress(OSError):
            found.update(map(int, (group / "cgroup.procs").read_text().split()))
    return found - {0}  # which stands for those of another PID namespace


def remove(trees: Iterable[Path]) -> list[Path]:
    """Returns what stays. The kernel takes a moment to notice that a cgroup's last process has died."""
    groups, give_up = _within(trees), time.monotonic() + _PATIENCE
    while True:
        for group in groups:
            with suppress(OSError):
                group.rmdir()
        groups = [group for group in groups if group.exists()]
        if not groups or time.monotonic() > give_up:
            return groups
        time.sleep(0.01)


def _within(trees: Iterable[Path]) -> list[Path]:
    """Children before their parents."""
    groups = []
    for tree in trees:
        with suppress(OSError):
            if tree.stat().st_nlink != 2:  # a leaf has two links, and dozens of files that are slow to list
                with os.scandir(tree) as entries:
                    groups += _within([Path(e) for e in entries if e.is_dir(follow_symlinks=False)])
            groups.append(tree)
    return groups
