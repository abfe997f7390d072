"""The CPU and memory that this process may use. In a container, that is less than the machine has."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from drainproof.backends.housekeeping import cgroups, host

# In each, the names of cgroups v2 come before those of v1.
_QUOTA_AND_PERIOD = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_NOT_RECLAIMABLE = (("anon", "shmem"), ("total_rss", "total_shmem"))


def cores() -> float:
    allowed: list[float] = [len(os.sched_getaffinity(0)) if host.LINUX else os.cpu_count() or 1]
    for group in _groups():
        for files in _QUOTA_AND_PERIOD:
            with suppress(OSError, ValueError):  # there is no such file, or it says `max`
                quota, period = (int(word) for name in files for word in (group / name).read_text().split())
                allowed += [quota / period] if quota > 0 else []
    return min(allowed)


def free_memory() -> int:
    """In bytes. Cached files count as free."""
    free = [psutil.virtual_memory().available]
    for group in _groups():
        for name in _MEMORY_LIMITS:
            with suppress(OSError, ValueError):
                free.append(int((group / name).read_text()) - _used(group))
    return max(0, min(free))


def _used(group: Path) -> int:
    with suppress(OSError):
        figures = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return max(sum(int(figures.get(name, 0)) for name in names) for names in _NOT_RECLAIMABLE)
    return 0


def _groups() -> Iterator[Path]:
    """Ours and those above it, since a pod's limit is set above its containers."""
    for top, _, current in cgroups.hierarchies():
        yield from (group for group in (current, *current.parents) if group.is_relative_to(top))
