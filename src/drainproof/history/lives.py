"""The life of one allocation and of its tasks, as a history tells it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from drainproof.history.records import Allocation, GroupSpec, JobState, Service, TaskNote, TaskState


@dataclass(frozen=True)
class TaskRun:
    """One task's latest run. Its own notes count before what its client reports."""

    name: str
    reported: TaskState
    notes: list[TaskNote]
    clock_skew: float = 0.0

    def __repr__(self) -> str:
        return f"<task {self.name}, {self.reported.state}>"

    def noted(self, what: str) -> float | None:
        return next((note.at for note in self.notes if note.what == what), None)

    @property
    def started_at(self) -> float | None:
        return self.noted("start") or self.reported.started_at

    @property
    def stopping_at(self) -> float | None:
        """When the client began to stop it, which is before any `shutdown_delay` of its own."""
        return self.reported.killing_at

    @property
    def killed(self) -> bool:
        """It ended by SIGKILL. Nomad can lose that exit status, so a last note of `alive` counts too."""
        cut_off = bool(self.notes and self.notes[-1].what == "alive" and self.reported.exited_at)
        return self.reported.killed or cut_off

    @property
    def signalled_at(self) -> float | None:
        return self.noted("signal")

    @property
    def exited_at(self) -> float | None:
        return self.noted("exit") or self.reported.exited_at

    @property
    def last_alive_at(self) -> float | None:
        """The latest moment at which it provably still ran."""
        if self.notes:
            return self.notes[-1].at
        return self.reported.exited_at or self.reported.killing_at or self.reported.started_at

    def ran_after(self, moment: float) -> bool:
        """Whether it provably ran after a moment on another host's clock."""
        return (self.last_alive_at or 0) > moment + self.clock_skew

    def ran_until(self, moment: float) -> bool:
        """Whether it was left alone until a moment on another host's clock, as far as clocks can tell."""
        return (
            self.signalled_at or self.stopping_at or self.exited_at or float("inf")
        ) >= moment - self.clock_skew


@dataclass
class Life:
    states: list[Allocation] = field(default_factory=list)
    notes: list[TaskNote] = field(default_factory=list)
    job_states: list[JobState] = field(default_factory=list)
    clock_skew: float = 0.0
    deregistered: Service | None = None  # the event that first took one of its services out of discovery

    def __repr__(self) -> str:
        return f"<life of {self.last.name} {self.last.id[:8]}>"

    def first(self, test: Callable[[Allocation], object]) -> Allocation | None:
        return next((state for state in self.states if test(state)), None)

    def state_at(self, moment: float) -> Allocation | None:
        return next((state for state in reversed(self.states) if state.at <= moment), None)

    @property
    def placed(self) -> Allocation:
        return self.states[0]

    @property
    def last(self) -> Allocation:
        return self.states[-1]

    @cached_property
    def marked(self) -> Allocation | None:
        """The event that marked it for migration."""
        return self.first(lambda state: state.marked)

    @cached_property
    def stopped(self) -> Allocation | None:
        """The event that told it to stop."""
        return self.first(lambda state: state.desired != "run")

    @cached_property
    def ended(self) -> Allocation | None:
        """The event that showed it terminal on the client."""
        return self.first(lambda state: state.ended)

    @cached_property
    def lost(self) -> Allocation | None:
        """The event in which the servers gave up on hearing from its client."""
        return self.first(lambda state: state.status in ("lost", "unknown"))

    @cached_property
    def job(self) -> JobState | None:
        """The job as it was when the allocation was placed."""
        earlier = [job for job in self.job_states if job.at <= self.placed.at]
        return earlier[-1] if earlier else next(iter(self.job_states), None)

    @property
    def job_type(self) -> str:
        return self.job.type if self.job else "unknown"

    @property
    def goes_last(self) -> bool:
        return bool(self.job and self.job.goes_last)

    @property
    def groups(self) -> list[GroupSpec]:
        """Its group in each version of the job that it may have run under."""
        since = self.job.at if self.job else 0
        name = self.placed.group
        return [job.groups[name] for job in self.job_states if job.at >= since and name in job.groups]

    @cached_property
    def tasks(self) -> dict[str, TaskRun]:
        reported = {name: task for state in self.states for name, task in state.tasks.items()}
        runs: dict[str, list[TaskNote]] = {name: [] for name in reported}
        for note in self.notes:
            runs[note.task] = [note] if note.what == "start" else [*runs.get(note.task, ()), note]
        pending = TaskState(state="pending")
        return {
            name: TaskRun(name, reported.get(name, pending), notes, self.clock_skew)
            for name, notes in runs.items()
        }

    @property
    def task(self) -> TaskRun:
        """The task of an allocation that has only one."""
        (only,) = self.tasks.values()
        return only

    @property
    def started_at(self) -> float | None:
        """When the first of its tasks started."""
        return min(filter(None, (task.started_at for task in self.tasks.values())), default=None)

    @property
    def last_alive_at(self) -> float | None:
        return max(filter(None, (task.last_alive_at for task in self.tasks.values())), default=None)
