"""From what callers and tasks saw during a maintenance, to the budgets that each wave broke."""

import math
from itertools import groupby

from truth.facts import LOAD


def assign(estate, waves, rounds, marks, ended):
    """A breach is of the last wave that began before it. `rounds` have how many answered at each time."""
    drained = [wave for wave in waves if wave.began]
    for job in filter(lambda job: job.serves and drained, estate.jobs):
        levels = rounds[job.key] if job.service else _manned(job, marks, drained[0].began, ended)
        if not (levels and levels[0][1] == estate.instances_of(job)):
            raise RuntimeError(f"{job.key} was not whole even before the maintenance")
        for at, what, clear in _breaches(levels, *_limits(estate, job)):
            wave = max((wave for wave in drained if wave.began <= at), key=lambda wave: wave.began)
            (wave.breaches if clear else wave.close_calls).append(f"{job.key}: {what}")


def _limits(estate, job):
    """As docs/guides/maintenance.md says."""
    least = job.min_available or "0"
    if least.endswith("%"):
        least = math.ceil(int(least[:-1]) * estate.instances_of(job) / 100)
    unstated = math.inf if job.min_available else 0
    return int(least), job.max_outage or unstated


def _manned(job, marks, since, ended):
    """How many main tasks had started and not yet been signalled, on both sides of each change."""
    manned, levels = set(), []
    for mark in sorted(mark for mark in marks if (mark.job, mark.task) == (job.key, "main")):
        before = len(manned)
        if mark.what == "started":
            manned.add(mark.allocation)
        elif mark.what == "signalled":
            manned.discard(mark.allocation)
        if mark.at > since:
            levels += [(mark.at, before), (mark.at, len(manned))]
    return [*levels, (ended, len(manned))]


def _breaches(levels, least, longest):
    for is_short, run in groupby(levels, lambda level: level[1] < least):
        if is_short:
            at, fewest = min(run, key=lambda level: level[1])
            yield at, f"{fewest} served, and its budget needs {least}", True
    for served, run in groupby(levels, lambda level: bool(level[1])):
        times = [at for at, _ in run]
        seconds = math.inf if times[-1] == levels[-1][0] else times[-1] - times[0]
        if not served and longest < math.inf and (seconds > longest or not longest):
            what = f"an outage of {seconds:.1f} s, and its budget allows {longest} s"
            yield min(times[0] + longest, times[-1]), what, seconds >= longest * (1 + LOAD)
