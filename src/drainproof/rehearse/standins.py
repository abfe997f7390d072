"""A stand-in runs nothing. It reports what a client would have reported, and when."""

import math
from collections.abc import Iterator
from typing import Protocol

from msgspec.structs import replace

from drainproof.history.records import Allocation, Checks, JobState, TaskState
from drainproof.model import drainer, stopping
from drainproof.model.timers import CLIENT_SYNC
from drainproof.nomad.api import shapes
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.api.rpc import Report
from drainproof.rehearse.snapshot import Placed


class Pacing(Protocol):
    start: float  # until its tasks run,
    checks: float  # and from then until its checks pass
    exits: dict[str, float]  # of each task, from its signal
    sound: bool  # it gets healthy
    fails: bool  # when its batch work is done

    def done_at(self, started: float, now: float) -> float: ...


class StandIn:
    def __init__(
        self, state: Allocation, job: JobState, group: shapes.Group, timing: Pacing, *, ailing: bool
    ) -> None:
        self.state, self.job, self.group = state, job, group
        self.script: list[tuple[float, Report]] = []  # what it has yet to report
        self.begun = self.stopping = False
        self.said = Report(state.status, state.tasks, state.healthy)
        self.timing, self._ailing = timing, ailing
        self._sound = not ailing and (timing.sound or state.healthy is not None)
        self._placed_at, self._serves_at = state.at, math.inf

    @property
    def is_batch(self) -> bool:
        return self.job.type in ("batch", "sysbatch")

    @property
    def goes_last(self) -> bool:
        return drainer.goes_last(self.job)

    @property
    def is_changing(self) -> bool:
        """It is starting or stopping. Batch work that merely goes on is not."""
        return any(self.stopping or report.status == "running" for _, report in self.script)

    @property
    def exclusive_volumes(self) -> set[tuple[str, str]]:
        """The CSI volumes that it cannot mount while another allocation has them."""
        return {
            (self.job.namespace, volume.source_for(self.state.name))
            for volume in self.group.Volumes.values()
            if volume.Type == "csi" and volume.AccessMode.endswith(("single-node-writer", "single-writer"))
            if not volume.ReadOnly
        }

    def checks(self) -> Iterator[Checks]:
        """What its checks have said."""
        if self.group.has_checks or not self._sound:
            passes_at = max(self._serves_at, self._placed_at)
            for at, passing in {self._placed_at: False, passes_at: True}.items():
                if at < math.inf:
                    yield Checks(at=at, allocation_id=self.state.id, passing=passing)

    def begin(self, now: float, *, at_once: bool = False) -> None:
        """`at_once` is for work that is taken to have been running before the rehearsal."""
        started = math.inf if self._ailing else now + (0 if at_once else self.timing.start)
        self._run(Report("running", _running(self.group, started)), started, now, at_once=at_once)

    def go_on(self, now: float) -> None:
        """For one that was found running."""
        started = min((task.started_at for task in self.said.tasks.values() if task.started_at), default=now)
        self._run(self.said, started, now, at_once=self.said.healthy is not None or self.goes_last)

    def _run(self, running: Report, started: float, now: float, *, at_once: bool) -> None:
        self.begun = True
        if self._sound:
            self._serves_at = started + (0 if at_once else self.timing.checks)
        changes = {at for at in (started, self._serves_at) if at >= now}
        decided_at, healthy = self._health(started, now, at_once=at_once)
        for at in sorted({*changes, decided_at} - {math.inf}):
            report = running if at >= started else Report("pending", {})
            self.script.append(
                (at, report._replace(healthy=healthy if at >= decided_at else self.said.healthy))
            )
        if self.is_batch and (done := self.timing.done_at(started, now)) < math.inf:
            self.end(done, failed=self.timing.fails)

    def end(self, at: float, *, failed: bool) -> None:
        """Its tasks exit by themselves, if they run by then."""
        before = [step for step in self.script if step[0] <= at]
        if (last := before[-1][1] if before else self.said).status == "running":
            tasks = {name: _dead(task, None, at) for name, task in last.tasks.items()}
            healthy = False if failed and last.healthy is None and not self.is_batch else last.healthy
            self.script = [
                *before,
                (at + CLIENT_SYNC, Report("failed" if failed else "complete", tasks, healthy)),
            ]

    def judge_again(self, now: float) -> None:
        """For a new deployment that keeps it."""
        if self.said.status == "running" and not self.script:
            self.said = self.said._replace(healthy=None)
            self._run(self.said, now, now, at_once=False)

    def _health(self, started: float, now: float, *, at_once: bool) -> tuple[float, bool]:
        """When its client decides, and how."""
        judged_by = self.group.Update if self.state.in_deployment else self.group.Migrate
        if self.is_batch or not judged_by or self.said.healthy is not None:
            return math.inf, False
        since = self._serves_at if judged_by.HealthCheck == "checks" or not self._sound else started
        healthy_at = since + (0 if at_once else seconds(judged_by.MinHealthyTime))
        given_up_at = now + seconds(judged_by.HealthyDeadline)
        return min(healthy_at, given_up_at), healthy_at <= given_up_at

    def stop(self, now: float) -> None:
        self.begun = self.stopping = True
        group, tasks, takes = self.job.groups[self.group.Name], dict(self.said.tasks), self.timing.exits
        running = {name: takes[name] for name in takes if name in tasks and tasks[name].state == "running"}
        at = now
        if steps := stopping.sequence(group, running):
            tasks |= {name: _dead(tasks[name], now + s.begins, now + s.exits) for name, s in steps.items()}
            afterwards = (takes[name] for name, task in group.tasks.items() if stopping.runs_afterwards(task))
            at += max(step.exits for step in steps.values()) + max(afterwards, default=0)
        self.script = [(at + CLIENT_SYNC, Report("complete", tasks, self.said.healthy))]

    def due(self, now: float) -> Report | None:
        """The latest thing that it has to say by now."""
        due = [report for at, report in self.script if at <= now]
        if due:
            self.said, self.script = due[-1], self.script[len(due) :]
        return due[-1] if due else None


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
