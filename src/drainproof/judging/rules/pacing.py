"""How many of a group's allocations the drainer counts as in service, and how many it has to keep."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline, within
from drainproof.judging.rules.marks import is_forced, window
from drainproof.model import drainer
from drainproof.model.timers import BATCH, SOON


def paced_groups(timeline: Timeline) -> list[list[Life]]:
    groups: dict[object, list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        if drainer.paces(life.job):
            groups[life.placed.job_key, life.placed.group].append(life)
    return list(groups.values())


class Pacing:
    """Wherever the drainer may have seen either of two things, this takes the one kindest to Nomad."""

    def __init__(self, timeline: Timeline, lives: list[Life]) -> None:
        self._timeline = timeline
        stays = [stay for life in lives for stay in self._stay(life)]
        self._starts, self._ends = sorted(start for start, _ in stays), sorted(end for _, end in stays)
        self.marks = sorted((life.drained for life in lives if life.drained), key=lambda mark: mark.at)

    def _stay(self, life: Life) -> Iterator[tuple[float, float]]:
        if health := life.first(drainer.in_service):
            paced = life.drained if life.drained and not is_forced(self._timeline, life.drained) else None
            gone = life.first(lambda state: not (state.live if paced else drainer.has_yet_to_move(state)))
            marked_at = paced.at if paced else float("inf")
            noticed_at = self._timeline.due(gone.at, window(self._timeline)) if gone else float("inf")
            if health.at < (until := min(marked_at, noticed_at)):
                yield health.at, until

    def serving(self, moment: float) -> int:
        return bisect_right(self._starts, moment) - bisect_right(self._ends, moment)

    def needed(self, mark: Allocation) -> int:
        """The least that any version of the job asked for while the drainer was deciding."""
        versions = self._timeline.job_states[mark.job_key]
        since = mark.at - window(self._timeline) - BATCH
        first = max(bisect_right(versions, since, key=lambda job: job.at) - 1, 0)
        jobs = [job for job in versions[first : first + 1] if job.at <= mark.at] + within(
            versions, since, mark.at
        )
        groups = (job.groups.get(mark.group) for job in jobs)
        return max(min((drainer.keeps(group) if group else 0 for group in groups), default=0), 0)

    def latest_marks(self, moment: float, count: int) -> list[Allocation]:
        end = bisect_right(self.marks, moment, key=lambda mark: mark.at)
        return self.marks[max(end - count, 0) : end]

    def awaits_scheduler(self, mark: Allocation, moment: float) -> bool:
        """Whether the scheduler had yet to act on it when the drainer decided on the mark at `moment`."""
        # A server that goes away holds up the commit, which may have been decided just before.
        held_up = (
            outage.start
            for outage in self._timeline.outages_during(moment, moment)
            if outage.scope == "servers"
        )
        committing_from = min([moment, *(start for start in held_up if start > moment - SOON)])
        decided_at = max(mark.at, committing_from - BATCH - self._timeline.allow(0.25))
        state = self._timeline.lives[mark.id].state_at(decided_at)
        return mark.at < moment and state is not None and state.live
