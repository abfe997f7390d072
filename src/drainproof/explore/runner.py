"""Runs schedules in parallel, each on a fresh cluster, and judges them."""

import shutil
import tempfile
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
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
        waiting, abort = iter(schedules), threading.Event()
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="running-", dir=self.folder))
            pool = stack.enter_context(ThreadPoolExecutor(self.workers))
            stack.callback(abort.set)  # before the pool waits for its workers
            running: set[Future[Attempt]] = set()
            while True:
                for schedule in islice(waiting, self.workers - len(running)):
                    folder = Path(tempfile.mkdtemp(dir=scratch))
                    running.add(pool.submit(self._attempt, schedule, folder, abort))
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    yield future.result()
                    shutil.rmtree(future.result().folder)

    def _attempt(self, schedule: Schedule, folder: Path, abort: threading.Event) -> Attempt:
        trial = Trial("explore", self.settings, self.build, Needs(clients=schedule.clients), folder)
        with closing(trial):
            try:
                Player(trial.start(), abort, self.settings.time_scale).play(schedule)
            except Exception as error:
                history = trial.finish(error)
            else:
                history = trial.finish(None)
        timeline = Timeline(history)
        return Attempt(schedule, self.judge(timeline), timeline, folder)
