"""How a client stops an allocation. client/allocrunner/alloc_runner.go: killTasks

The group's services leave discovery, and its shutdown_delay passes. Then the tasks go, turn by turn.
Poststop tasks run once all the others have exited, and nothing limits how long they take.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from drainproof.history.records import GroupSpec, TaskSpec

DELETED_AT_ONCE = 2  # a deleted allocation is stopped by the client's collector: gc_parallel_destroys


class Steps(NamedTuple):
    """One task's part in a stop, in seconds from when its client heard of it.

    client/allocrunner/taskrunner/task_runner.go: handleKill
    """

    begins: float  # its services leave discovery. After its own shutdown_delay it is signalled
    exits: float


def turn(task: TaskSpec) -> int:
    """A leader goes first, and sidecars last. The rest go together, even a hook that still runs."""
    return 0 if task.leader else 2 if task.sidecar else 1


def runs_afterwards(task: TaskSpec | None) -> bool:
    """client/allocrunner/tasklifecycle/coordinator.go: isAllocDone"""
    return bool(task and task.hook == "poststop")


def kill_timeout(task: TaskSpec, cap: float) -> float:
    """`cap` is the client's max_kill_timeout. client/allocrunner/taskrunner/driver_handle.go"""
    return min(task.kill_timeout, cap)


def sequence(group: GroupSpec, takes: Mapping[str, float]) -> dict[str, Steps]:
    """`takes` has the tasks that run, each with the time from its signal to its exit."""

    def turn_of(name: str) -> int:
        return turn(group.tasks[name])

    stopped = (name for name in takes if not runs_afterwards(group.tasks[name]))
    steps: dict[str, Steps] = {}
    for _, together in groupby(sorted(stopped, key=turn_of), turn_of):
        begins = max((step.exits for step in steps.values()), default=group.shutdown_delay)
        for name in together:
            steps[name] = Steps(begins, begins + group.tasks[name].shutdown_delay + takes[name])
    return steps


def slowest(group: GroupSpec, running: Iterable[str], cap: float = math.inf) -> dict[str, Steps]:
    """The sequence in which each of these tasks has to be killed."""
    known = (name for name in running if name in group.tasks)
    return sequence(group, {name: kill_timeout(group.tasks[name], cap) for name in known})


def longest(group: GroupSpec, cap: float = math.inf) -> float:
    """Until the last task is killed. A poststop task's work comes on top."""
    return max((step.exits for step in slowest(group, group.tasks, cap).values()), default=0.0)


def is_bounded(group: GroupSpec) -> bool:
    return not any(map(runs_afterwards, group.tasks.values()))


def before_a_restart(groups: Iterable[GroupSpec]) -> float:
    """A restart of the whole allocation first waits out the group's delay. group_service_hook.go"""
    return max((group.shutdown_delay for group in groups), default=0.0)
