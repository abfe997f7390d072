"""Runs schedules in parallel, each on a fresh cluster, and judges them."""

import math
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from drainproof.backends.settings import Settings
from drainproof.errors import Inconclusive
from drainproof.explore import behaviours
from drainproof.explore.ingredients import Ingredients
from drainproof.explore.player import Player, Trace
from drainproof.explore.schedule import Schedule
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Judgement
from drainproof.judging.judge import Judge
from drainproof.running.trial import Trial
from drainproof.support.builds import Build

Source = Callable[[], Schedule | None]  # None if it has nothing to try until it hears of another attempt

_TICK = 0.2  # how soon an interruption is noticed


@dataclass(frozen=True)
class Attempt:
    schedule: Schedule
    judgement: Judgement
    timeline: Timeline
    trace: Trace
    ingredients: Ingredients
    folder: Path  # its history and logs, until the next attempt is handed out

    @property
    def seconds(self) -> float:
        return self.timeline.end.at - self.timeline.header.at

    @cached_property
    def behaviours(self) -> set[str]:
        """None if the history is in doubt: the order of its events may be the machine's."""
        return set() if self.judgement.outcome == "inconclusive" else behaviours.shown_by(self.timeline)


def each_of(schedules: Iterable[Schedule]) -> Source:
    return partial(next, iter(schedules), None)


@dataclass(frozen=True)
class Runner:
    settings: Settings
    build: Build
    judge: Judge
    workers: int
    folder: Path  # for the attempts under way
    interrupted: threading.Event = field(default_factory=threading.Event)

    def run(self, source: Source, limit: float = math.inf) -> Generator[Attempt, None, None]:
        """Yields attempts as they finish. It asks for a schedule only when a worker is free.

        After `limit` seconds it abandons those that are under way. Once `interrupted` is set, it raises
        KeyboardInterrupt between two attempts, where no file is half written.
        """
        abort, give_up = threading.Event(), time.monotonic() + limit
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="running-", dir=self.folder))
            pool = stack.enter_context(ThreadPoolExecutor(self.workers))
            stack.callback(abort.set)  # before the pool waits for its workers
            running: set[Future[Attempt]] = set()
            while (left := give_up - time.monotonic()) > 0:
                if self.interrupted.is_set():
                    raise KeyboardInterrupt
                while len(running) < self.workers and (schedule := source()):
                    folder = Path(tempfile.mkdtemp(dir=scratch))
                    running.add(pool.submit(self._attempt, schedule, folder, abort))
                if not running:
                    return
                done, running = wait(running, min(left, _TICK), FIRST_COMPLETED)
                for future in done:
                    yield future.result()
                    shutil.rmtree(future.result().folder)

    def _attempt(self, schedule: Schedule, folder: Path, abort: threading.Event) -> Attempt:
        trial = Trial("explore", self.settings, self.build, schedule.needs(self.build.version), folder)
        trace, ingredients = Trace(), Ingredients()
        with closing(trial):
            try:
                cluster = trial.start()
                with ingredients.noted_from(cluster):
                    Player(cluster, schedule, abort, self.settings.time_scale).play(trace)
            except Exception as error:
                # A schedule promises nothing, so a wait that fails is no finding. The rules still judge.
                history = trial.finish(
                    Inconclusive(str(error)) if isinstance(error, AssertionError) else error
                )
            else:
                history = trial.finish(None)
        timeline = Timeline(history)
        return Attempt(schedule, self.judge(timeline), timeline, trace, ingredients, folder)
