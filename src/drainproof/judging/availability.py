"""How far each group that serves fell during the drains that met it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from msgspec import Struct

from drainproof.history.lives import Life
from drainproof.history.records import JobKey, JobState
from drainproof.history.timeline import Timeline
from drainproof.model import serving
from drainproof.model.serving import Span


class Availability(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_running: int  # allocations with a main task that runs, even one that is stopping
    fewest_serving: int | None = None  # results before version 3 lack it
    outage: float  # the longest time in which none served
    stays_down: bool = False  # none serves at the end

    @property
    def name(self) -> str:
        return f"{f'{self.namespace}/' if self.namespace != 'default' else ''}{self.job}.{self.group}"


class Levels:
    """How many allocations of a group were in some condition, between two moments."""

    def __init__(self, spans: Iterable[tuple[str, Span]], since: float, until: float) -> None:
        steps = sorted(
            (max(at, since), step, allocation)
            for allocation, span in spans
            for at, step in zip(span, (1, -1), strict=True)
            if at < until
        )
        tasks, level = Counter[str](), 0
        self.changes = [] if steps and steps[0][0] == since else [(since, 0)]
        for at, simultaneous in groupby(steps, key=lambda step: step[0]):
            for _, step, allocation in simultaneous:
                level += (tasks[allocation] + step > 0) - (tasks[allocation] > 0)
                tasks[allocation] += step
            self.changes.append((at, level))
        ends = [at for at, _ in self.changes[1:]] + [until]
        self.gaps = [(at, over) for (at, level), over in zip(self.changes, ends, strict=True) if not level]
        self.first, self.last = self.changes[0][1], self.changes[-1][1]
        self.fewest = min(level for _, level in self.changes)
        self.longest_gap = round(max((over - at for at, over in self.gaps), default=0.0), 3)


def levels(lives: list[Life], since: float, until: float, end: float) -> tuple[Levels, Levels]:
    """Of those that ran, and of those that served. `end` is the history's."""

    def by(spans: Callable[[Life, float], Iterable[Span]]) -> Levels:
        return Levels(((life.placed.id, span) for life in lives for span in spans(life, end)), since, until)

    return by(serving.running), by(serving.serving)


def by_group(timeline: Timeline) -> dict[tuple[JobKey, str], list[Life]]:
    groups: dict[tuple[JobKey, str], list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        groups[life.placed.job_key, life.placed.group].append(life)
    return groups


def of(
    timeline: Timeline, whole: Callable[[JobState, str], bool] = lambda *_: False
) -> Iterator[Availability]:
    """From the first drain that met the group, until the end or until its job no longer wanted it.

    A system job counts only if it dropped to none, unless the history has the `whole` of that group.
    """
    met_at: dict[tuple[JobKey, str], float] = {}
    for drain in timeline.drains:
        for life in timeline.lives_in(drain):
            if life.job_type in serving.JOB_TYPES and not (life.ended and life.ended.at <= drain.start.at):
                met_at.setdefault((life.placed.job_key, life.placed.group), drain.start.at)
    groups, end = by_group(timeline), timeline.end.at
    for (job, group), since in sorted(met_at.items()):
        counts = [
            (state.at, state.groups[group].count if group in state.groups and not state.stopped else 0)
            for state in timeline.job_states[job]
        ]
        if count := next((n for at, n in reversed(counts) if at <= since), counts[0][1]):
            until = next((at for at, n in counts if at > since and not n), end)
            ran, served = levels(groups[job, group], since, until, end)
            if (first := timeline.job_states[job][0]).type == "system":
                if whole(first, group):
                    count = ran.first
                elif served.fewest:
                    continue
            yield Availability(
                namespace=job[0],
                job=job[1],
                group=group,
                count=count,
                fewest_running=ran.fewest,
                fewest_serving=served.fewest,
                outage=served.longest_gap,
                stays_down=until == end and not served.last,
            )
