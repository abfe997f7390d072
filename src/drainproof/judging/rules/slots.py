"""The allocations that share a group's count, and what their job asked for. Several rules must agree."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, JobState
from drainproof.history.timeline import Timeline
from drainproof.model import scheduler
from drainproof.model.timers import SOON

# The events of one plan arrive together.
TOGETHER = 0.02


def groups(timeline: Timeline) -> list[list[Life]]:
    """For a job that is on every node, each node's allocations are a group of their own."""
    found: dict[object, list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        if life.job:
            node = life.placed.node_id if scheduler.on_every_node(life.job) else ""
            found[life.placed.job_key, life.placed.group, node].append(life)
    return list(found.values())


def jobs_behind(timeline: Timeline, life: Life, event: Allocation) -> list[JobState]:
    """The states of the job that the plan with this event may have gone by. The last is the current one."""
    jobs = life.job_states[: max(bisect_right(life.job_states, event.at, key=lambda job: job.at), 1)]
    first = len(jobs) - 1
    while first and timeline.due(jobs[first].at, timeline.allow(SOON), scheduler=True) > event.at:
        first -= 1
    return jobs[first:]


class Count:
    """How many of these allocations had been placed at a moment, and had always passed a test."""

    def __init__(self, lives: Iterable[Life], test: Callable[[Allocation], bool]) -> None:
        spans = [(life.placed.at, life.first(lambda state: not test(state))) for life in lives]
        self._starts = sorted(start for start, _ in spans)
        self._ends = sorted(end.at if end else math.inf for _, end in spans)

    def at(self, moment: float) -> int:
        return bisect_right(self._starts, moment) - bisect_right(self._ends, moment)

    def once_settled(self, moment: float) -> int:
        """Without those that the plan of that moment stops."""
        return bisect_right(self._starts, moment) - bisect_right(self._ends, moment + TOGETHER)
