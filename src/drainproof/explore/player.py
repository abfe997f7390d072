"""Plays a schedule on a cluster. It asserts nothing: the rules judge."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from drainproof.errors import NomadError
from drainproof.explore.schedule import Schedule, Step
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.drain import Drain
from drainproof.scenario.job import Job

KILL_TIMEOUT = 3
# Longer than any rule allows for what Nomad does at once, so that lateness has shown by the end.
_PATIENCE = 5.0
_AFTER_SERVER_FAULT = 21.0
_LONGEST_SETTLING = 60.0


class Player:
    def __init__(self, cluster: Cluster, abort: threading.Event, time_scale: float = 1.0) -> None:
        self._cluster = cluster
        self._abort = abort
        self._time_scale = time_scale
        self._jobs: dict[str | None, tuple[Job, Step]] = {}
        self._drains: dict[int | None, Drain] = {}
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()
        self._busy_until = 0.0  # a deadline, or the recovery from a fault, is still to come
        self._held: dict[str, ExitStack] = {}  # freezes and pauses that have not ended

    def play(self, schedule: Schedule) -> None:
        """The jobs at the head of the schedule get healthy before its clock starts."""
        opening = list(itertools.takewhile(lambda step: step.do == "run", schedule.steps))
        for step in opening:
            self._take(step)
        for job, step in self._jobs.values():
            if step.seconds is None and step.count:
                job.wait_healthy()
        moment = time.time()
        for step in schedule.steps[len(opening) :]:
            moment += step.after
            self._plan(moment, partial(self._take, step))
        while self._agenda:
            moment, _, action = heapq.heappop(self._agenda)
            self._sleep(moment - time.time())
            action()
        self._settle()

    def _plan(self, moment: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._order), action))

    def _sleep(self, seconds: float) -> None:
        if self._abort.wait(max(seconds, 0)):
            raise KeyboardInterrupt

    def _take(self, step: Step) -> None:
        """Nomad may refuse a step, such as making a draining node eligible. That is its right."""
        try:
            if step.do == "run":
                self._run(step)
            elif step.job:
                self._change_job(step, *self._jobs[step.job])
            else:
                self._disturb(step)
        except NomadError as error:
            if error.unreachable:
                raise

    def _run(self, step: Step) -> None:
        variables: dict[str, object] = {"stop_seconds": step.stop_seconds, "kill_timeout": KILL_TIMEOUT}
        if step.type == "service":
            variables |= {"count": step.count, "max_parallel": step.max_parallel}
        elif step.type != "system":
            variables |= {"type": step.type, "seconds": step.seconds or 3600}
        node = self._cluster.nodes[step.node - 1] if step.node else None
        placeable = node and node.eligible and step.count and "scheduler" not in self._held
        name = "batch" if step.type == "sysbatch" else step.type
        self._jobs[step.job] = self._cluster.run(name, on=node if placeable else None, **variables), step

    def _change_job(self, step: Step, job: Job, origin: Step) -> None:
        if step.do in ("stop", "purge"):
            job.stop(purge=step.do == "purge")
        elif step.do == "update":
            job.update(stop_seconds=origin.stop_seconds + next(self._order) / 10_000)  # a new command
        elif origin.type in ("service", "batch"):
            job.scale(step.count)

    def _disturb(self, step: Step) -> None:
        cluster, node = self._cluster, self._cluster.nodes[(step.node or 1) - 1]
        match step.do:
            case "drain":
                drain = node.drain(step.deadline, force=step.force, ignore_system=step.ignore_system)
                self._drains[step.node] = drain
                if step.force or (step.deadline or _LONGEST_SETTLING) < _LONGEST_SETTLING:
                    self._stay_busy(step.deadline or 0)
            case "cancel" if step.node in self._drains:
                self._drains[step.node].cancel(keep_ineligible=step.keep_ineligible)
            case "eligible" | "ineligible":
                node.set_eligible(step.do == "eligible")
            case "gc":
                cluster.collect_garbage()
            case "restart-client" if node.name not in self._held:
                node.agent.restart()
                node.agent.wait_ready()
            case "restart-server":
                cluster.servers[0].restart()
                cluster.servers[0].wait_ready()
                self._stay_busy(_AFTER_SERVER_FAULT * self._time_scale)
            case "freeze-client" if node.name not in self._held:
                node.agent.freeze()
                self._hold(node.name, step).callback(node.agent.thaw)
            case "pause-scheduler" if "scheduler" not in self._held:
                self._hold("scheduler", step).enter_context(cluster.scheduler_paused())

    def _hold(self, what: str, step: Step) -> ExitStack:
        self._held[what] = ExitStack()
        self._plan(time.time() + (step.seconds or 1), lambda: self._held.pop(what).close())
        return self._held[what]

    def _stay_busy(self, seconds: float) -> None:
        self._busy_until = max(self._busy_until, time.time() + seconds)

    def _settle(self) -> None:
        """Waits until nothing changes any more, and for longer if something is still unfinished."""
        give_up = time.time() + _LONGEST_SETTLING * self._time_scale
        seen, changed_at = None, time.time()
        while time.time() < give_up:
            allocations = [a for node in self._cluster.nodes for a in node.allocations()]
            draining = [node.draining for node in self._cluster.nodes]
            state = draining, [(a.id, a.desired, a.status, a.marked) for a in allocations]
            if state != seen:
                seen, changed_at = state, time.time()
            in_motion = any(not a.live or a.marked or a.status != "running" for a in allocations)
            if any(draining) or in_motion:
                quiet_from = max(changed_at + KILL_TIMEOUT * in_motion, self._busy_until)
                if time.time() > quiet_from + _PATIENCE * self._time_scale:
                    return
            elif time.time() > changed_at + 1:
                return
            self._sleep(0.25)
