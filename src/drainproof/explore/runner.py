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
from drainproof.explore import behaviours, twin
from drainproof.explore.ingredients import Ingredients
from drainproof.explore.player import Player, Trace
from drainproof.explore.schedule import Schedule
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding, Judgement, Key
from drainproof.judging.judge import Judge
from drainproof.running.trial import Trial
from drainproof.support.builds import Build

Source = Callable[[], Schedule | None]  # None if it has nothing to try until it hears of another attempt

_TICK = 0.2  # how soon an interruption is noticed
_TWINS, _REAL = 3.25, 0.5  # for each worker, when both kinds run


@dataclass(frozen=True)
class Attempt:
    schedule: Schedule
    judgement: Judgement
    timeline: Timeline
    trace: Trace
    ingredients: Ingredients
    folder: Path  # its history and logs, until the next attempt is handed out
    on_twin: bool = False
    on_baseline: bool = False

    @property
    def findings(self) -> dict[Key, Finding]:
        return {finding.key: finding for finding in self.judgement.findings}

    @property
    def seconds(self) -> float:
        return self.timeline.end.at - self.timeline.header.at

    def copy_beside(self, schedule_file: Path) -> None:
        """Its history and logs, into the folder of that file's name."""
        shutil.rmtree(schedule_file.with_suffix(""), ignore_errors=True)
        shutil.copytree(self.folder, schedule_file.with_suffix(""))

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

    def run(
        self,
        source: Source,
        limit: float = math.inf,
        for_twins: Source | None = None,
        beside: Build | None = None,
    ) -> Generator[Attempt, None, None]:
        """Yields attempts as they finish. It asks for a schedule only when there is room for it.

        Twins take most of that room for as long as they are given any. After `limit` seconds it abandons
        what is under way. Once `interrupted` is set, it raises KeyboardInterrupt between two attempts, where
        no file is half written. With a baseline `beside` it, each schedule of `source` plays on both at once.
        """
        abort, give_up = threading.Event(), time.monotonic() + limit
        most_twins = max(1, round(self.workers * _TWINS)) if for_twins else 0
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="running-", dir=self.folder))
            servers = stack.enter_context(closing(twin.Servers()))
            for_twin = twin.TwinSettings(time_scale=self.settings.time_scale, servers=servers)
            pool = stack.enter_context(ThreadPoolExecutor(self.workers + most_twins))
            stack.callback(abort.set)  # before the pool waits for its workers
            real: set[Future[Attempt]] = set()
            twins: set[Future[Attempt]] = set()

            def start(
                schedule: Schedule, settings: Settings, baseline: Build | None = None
            ) -> Future[Attempt]:
                folder = Path(tempfile.mkdtemp(dir=scratch))
                return pool.submit(self._attempt, schedule, settings, baseline, folder, abort)

            while (left := give_up - time.monotonic()) > 0:
                if self.interrupted.is_set():
                    raise KeyboardInterrupt
                while for_twins and len(twins) < most_twins and (schedule := for_twins()):
                    twins.add(start(schedule, for_twin))
                taken = (1 - _REAL) * len(twins) / (most_twins or 1)
                while len(real) < max(1, round(self.workers * (1 - taken))) and (schedule := source()):
                    real.add(start(schedule, self.settings))
                    if beside:
                        real.add(start(schedule, self.settings, beside))
                if not (real or twins):
                    return
                for future in wait(real | twins, min(left, _TICK), FIRST_COMPLETED).done:
                    real, twins = real - {future}, twins - {future}
                    yield future.result()
                    shutil.rmtree(future.result().folder)

    def _attempt(
        self,
        schedule: Schedule,
        settings: Settings,
        baseline: Build | None,
        folder: Path,
        abort: threading.Event,
    ) -> Attempt:
        scale, trace, ingredients = settings.time_scale, Trace(), Ingredients()
        on_twin = isinstance(settings, twin.TwinSettings)
        build = baseline or self.build
        trial = Trial("explore", settings, build, schedule.needs(build.version), folder)
        with closing(trial):
            try:
                cluster = trial.start()
                if on_twin:
                    with twin.acted(cluster) as announce:
                        Player(cluster, schedule, abort, scale, announce).play(trace)
                else:
                    with ingredients.noted_from(cluster):
                        Player(cluster, schedule, abort, scale).play(trace)
            except Exception as error:
                # A schedule promises nothing, so a wait that fails is no finding. The rules still judge.
                history = trial.finish(
                    Inconclusive(str(error)) if isinstance(error, AssertionError) else error
                )
            else:
                history = trial.finish(None)
        timeline = Timeline(history)
        judge = twin.judge_for(self.judge) if on_twin else self.judge
        return Attempt(
            schedule, judge(timeline), timeline, trace, ingredients, folder, on_twin, bool(baseline)
        )
