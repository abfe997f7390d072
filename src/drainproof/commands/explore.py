"""Runs random drain schedules under the same rules as the suites, and shrinks what they find."""

import argparse
import itertools
import math
import shlex
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from textwrap import indent

from drainproof.backends.settings import Settings
from drainproof.commands import Exit, add_artifacts_option, add_judging_options, parser_for
from drainproof.errors import BadInput
from drainproof.explore.discoveries import Discoveries, Discovery
from drainproof.explore.generate import generate
from drainproof.explore.runner import Runner
from drainproof.explore.schedule import Schedule
from drainproof.explore.shrink import shrink
from drainproof.judging.judge import Judge
from drainproof.nomad import build
from drainproof.plugin import launch
from drainproof.report import terminal
from drainproof.support import durations

_PROGRESS_EVERY = 15.0
_say = partial(print, flush=True)


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    duration, shrink_time = durations.seconds(given.duration), durations.seconds(given.shrink_time)
    if not all(0 < number < math.inf for number in (given.workers, given.repeat, given.time_scale)):
        raise BadInput("--workers, --repeat and --time-scale must be above zero")
    schedule = Schedule.load(given.replay) if given.replay else None
    judge = Judge.load(given.rules, given.known_issues_file, given.known_issues)
    nomad = build.resolve(given.nomad or build.default_spec())
    found = Discoveries(_make(given.artifacts), judge.excuse_known)
    runner = Runner(Settings(time_scale=given.time_scale), nomad, judge, given.workers, found.folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _say(str(nomad))

    try:
        if schedule:
            _replay(runner, found, schedule, given.repeat)
        else:
            _explore(runner, found, given.seed, duration, given.faults)
            for discovery in found.new if shrink_time else ():
                _shrink(runner, discovery, shrink_time, given.repeat)
    except KeyboardInterrupt:
        _say("Interrupted. What was found is kept.")
    _summarize(found, nomad.spec)
    conclusive = found.outcomes["passed"] + found.outcomes["known"]
    if found.new:
        return Exit.BROKEN
    return Exit.GOOD if conclusive > found.outcomes.total() / 2 else Exit.INCONCLUSIVE


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("explore", __doc__)
    add = parser.add_argument
    add("--nomad", metavar="VERSION|PATH", help="the build under test (default: as for `run`)")
    add("--seed", type=int, default=int(time.time()), help="the same seed gives the same schedules")
    add("--duration", default="10m", help="for how long to start new schedules (default: 10m)")
    add("--shrink-time", default="2m", help="the budget for shrinking each new finding (default: 2m)")
    add("--faults", action="store_true", help="also restart and freeze agents, and pause the scheduler")
    add("--replay", type=Path, metavar="FILE", help="run this schedule instead")
    add(
        "--repeat",
        type=int,
        default=5,
        metavar="N",
        help="runs of a replayed or shrunk schedule (default: 5)",
    )
    add("--workers", type=int, default=launch.workers_for([1] * 1000), metavar="N", help="clusters at once")
    add("--time-scale", type=float, default=1.0, metavar="X", help="stretch the rules' allowances")
    add_artifacts_option(parser)
    add_judging_options(parser)
    return parser


def _make(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write artifacts to {folder}: {error.strerror}") from None
    return folder


def _explore(runner: Runner, found: Discoveries, seed: int, duration: float, faults: bool) -> None:
    _say(f"Exploring seed {seed} for {duration:g} s on {runner.workers} clusters at once")
    began = reported = time.monotonic()
    numbers = itertools.takewhile(lambda _: time.monotonic() - began < duration, itertools.count())
    with closing(runner.run(generate(seed, number, faults=faults) for number in numbers)) as attempts:
        for attempt in attempts:
            now = time.monotonic()
            for discovery in found.add(attempt):
                _say(f"[{now - began:4.0f} s] {_title(discovery)}")
            if now - reported > _PROGRESS_EVERY:
                reported = now
                _say(f"[{now - began:4.0f} s] {_counts(found)}")


def _shrink(runner: Runner, discovery: Discovery, budget: float, tries: int) -> None:
    signature = discovery.finding.signature

    def reproduce(schedules: Iterable[Schedule]) -> Iterator[Schedule]:
        with closing(runner.run(schedules)) as attempts:
            for attempt in attempts:
                if attempt.shows(signature):
                    if len(attempt.schedule.steps) < len(discovery.schedule.steps):
                        discovery.keep(attempt)
                    yield attempt.schedule

    _say(f"Shrinking {signature} from {len(discovery.schedule.steps)} steps")
    for shorter in shrink(discovery.schedule, reproduce, budget):
        _say(f"  {len(shorter.steps)} steps")
    discovery.note_rate(len(list(reproduce([discovery.schedule] * tries))), tries)


def _replay(runner: Runner, found: Discoveries, schedule: Schedule, tries: int) -> None:
    with closing(runner.run([schedule] * tries)) as attempts:
        for attempt in attempts:
            if found.add(attempt):
                _say(indent(terminal.explain(attempt.judgement, attempt.timeline), "  "))
    if schedule.finding:
        discovery = found.by_signature.get(schedule.finding)
        _say(f"{schedule.finding} reproduced in {discovery.sightings if discovery else 0} of {tries} runs")


def _summarize(found: Discoveries, spec: str) -> None:
    _say(f"\n{_counts(found)}")
    for discovery in sorted(found.by_signature.values(), key=lambda discovery: discovery.is_new):
        schedule = discovery.schedule
        rate = f", reproduced {schedule.reproduced}" if schedule.reproduced else ""
        _say(f"{_title(discovery)}\n  {discovery.finding.message}")
        _say(f"  seen in {discovery.sightings} run(s); {len(schedule.steps)} steps{rate}")
        _say(f"  {shlex.join(['drainproof', 'explore', '--nomad', spec, '--replay', str(discovery.path)])}")
    for kind, path in found.inconclusive.items():
        _say(f"inconclusive: {kind}\n  {path}")


def _title(discovery: Discovery) -> str:
    issue = f" [{discovery.finding.known_issue}]" if discovery.finding.known_issue else ""
    return f"{'new' if discovery.is_new else 'known'}: {discovery.finding.signature}{issue}"


def _counts(found: Discoveries) -> str:
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in sorted(found.outcomes.items()))
    new, known = len(found.new), len(found.by_signature) - len(found.new)
    return f"{found.outcomes.total()} schedules ({outcomes}); findings: {new} new, {known} known"
