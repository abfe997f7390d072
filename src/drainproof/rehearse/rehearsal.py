"""From what the user gave to an answer."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from drainproof.errors import BadInput
from drainproof.nomad.builds import build
from drainproof.rehearse import admission, answer, jobfiles, staging
from drainproof.rehearse.answer import Forecast
from drainproof.rehearse.luck import Wave
from drainproof.rehearse.play import Outcome, Plan, play
from drainproof.rehearse.question import Question
from drainproof.rehearse.snapshot import Omission, Snapshot
from drainproof.rehearse.twin import Twin
from drainproof.support.builds import Build
from drainproof.support.versions import Release


def rehearse(question: Question, say: Callable[[str], None]) -> tuple[Forecast, str]:
    """Also gives the log of the twin's server."""
    source = question.source
    if isinstance(source, Snapshot):
        # A mistyped name need not wait for a server.
        staging.nodes_to_drain(source, [*question.drain, *set(question.add)])
    if isinstance(source, Snapshot) and not (question.nomad or question.upgrade_from):
        target, omissions = build_like(source)
    else:
        target, omissions = build.resolve(question.nomad or build.default_spec()), []
    first = build.resolve(question.upgrade_from) if question.upgrade_from else target
    if first.release > target.release:
        raise BadInput(
            f"--upgrade-from {first.version} is newer than {target.version}: name a newer one with --nomad"
        )
    reading = jobfiles.read(target.path, question.job_files, question.variables, question.var_files)
    for line in reading.lines():
        say(line)

    with opened(first) as twin:
        jobs = admission.admit_all(twin.api, reading)
        setting = staging.setting_for(question, reading, jobs, first, target)
        if not setting.plan.snapshot.may_lack_jobs:
            question.tolerance.check(setting.plan.snapshot.jobs)
        setting.omissions.extend(omissions)
        say(f"Rehearsing {_title(setting.plan.waves, question.rolling)} on Nomad {target.version}.")
        with _at_its_slowest(setting.plan, first) as slowest:
            outcome = play(twin, setting.plan, threading.Event())
            log = "".join(twin.logs().values())
            return answer.conclude(outcome, slowest, setting, question.tolerance), log


@contextmanager
def opened(first: Build) -> Iterator[Twin]:
    twin = Twin(first)
    try:
        twin.open()
        yield twin
    finally:
        twin.close(keep=False)


@contextmanager
def _at_its_slowest(plan: Plan, first: Build) -> Iterator[Callable[[], Outcome | None]]:
    """Plays the worst of every guess meanwhile, on a second twin. It gives None if nothing is guessed."""
    abandoned = threading.Event()

    def slowest() -> Outcome | None:
        if not any(timing.guesses for timing in plan.timings.values()):
            return None
        with opened(first) as twin:
            return play(twin, replace(plan, times=replace(plan.times, slowest=True)), abandoned)

    with ThreadPoolExecutor(1) as pool:
        try:
            yield pool.submit(slowest).result
        finally:
            abandoned.set()


def build_like(source: Snapshot) -> tuple[Build, list[Omission]]:
    """The source's own release if it can be had, or else the nearest."""
    theirs = source.nomad_version
    wanted = ".".join(map(str, Release.of(theirs)))
    installed = [spec for spec in [build.default_spec()] if spec != build.PINNED]
    for spec in (*installed, wanted, f"hashicorp:{wanted}"):
        with suppress(BadInput):
            if (found := build.resolve(spec)).release == Release.of(theirs):
                return found, []
    nearest = build.resolve(build.nearest_to(Release.of(theirs)))
    what = f"Nomad {theirs}, which could not be had: the twin ran {nearest.version}. Give yours with --nomad"
    return nearest, [Omission(what=what)]


def _title(waves: Sequence[Wave], rolling: bool) -> str:
    names = [node.Name for wave in waves for node in wave]
    which = ", ".join(names) if len(names) < 3 else f"{len(names)} nodes"
    return f"a rolling drain of {which}" if rolling else f"a drain of {which}"
