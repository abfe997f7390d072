"""How far each service's group fell during the drains that met it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from drainproof.history.lives import Life
from drainproof.history.records import JobKey
from drainproof.history.timeline import Timeline


class Availability(Struct, frozen=True, kw_only=True):
    namespace: str
    job: str
    group: str
    count: int
    fewest_running: int  # allocations with a main task that runs, even one that is stopping
    outage: float  # the longest time with none

    @property
    def name(self) -> str:
        return f"{f'{self.namespace}/' * (self.namespace != 'default')}{self.job}.{self.group}"


def of(timeline: Timeline) -> Iterator[Availability]:
    """From the first drain that met the group, until the end or until its job no longer wanted it."""
    met_at: dict[tuple[JobKey, str], float] = {}
    for drain in timeline.drains:
        for life in timeline.lives_in(drain):
            if life.job_type == "service" and not (life.ended and life.ended.at <= drain.start.at):
                met_at.setdefault((life.placed.job_key, life.placed.group), drain.start.at)
    groups: dict[tuple[JobKey, str], list[Life]] = defaultdict(list)
    for life in timeline.lives.values():
        groups[life.placed.job_key, life.placed.group].append(life)
    for (job, group), since in sorted(met_at.items()):
        counts = [
            (state.at, state.groups[group].count * (not state.stopped) if group in state.groups else 0)
            for state in timeline.job_states[job]
        ]
        if count := next((n for at, n in reversed(counts) if at <= since), counts[0][1]):
            until = next((at for at, n in counts if at > since and not n), timeline.end.at)
            fewest, outage = low_point(groups[job, group], since, until, timeline.end.at)
            yield Availability(
                namespace=job[0], job=job[1], group=group, count=count, fewest_running=fewest, outage=outage
            )


def low_point(lives: list[Life], since: float, until: float, end: float) -> tuple[int, float]:
    """The fewest that ran between two moments, and the longest time with none. `end` is the history's."""
    steps = sorted(
        (max(at, since), step, life.placed.id)
        for life in lives
        for run in _runs(life, end)
        for at, step in zip(run, (1, -1), strict=True)
        if at < until
    )
    tasks, running = Counter[str](), 0
    levels = [] if steps and steps[0][0] == since else [(since, 0)]
    for at, simultaneous in groupby(steps, key=lambda step: step[0]):
        for _, step, life in simultaneous:
            running += (tasks[life] + step > 0) - (tasks[life] > 0)
            tasks[life] += step
        levels.append((at, running))
    ends = [at for at, _ in levels[1:]] + [until]
    outages = (over - at for (at, level), over in zip(levels, ends, strict=True) if not level)
    return min(level for _, level in levels), round(max(outages, default=0.0), 3)


def _runs(life: Life, end: float) -> Iterator[tuple[float, float]]:
    """Of its main tasks. A client keeps few events, so one that was found running may have lost its start."""
    for name, task in life.tasks.items():
        if (spec := life.spec_of(name)) and spec.hook:
            continue
        over = max(life.ended.at if life.ended else end, task.last_alive_at or 0)
        reports = [(state.at, state.tasks[name]) for state in life.states if name in state.tasks]
        earlier = {
            r.started_at: r.exited_at or at for at, r in reports if r.restarts < task.reported.restarts
        }
        yield from ((start, stop) for start, stop in earlier.items() if start and start < stop)
        if start := task.started_at or next((at for at, r in reports if r.state == "running"), None):
            dead = (at for at, r in reports if r.state == "dead")
            yield start, max(task.exited_at or next(dead, over), start)
