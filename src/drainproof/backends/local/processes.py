"""Watches the operating system for the processes of a local cluster's tasks."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from msgspec.structs import replace

from drainproof.backends.housekeeping import cgroups
from drainproof.history.records import Process

_EVERY = 0.25


@dataclass
class _Descendant:
    process: psutil.Process
    parent: int  # when we first saw it
    looks: int = 0
    of_a_task: bool = False
    record: Process | None = None
    root: "_Descendant | None" = None  # the task's own process, which started it
    outlived: bool = False  # it was seen after that had gone


class ProcessWatch:
    """Nomad names the allocation and the task in every task's environment, whatever the job file says.

    The keeper adopts orphans, so all of a cluster's processes descend from it. A stranger is read only once.
    If the cluster has a `cgroup` to itself, only that is searched, which is far cheaper.
    """

    def __init__(self, keeper: int, *, cgroup: Path | None, strangers: Iterable[int] = ()) -> None:
        self._cgroup = cgroup
        self._keeper = keeper
        self._known = {keeper, *strangers}
        self._living: dict[int, _Descendant] = {}
        self._gone: list[Process] = []
        self._looking = threading.Lock()
        self._stopping = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def records(self) -> list[Process]:
        with self._looking:
            self._look()
            return [*self._gone, *filter(None, map(_worth_keeping, self._living.values()))]

    def _watch(self) -> None:
        while not self._stopping.wait(_EVERY):
            with self._looking:
                self._look()

    def _look(self) -> None:
        pids = cgroups.members([self._cgroup]) if self._cgroup else set(psutil.pids())
        pids.update(filter(psutil.pid_exists, self._living.keys() - pids))  # it may be changing its cgroup
        self._adopt({pid for pid in pids - self._known if not self._is_a_strangers(pid)})
        self._known = pids
        for pid, one in list(self._living.items()):
            one.looks += 1
            # Between its fork and its exec, a task still has its executor's environment.
            if not one.of_a_task and one.looks.bit_count() == 1:
                self._identify(one)
            before = time.time()
            if pid not in pids or (one.record and not _lives(one.process)):
                del self._living[pid]
                if one.record:
                    one.record = replace(one.record, gone_at=time.time())
                    self._gone += filter(None, [_worth_keeping(one)])
            elif one.record:
                orphaned = bool(one.record.launcher) and one.record.launcher not in pids
                one.record = replace(one.record, until=max(before, one.record.at), orphaned=orphaned)
                one.outlived = not one.root or one.root.process.pid not in self._living

    def _is_a_strangers(self, pid: int) -> bool:
        """Most new processes are other clusters'. Their session tells so, for far less than their parent."""
        with suppress(OSError):
            leader = os.getsid(pid)
            return leader in self._known and leader != self._keeper and leader not in self._living
        return False

    def _adopt(self, pids: set[int]) -> None:
        new = []
        for pid in pids:
            with suppress(psutil.Error):
                new.append(_Descendant(process := psutil.Process(pid), process.ppid()))
        while ours := [one for one in new if one.parent == self._keeper or one.parent in self._living]:
            self._living |= {one.process.pid: one for one in ours}
            new = [one for one in new if one.process.pid not in self._living]

    def _identify(self, one: _Descendant) -> None:
        parent = self._living.get(one.parent)
        if parent and not parent.of_a_task:
            self._identify(parent)
        with suppress(psutil.Error, OSError, KeyError):
            environment, now = one.process.environ(), time.time()
            launcher = one.parent if parent and not parent.of_a_task else 0
            one.of_a_task = "NOMAD_ALLOC_ID" in environment
            one.root = parent.root or parent if parent and parent.record else None
            in_its_group = one.root and os.getpgid(one.process.pid) == one.root.process.pid
            if not (launcher or self._cgroup or in_its_group):
                return  # without cgroups, Nomad cannot know of a child that has left the task's process group
            one.record = Process(
                at=now,
                until=now,
                allocation_id=environment["NOMAD_ALLOC_ID"],
                task=environment["NOMAD_TASK_NAME"],
                pid=one.process.pid,
                launcher=launcher,
            )


def _worth_keeping(one: _Descendant) -> Process | None:
    """A task's children are its own affair for as long as it lives."""
    record = one.record
    return record if record and (record.launcher or (one.outlived and record.until > record.at + 1)) else None


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
