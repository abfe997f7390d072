"""Acts the part of a schedule's clients: its tasks start, stop and fail when real ones would."""

import math
import queue
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from drainproof.errors import NomadError
from drainproof.explore import workloads
from drainproof.explore.step import Step
from drainproof.history.records import Allocation, Event, JobState
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_SYNC
from drainproof.nomad.api import shapes
from drainproof.nomad.api.rpc import Rpc
from drainproof.nomad.api.transport import Transport
from drainproof.rehearse.clients import Clients, Reports
from drainproof.rehearse.standins import StandIn

_STARTING = 0.4  # about what a client takes to start a task, and to say so
_RETRY = 0.2


@dataclass
class _Timing:
    start: float
    exits: dict[str, float]
    work: float
    fails: bool
    checks: float = 0.0
    sound: bool = True

    def done_at(self, started: float, now: float) -> float:
        return started + self.work


@dataclass
class _Signal:
    allocation_id: str
    name: str


class Actors(Clients):
    """`steps` has the step that ran each job, by its id. `names` has the name of each node, by its id."""

    def __init__(
        self, http: Transport, rpc: Rpc, steps: Mapping[str, Step], names: Mapping[str, str]
    ) -> None:
        super().__init__((), (), {})
        self.at_once = False
        self._http, self._rpc, self._steps, self._names = http, rpc, steps, names
        self._inbox: queue.SimpleQueue[Event | _Signal | None] = queue.SimpleQueue()
        self._unsent: Reports = {}
        self.tell = self._inbox.put

    def signal(self, allocation_id: str, name: str) -> None:
        self.tell(_Signal(allocation_id, name))

    def act(self) -> None:
        """Until it is told None."""
        while True:
            due = min(self.next_report_at(()), time.time() + (_RETRY if self._unsent else 3600))
            with suppress(queue.Empty):
                news = self._inbox.get(timeout=max(due - time.time(), 0))
                while news:
                    self._take(news)
                    news = self._inbox.get_nowait()
                return
            self._report()

    def journal(self) -> Iterator[str]:
        """What its tasks would have noted."""
        for stand_in in list(self._by_id.values()):
            for name, task in stand_in.said.tasks.items():
                takes = stand_in.timing.exits.get(name, 0)
                signalled_at = task.killing_at and task.exited_at and task.exited_at - takes
                for what, at in (
                    ("start", task.started_at),
                    ("signal", signalled_at),
                    ("exit", task.exited_at),
                ):
                    yield f"{at:.6f} {stand_in.state.id} {name} {what}\n" if at else ""

    def _take(self, news: Event | _Signal) -> None:
        now = time.time()
        if isinstance(news, JobState):
            if (known := self.specs.get(news.job_key)) and known.groups == news.groups:
                return
            with suppress(NomadError):
                data = self._http.get("job", news.id, namespace=news.namespace)
                self.jobs[news.job_key], self.specs[news.job_key] = shapes.read(data, shapes.Job), news
        elif isinstance(news, Allocation):
            self.hear(news, now)
        elif isinstance(news, _Signal) and (stand_in := self._by_id.get(news.allocation_id)):
            politely = news.name == "SIGTERM"
            takes = max(stand_in.timing.exits.values()) if politely else 0
            stand_in.end(now + takes, failed=not (politely and stand_in.is_batch))
            self._active.append(stand_in)

    def hear(self, state: Allocation, now: float) -> None:
        before = self._by_id[state.id].state if state.id in self._by_id else state
        super().hear(state, now)
        if not (stand_in := self._by_id.get(state.id)):
            return
        if state.status == "removed" and not stand_in.stopping:
            stand_in.stop(now)
        elif state.live and before.healthy is not None and state.healthy is None:
            stand_in.judge_again(now + CLIENT_SYNC)
        self._active.append(stand_in)

    def _holds_back(self, stand_in: StandIn) -> bool:
        """A replacement that is told to stop still waits for what it replaces."""
        return stand_in.stopping and not stand_in.said.tasks and self._has_to_wait(stand_in)

    def next_report_at(self, draining: Container[str]) -> float:
        speaking = (s for s in self._active if s.script and not self._holds_back(s))
        return min((stand_in.script[0][0] for stand_in in speaking), default=math.inf)

    def _timing_of(self, state: Allocation) -> _Timing:
        step, spec = self._steps[state.job_id.partition("/")[0]], self.specs[state.job_key]
        tasks, given = spec.groups[state.group].tasks, workloads.of_custom(step, None)["tasks"]
        seconds = {name: given.get(name, {}).get("seconds", 0) for name in tasks}
        afterwards = {name: seconds[name] for name, task in tasks.items() if stopping.runs_afterwards(task)}
        stops = {name: given.get(name, {}).get("stop_seconds", 0) for name in tasks}
        endless = not step.seconds or self._names[state.node_id] == f"client-{step.endless_on}"
        return _Timing(
            start=_STARTING + sum(seconds[name] for name, task in tasks.items() if task.hook == "prestart"),
            exits={name: min(stops[name], task.kill_timeout) for name, task in tasks.items()} | afterwards,
            work=math.inf if endless else (step.seconds or 0) + sum(afterwards.values()),
            fails=step.fails,
        )

    def _report(self) -> None:
        for node_id, reports in self.reports(time.time()).items():
            self._unsent.setdefault(node_id, []).extend(reports)
        for node_id in list(self._unsent):
            with suppress(NomadError):  # a server that is away hears it later
                self._rpc.report(node_id, {a.id: (a, report) for a, report in self._unsent[node_id]}.values())
                del self._unsent[node_id]
