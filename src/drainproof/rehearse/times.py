"""What the user says of how long tasks take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from drainproof.errors import BadInput
from drainproof.history.names import is_named
from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.support import durations

_LONGEST = 366 * 24 * 3600


def seconds(text: str) -> float:
    if durations.seconds(text) > _LONGEST:
        raise BadInput(f"{text} is longer than the limit of a year")
    return durations.seconds(text)


class Told(NamedTuple):
    """From `[JOB[:TASK]=]DURATION`."""

    seconds: float
    job: str = "*"
    task: str = "*"

    @classmethod
    def parse(cls, text: str, *, of_tasks: bool = False) -> "Told":
        whose, _, duration = text.strip().rpartition("=")
        job, _, task = whose.partition(":") if of_tasks else (whose, "", "")
        return cls(seconds(duration), job or "*", task or "*")

    def is_of(self, job: JobKey, task: str = "") -> bool:
        return is_named(job, self.job) and (task == self.task or fnmatchcase(task, self.task))


@dataclass(frozen=True, kw_only=True)
class Times:
    start: Sequence[Told] = ()
    stop: Sequence[Told] = ()
    batch: Sequence[Told] = ()
    kill_cap: float | None = None
    downtime: float | None = None  # how long an empty node is away
    slowest: bool = False  # every guess is the worst that the job's settings allow, and not the likeliest

    def refuse_strays(self, jobs: Iterable[shapes.Job]) -> None:
        tasks = [(job.key, task.Name) for job in jobs for group in job.TaskGroups for task in group.Tasks]
        for told in *self.start, *self.stop, *self.batch:
            if (told.job, told.task) != ("*", "*") and not any(told.is_of(*task) for task in tasks):
                whose = told.job if told.task == "*" else f"{told.job}:{told.task}"
                raise BadInput(f"a time is given for {whose}, which is not among the jobs")


def told_of(told: Sequence[Told], job: JobKey, task: str = "") -> float | None:
    """What names a task counts before what names a job, and that before the rest. Then the last one does."""
    fitting = [each for each in reversed(told) if each.is_of(job, task)]
    return min(fitting, key=lambda each: (each.task == "*", each.job == "*")).seconds if fitting else None
