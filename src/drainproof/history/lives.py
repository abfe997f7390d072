"""The life of one allocation and of its tasks, as a history tells it."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from drainproof.history.records import (
    Allocation,
    Checks,
    GroupSpec,
    JobState,
    Process,
    Requests,
    Service,
    TaskNote,
    TaskSpec,
    TaskState,
)

_SAME_MOMENT = 5e-6


@dataclass(frozen=True)
class TaskRun:
    """One task's latest run. Its own notes count before what its client reports."""

    name: str
    reported: TaskState
    notes: list[TaskNote]
    clock_skew: float = 0.0
    seen_until: float = 0.0  # when the operating system last showed its own process
    delay: float = 0.0  # its own shutdown_delay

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
        """It ended by SIGKILL. If Nomad has lost the exit status, its notes or the time of its end tell."""
        if self.reported.killed:
            return True
        if not self.reported.exited_at or self.noted("exit"):
            return False
        overran = self.reported.lost_status_after
        outlasted = overran is not None and overran >= self.delay
        return outlasted or bool(self.notes and self.notes[-1].what == "alive")

    @property
    def signalled_at(self) -> float | None:
        return self.noted("signal")

    @property
    def exited_at(self) -> float | None:
        return self.noted("exit") or self.reported.exited_at

    @property
    def last_alive_at(self) -> float | None:
        """The latest moment at which it provably still ran."""
        if self.notes:  # one that is killed leaves no last note
            return max(self.notes[-1].at, 0 if self.noted("exit") else self.seen_until)
        reported = self.reported.exited_at or self.reported.killing_at or self.reported.started_at
        return max(reported or 0, self.seen_until) or None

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
    services: dict[str, list[Service]] = field(default_factory=dict)  # the events of each, by its id
    checks: list[Checks] = field(default_factory=list)
    requests: list[Requests] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    by_hand: bool = False  # `nomad alloc stop` marked it, and not the drainer
    skips_delay: bool = False
    prodded: bool = False  # one of its tasks was signalled or restarted by something other than a stop
    ever_prodded_by_hand: bool = False  # by the scenario, perhaps in a run that its client no longer reports

    def add(self, state: Allocation) -> None:
        if state.marked and not (self.states and self.last.marked):
            self.by_hand = state.by_hand
        self.skips_delay |= state.skips_delay
        self.prodded = any(task.prodded for task in state.tasks.values()) if state.tasks else self.prodded
        self.states.append(state)

    def __repr__(self) -> str:
        return f"<life of {self.last.name} {self.last.id[:8]}>"

    def first(self, test: Callable[[Allocation], object]) -> Allocation | None:
        return next((state for state in self.states if test(state)), None)

    @property
    def set_up_at(self) -> float:
        """When its client began to set up a task, or else 0. Nothing that it wrote is older."""
        moments = (task.set_up_at for state in self.states for task in state.tasks.values())
        return min(filter(None, moments), default=0)

    def span(self) -> tuple[float, float]:
        return self.placed.at, self.ended.at if self.ended else float("inf")

    def state_at(self, moment: float) -> Allocation | None:
        position = bisect_right(self.states, moment, key=lambda state: state.at)
        return self.states[position - 1] if position else None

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

    @property
    def drained(self) -> Allocation | None:
        """The same, unless the mark was made by hand, or before the recording began."""
        return None if self.by_hand or (self.marked and self.marked.found) else self.marked

    @property
    def deregistered(self) -> Service | None:
        """The event that first took one of its services out of discovery."""
        gone = (event for events in self.services.values() for event in events if not event.registered)
        return min(gone, key=lambda event: event.at, default=None)

    @cached_property
    def stopped(self) -> Allocation | None:
        """The event that told it to stop."""
        return self.first(lambda state: state.desired != "run")

    @cached_property
    def ended(self) -> Allocation | None:
        """The event that showed it terminal on the client."""
        return self.first(lambda state: state.ended)

    @cached_property
    def over_at(self) -> float:
        """From when the servers may have taken it for ended. A client can act on that before we hear."""
        if not (end := self.ended):
            return math.inf
        # A deletion has no stamp. It is dated by its cause, unless an earlier event reached us after that.
        if end.status == "removed" and end.at - self.states[max(len(self.states) - 2, 0)].at > _SAME_MOMENT:
            return end.at
        return min(end.at, end.modified_at or end.at)

    @cached_property
    def lost(self) -> Allocation | None:
        """The event in which the servers gave up on hearing from its client."""
        return self.first(lambda state: state.status in ("lost", "unknown"))

    @cached_property
    def job(self) -> JobState | None:
        """The job as it was when the allocation was placed."""
        return next(iter(self.jobs_until(self.placed.at)), None)

    def jobs_until(self, moment: float) -> list[JobState]:
        """The job as it was at the placement, and after each change until that moment."""
        first, last = (
            bisect_right(self.job_states, t, key=lambda job: job.at) for t in (self.placed.at, moment)
        )
        return self.job_states[max(first - 1, 0) : max(last, 1)]

    def purged_before(self, moment: float) -> bool:
        return any(job.purged and job.at > self.placed.at for job in self.jobs_until(moment))

    @property
    def job_type(self) -> str:
        return self.job.type if self.job else "unknown"

    @cached_property
    def groups(self) -> list[GroupSpec]:
        """Its group in each version of the job that it may have run under."""
        name, jobs = self.placed.group, self.jobs_until(self.ended.at if self.ended else float("inf"))
        return [job.groups[name] for job in jobs if name in job.groups]

    def owner_of(self, service: Service) -> str | None:
        """The task that registered it, or None for one of the group's."""
        ours = (name for name in self.tasks if service.id.startswith(f"_nomad-task-{self.placed.id}-{name}-"))
        return max(ours, key=len, default=None)

    def spec_of(self, task: str) -> TaskSpec | None:
        return next((group.tasks[task] for group in self.groups if task in group.tasks), None)

    def delay_of(self, task: str | None) -> float:
        """The least shutdown_delay that any version of the job gave that task, or else the group."""
        levels = (group if task is None else group.tasks.get(task) for group in self.groups)
        return 0 if self.skips_delay else min((level.shutdown_delay for level in levels if level), default=0)

    @cached_property
    def tasks(self) -> dict[str, TaskRun]:
        reported = {name: task for state in self.states for name, task in state.tasks.items()}
        runs: dict[str, list[TaskNote]] = {name: [] for name in reported}
        for note in self.notes:
            runs[note.task] = [note] if note.what == "start" else [*runs.get(note.task, ()), note]
        for name, task in reported.items():  # a new run may be stopped before it has noted its start
            for _, ended_at in task.ordered_restarts:
                if ended_at < (task.started_at or 0):
                    runs[name] = [note for note in runs[name] if note.at > ended_at - self.clock_skew]
        pending = TaskState(state="pending")
        seen = {p.task: p.until for p in sorted(self.processes, key=lambda p: p.until) if p.launcher}
        return {
            name: TaskRun(
                name,
                reported.get(name, pending),
                notes,
                self.clock_skew,
                seen.get(name, 0.0),
                self.delay_of(name),
            )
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
