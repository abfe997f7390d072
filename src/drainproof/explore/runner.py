"""Runs schedules in parallel, each on a fresh cluster, and judges them."""

import shutil
import tempfile
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from drainproof.backends.settings import Settings
from drainproof.explore.player import Player
from drainproof.explore.schedule import Schedule
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Judgement
from drainproof.judging.judge import Judge
from drainproof.nomad.build import Build
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs


@dataclass(frozen=True)
class Attempt:
    schedule: Schedule
    judgement: Judgement
    timeline: Timeline
    folder: Path  # its history and logs, until the next attempt is handed out

    def shows(self, signature: str) -> bool:
        return any(finding.signature == signature for finding in self.judgement.findings)


@dataclass(frozen=True)
class Runner:
    settings: Settings
    build: Build
    judge: Judge
    workers: int
    folder: Path  # for the attempts under way

    def run(self, schedules: Iterable[Schedule]) -> Generator[Attempt, None, None]:
        """Yields attempts as they finish. It takes the next schedule only when a worker is free."""
        waiting = iter(schedules)
        with self._workshop() as (pool, scratch, abort):
            running: set[Future[Attempt]] = set()
            while True:
                for schedule in islice(waiting, self.workers - len(running)):
                    running.add(
                        pool.submit(self._attempt, schedule, Path(tempfile.mkdtemp(dir=scratch)), abort)
                    )
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    yield future.result()
                    shutil.rmtree(future.result().folder)

    @contextmanager
    def _workshop(self) -> Iterator[tuple[ThreadPoolExecutor, str, threading.Event]]:
        abort = threading.Event()
        with (
            tempfile.TemporaryDirectory(prefix="running-", dir=self.folder) as scratch,
            ThreadPoolExecutor(self.workers) as pool,
        ):
            try:
                yield pool, scratch, abort
            finally:
                abort.set()

    def _attempt(self, schedule: Schedule, folder: Path, abort: threading.Event) -> Attempt:
        trial = Trial("explore", self.settings, self.build, Needs(clients=schedule.clients), folder)
        try:
            try:
                Player(trial.start(), abort, self.settings.time_scale).play(schedule)
            except Exception as error:
                history = trial.finish(error)
            else:
                history = trial.finish(None)
        finally:
            trial.close()
        timeline = Timeline(history)
        return Attempt(schedule, self.judge(timeline), timeline, folder)
