"""A stand-in runs nothing. It reports what a client would have reported, and when."""

from dataclasses import dataclass

from msgspec.structs import replace

from drainproof.history.records import Allocation, TaskState
from drainproof.nomad import shapes
from drainproof.nomad.decode import seconds
from drainproof.nomad.rpc import Report
from drainproof.rehearse.snapshot import Pace, Placed

DEFAULT_START = 1.0

_DEFAULT_KILL_TIMEOUT = 5.0
_REPORTING = 0.2  # a client gathers its news for so long


@dataclass(frozen=True, kw_only=True)
class Times:
    """What the user says of all tasks, in seconds. It counts before what a live allocation showed."""

    start: float | None = None
    stop: float | None = None
    batch: float | None = None


class StandIn:
    def __init__(
        self, state: Allocation, job: shapes.Job, group: shapes.Group, pace: Pace, times: Times, sound: bool
    ) -> None:
        """`sound` says whether it gets healthy."""
        self.state, self.job, self.group = state, job, group
        self.script: list[tuple[float, Report]] = []  # what it has yet to report
        self.begun = self.stopping = False
        self._said = Report(state.status, state.tasks, state.healthy)
        self._times, self._sound = times, sound
        self._pace = pace if times.start is None else Pace(start=times.start, work=pace.work)

    @property
    def is_batch(self) -> bool:
        return self.job.Type in ("batch", "sysbatch")

    @property
    def goes_last(self) -> bool:
        plugin = any(task.CSIPluginConfig for group in self.job.TaskGroups for task in group.Tasks)
        return self.job.Type == "system" or plugin

    @property
    def is_changing(self) -> bool:
        """It is starting or stopping. Batch work that merely goes on is not."""
        return any(self.stopping or report.status == "running" for _, report in self.script)

    @property
    def exclusive_volumes(self) -> set[tuple[str, str]]:
        """The CSI volumes that it cannot mount while another allocation has them."""
        return {
            (self.job.Namespace, volume.source_for(self.state.name))
            for volume in self.group.Volumes.values()
            if volume.Type == "csi" and volume.AccessMode.endswith(("single-node-writer", "single-writer"))
            if not volume.ReadOnly
        }

    def begin(self, now: float, *, at_once: bool = False) -> None:
        """`at_once` is for work that is taken to have been running before the rehearsal."""
        start = DEFAULT_START if self._pace.start is None else self._pace.start
        started = now + start * (not at_once)
        running = Report("running", _running(self.group, started))
        self.script = [(started, running)]
        self._run(running, started, began=now, batch_from=started, at_once=at_once)

    def go_on(self, now: float) -> None:
        """For one that was found running."""
        started = min((task.started_at for task in self._said.tasks.values() if task.started_at), default=now)
        if self._pace.work and started + self._pace.work < now:  # it has outlasted every earlier run
            self._pace = replace(self._pace, work=None)
        self._run(self._said, started, began=now, batch_from=now, at_once=False)

    def _run(
        self, running: Report, started: float, *, began: float, batch_from: float, at_once: bool
    ) -> None:
        self.begun = True
        judged_by = self.group.Update if self.state.in_deployment else self.group.Migrate
        if self.is_batch:
            by_pace = None if self._pace.work is None else started + self._pace.work
            if done := by_pace if self._times.batch is None else batch_from + self._times.batch:
                tasks = {name: _dead(task, None, done) for name, task in running.tasks.items()}
                self.script.append((done + _REPORTING, Report("complete", tasks)))
        elif judged_by and running.healthy is None:
            checks = self._pace.checks * (judged_by.HealthCheck == "checks")
            healthy_at = started + (checks + seconds(judged_by.MinHealthyTime)) * (not at_once)
            given_up_at = began + seconds(judged_by.HealthyDeadline)
            healthy = self._sound and healthy_at <= given_up_at
            decided_at = healthy_at if healthy else given_up_at
            verdict = running if decided_at >= started else Report("pending", {})
            self.script = [
                (at, r if at < decided_at else r._replace(healthy=healthy)) for at, r in self.script
            ]
            self.script = sorted(
                [*self.script, (decided_at, verdict._replace(healthy=healthy))], key=lambda step: step[0]
            )

    def stop(self, now: float) -> None:
        """A leader stops first, then the other main tasks, then sidecars."""
        self.begun = self.stopping = True
        tasks = dict(self._said.tasks)
        running = [task for task in self.group.Tasks if tasks.get(task.Name, _PENDING).state == "running"]
        at = now + seconds(self.group.ShutdownDelay) * bool(running)
        for phase in range(3):
            exits = {task.Name: at + self._stop_time(task) for task in running if _phase(task) == phase}
            tasks |= {name: _dead(tasks[name], at, exited_at) for name, exited_at in exits.items()}
            at = max([at, *exits.values()])
        self.script = [(at + _REPORTING, Report("complete", tasks, self._said.healthy))]

    def _stop_time(self, task: shapes.Task) -> float:
        """Whoever raises a kill_timeout says that the task needs it."""
        timeout = seconds(task.KillTimeout)
        needs = timeout * (timeout > _DEFAULT_KILL_TIMEOUT) if self._times.stop is None else self._times.stop
        return seconds(task.ShutdownDelay) + min(needs, timeout)

    def due(self, now: float) -> Report | None:
        """The latest thing that it has to say by now."""
        due = [report for at, report in self.script if at <= now]
        if due:
            self._said, self.script = due[-1], self.script[len(due) :]
        return due[-1] if due else None


_PENDING = TaskState(state="pending")


def as_found(placed: Placed, job: shapes.Job, now: float) -> Report:
    group = job.group(placed.group)
    if placed.status == "pending" or not group:
        return Report(placed.status, {}, placed.healthy)
    tasks = _running(group, now - placed.age)
    if placed.status == "complete":
        tasks = {name: _dead(task, None, now) for name, task in tasks.items()}
    return Report(placed.status, tasks, placed.healthy)


def _running(group: shapes.Group, since: float) -> dict[str, TaskState]:
    """A hook that is no sidecar takes no time of its own."""
    lasting = (task for task in group.Tasks if not task.Lifecycle or task.Lifecycle.get("Sidecar"))
    return {task.Name: TaskState(state="running", started_at=since) for task in lasting}


def _dead(task: TaskState, killing_at: float | None, exited_at: float) -> TaskState:
    return replace(task, state="dead", killing_at=killing_at, exited_at=exited_at)


def _phase(task: shapes.Task) -> int:
    return 0 if task.Leader else 2 if task.Lifecycle else 1
