"""How long a group's stand-ins take: as the user says, else as its live allocations showed, else by guess."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from drainproof.history.records import GroupSpec, JobKey, TaskSpec
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_SYNC, HEALTHY_DEADLINE, KILL_TIMEOUT, MAX_KILL_TIMEOUT
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.rehearse.snapshot import Placed
from drainproof.rehearse.times import Times, told_of

DEFAULT_START = 1.0

_COPYING = 100  # MB a second, as over a gigabit link


class Timing:
    fails = False

    def __init__(
        self, job: JobKey, group: shapes.Group, spec: GroupSpec, live: Sequence[Placed], times: Times
    ) -> None:
        self._job, self._group, self._times = job, group, times
        self.guesses: list[str] = []  # each with what would settle it
        self._work = max((placed.pace.work or 0 for placed in live), default=0) or None
        self.sound = {placed.healthy for placed in live} - {None} != {False}  # a replacement gets healthy
        self.start, self.checks = self._starting([placed for placed in live if placed.pace.start is not None])
        self.exits = {
            name: self._exit(task, told_of(times.stop, job, name)) for name, task in spec.tasks.items()
        }
        steps = stopping.sequence(spec, self.exits).values()
        afterwards = (self.exits[name] for name, task in spec.tasks.items() if stopping.runs_afterwards(task))
        self.stop = max((step.exits for step in steps), default=0) + max(afterwards, default=0) + CLIENT_SYNC
        if shaky := sorted(placed.name for placed in live if placed.condition == "shaky"):
            self.guesses.append(f"whether {shaky[0]} serves, which has just crashed or is out of reach")

    def ails(self, placed: Placed) -> bool:
        return placed.condition == "ailing" or (placed.condition == "shaky" and self._times.slowest)

    def done_at(self, started: float, now: float) -> float:
        """Of batch work. A run that has outlasted every earlier one may go on for ever."""
        if (told := told_of(self._times.batch, self._job)) is not None:
            return max(started, now) + told
        done = started + (self._work or math.inf)
        return done if done >= now else math.inf

    def _starting(self, seen: list[Placed]) -> tuple[float, float]:
        """Until its tasks run, and from then until its checks pass."""
        given, group = told_of(self._times.start, self._job), self._group
        boots = [placed.pace.checks for placed in seen if placed.pace.checks is not None]
        start = max((placed.pace.start or 0 for placed in seen), default=DEFAULT_START)
        checks = max(boots, default=0.0)
        boot_unseen = group.has_checks and not boots
        if given is not None:
            start = min(given, start) if boot_unseen else given
            return start, given - start if boot_unseen else checks
        if boot_unseen or all(placed.pace.had_image for placed in seen):
            more = self._guess("how long it takes to start (--start-time)", self._patience - start - checks)
            return (start, checks + more) if boot_unseen else (start + more, checks)
        if group.EphemeralDisk.Migrate:
            start += self._guess("how long its disk takes to copy (--start-time)", self._copying)
        return start, checks

    @property
    def _copying(self) -> float:
        return self._group.EphemeralDisk.SizeMB / _COPYING

    @property
    def _patience(self) -> float:
        """A job that took longer to start could not have been deployed."""
        update = self._group.Update
        if block := update if update and update.MaxParallel else self._group.Migrate:
            return 0.95 * seconds(block.HealthyDeadline - block.MinHealthyTime)
        return HEALTHY_DEADLINE

    def _exit(self, task: TaskSpec, told: float | None) -> float:
        """From its signal. For a poststop task, its whole run."""
        times = self._times
        if stopping.runs_afterwards(task):
            if told is not None:
                return told
            what = "how long its poststop task runs (--stop-time)"
            return DEFAULT_START + self._guess(what, HEALTHY_DEADLINE)
        most = stopping.kill_timeout(task, math.inf if times.kill_cap is None else times.kill_cap)
        if told is not None:
            most = min(most, told)
        elif task.kill_timeout <= KILL_TIMEOUT:  # whoever raises it says that it is needed
            return self._guess("how long it takes to exit (--stop-time)", most)
        if times.kill_cap is None and most > (usual := stopping.kill_timeout(task, MAX_KILL_TIMEOUT)):
            what = f"whether its clients cap kill_timeout at {MAX_KILL_TIMEOUT:g} s (--max-kill-timeout)"
            return usual + self._guess(what, most - usual)
        return most

    def _guess(self, what: str, at_worst: float) -> float:
        """The time to add."""
        if at_worst > 0 and what not in self.guesses:
            self.guesses.append(what)
        return max(at_worst, 0) if self._times.slowest else 0


def timings(jobs: Iterable[shapes.Job], live: Iterable[Placed], times: Times) -> dict[GroupKey, Timing]:
    by_group: dict[GroupKey, list[Placed]] = defaultdict(list)
    for placed in live:
        by_group[placed.job_key, placed.group].append(placed)
    return {
        (job.key, name): Timing(job.key, group, spec, by_group[job.key, name], times)
        for job in jobs
        for group, (name, spec) in zip(job.TaskGroups, decode.shaped_job(job).groups.items(), strict=True)
    }
