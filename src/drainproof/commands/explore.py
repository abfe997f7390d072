"""Searches for drain schedules that break the suites' rules, and shrinks what it finds."""

import argparse
import math
import signal
import time
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import get_args

from drainproof.backends.settings import Settings
from drainproof.commands import Exit, add_artifacts_option, add_judging_options, parser_for
from drainproof.errors import BadInput
from drainproof.explore import baseline, outcome
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries, Discovery, Group
from drainproof.explore.hunt import Hunt
from drainproof.explore.runner import Runner, each_of
from drainproof.explore.schedule import Schedule
from drainproof.explore.search import Search
from drainproof.explore.shrink_findings import shrink_all
from drainproof.explore.suspects import Suspect
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import build
from drainproof.plugin import launch
from drainproof.report import markdown, terminal
from drainproof.report.matrix import Matrix
from drainproof.report.publish import publish
from drainproof.support import durations, places
from drainproof.support.builds import Build

_PROGRESS_EVERY = 15.0
_say = partial(print, flush=True)


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)
    duration, shrink_time = durations.seconds(given.duration), durations.seconds(given.shrink_time)
    if not all(0 < number < math.inf for number in (given.workers, given.repeat, given.time_scale)):
        raise BadInput("--workers, --repeat and --time-scale must be above zero")
    if given.replay and (given.corpus or given.blind):
        raise BadInput("--replay runs one schedule, so it takes neither --corpus nor --blind")
    schedule = Schedule.load(given.replay) if given.replay else None
    judge = Judge.load(given.rules, given.known_issues_file, given.known_issues)
    nomad = build.resolve(given.nomad or build.default_spec())
    earlier = build.resolve(given.baseline) if given.baseline else None
    if earlier and earlier.sha256 == nomad.sha256:
        raise BadInput("--baseline is the build under test, so every finding would count as old")
    found = Discoveries(_make(given.artifacts), judge.excuse_known)
    runner = Runner(Settings(time_scale=given.time_scale), nomad, judge, given.workers, found.folder)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: runner.interrupted.set())
    _say(str(nomad))
    began, hunt = time.time(), None

    try:
        if schedule:
            _replay(runner, found, schedule, given.repeat)
        else:
            corpus = Corpus(_make(given.corpus or found.folder / "corpus"))
            twins = not given.real_clients
            search = Search(corpus, given.seed, faults=given.faults, blind=given.blind, uses_twins=twins)
            known = f", from {len(corpus.seen)} behaviours" if corpus.seen else ""
            _say(f"Exploring seed {given.seed} for {duration:g} s{known}")
            hunt = Hunt(runner, search, corpus, found)
            _explore(hunt, found, corpus, duration)
            if shrink_time and found.new:
                _shrink(runner, found, shrink_time, given.repeat)
        if earlier and found.new:
            _compare(runner, earlier, found)
    except KeyboardInterrupt:
        _say("Interrupted. What was found is kept.")
    replay = _replay_command(given, nomad.spec)
    suspects = list(hunt.suspects if hunt else ())
    _summarize(found, suspects, replay)
    matrix = Matrix(outcome.run_of(found, nomad, judge.known_issues, began, replay, suspects))
    markdown.append(markdown.render(matrix))
    _say(f"Report: {publish(matrix, found.folder).absolute()}")
    if found.new:
        return Exit.BROKEN
    return Exit.GOOD if found.is_conclusive and not found.has("undecided") else Exit.INCONCLUSIVE


def _replay_command(given: argparse.Namespace, spec: str) -> list[str]:
    """With all that decides a verdict, and from any folder."""
    words = ["drainproof", "explore", "--nomad", spec]
    words += [f"--rules={path.absolute()}" for path in given.rules]
    words += [f"--known-issues-file={path.absolute()}" for path in given.known_issues_file]
    words += [f"--known-issues={given.known_issues}"] if given.known_issues != "xfail" else []
    words += [f"--time-scale={given.time_scale:g}"] if given.time_scale != 1 else []
    return [*words, "--replay"]


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("explore", __doc__)
    add = parser.add_argument
    add("--nomad", metavar="VERSION|PATH", help="the build under test (default: as for `run`)")
    add("--baseline", metavar="VERSION|PATH", help="an earlier build: what it does too is not new")
    add("--seed", type=int, default=int(time.time()), help="of its random choices (default: the time)")
    add("--duration", default="10m", help="for how long to start new schedules (default: 10m)")
    add("--shrink-time", default="2m", help="the budget for shrinking all new findings (default: 2m)")
    add("--corpus", type=places.expand, metavar="DIR", help="go on from these schedules, and add to them")
    add("--blind", action="store_true", help="learn nothing: then the same seed gives the same schedules")
    add("--faults", action="store_true", help="also disturb clients and leaders, and pause the scheduler")
    add("--real-clients", action="store_true", help="play every schedule on real clients, and none on a twin")
    add("--replay", type=Path, metavar="FILE", help="run this schedule instead")
    add(
        "--repeat",
        type=int,
        default=5,
        metavar="N",
        help="runs of a replayed or shrunk schedule (default: 5)",
    )
    add(
        "--workers",
        type=int,
        default=launch.workers_for([1] * 1000),
        metavar="N",
        help="real clusters at once",
    )
    add("--time-scale", type=float, default=1.0, metavar="X", help="stretch the rules' allowances")
    add_artifacts_option(parser)
    add_judging_options(parser)
    return parser


def _make(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    return folder


def _explore(hunt: Hunt, found: Discoveries, corpus: Corpus, duration: float) -> None:
    began = reported = time.monotonic()
    with closing(hunt.run(duration)) as attempts:
        for _, firsts in attempts:
            now = time.monotonic()
            for discovery in firsts:
                _say(f"[{now - began:4.0f} s] {_title(discovery)}")
            if now - reported > _PROGRESS_EVERY:
                reported = now
                _say(f"[{now - began:4.0f} s] {len(corpus.seen)} behaviours; {found}")
    corpus.prune()
    _say(f"{len(corpus.seen)} behaviours, and {len(corpus.entries)} schedules in {corpus.folder}")


def _shrink(runner: Runner, found: Discoveries, budget: float, tries: int) -> None:
    _say(f"Shrinking {len(found.new)} finding(s) for at most {budget:g} s")
    for discovery in shrink_all(runner, found, budget, tries):
        if discovery.is_new or discovery.sightings == 1:
            _say(f"  {len(discovery.schedule.steps)} steps, {_title(discovery)}")


def _compare(runner: Runner, earlier: Build, found: Discoveries) -> None:
    _say(f"Playing {len(found.new)} finding(s) again for at most {baseline.LIMIT:g} s, beside {earlier}")
    for discovery in baseline.compare(runner, earlier, found):
        _say(f"  {_title(discovery)}")


def _replay(runner: Runner, found: Discoveries, schedule: Schedule, tries: int) -> None:
    shown = 0
    with closing(runner.run(each_of([schedule] * tries))) as attempts:
        for attempt in attempts:
            shown += schedule.finding in {finding.signature for finding in attempt.judgement.findings}
            if found.add(attempt):
                _say(indent(terminal.explain(attempt.judgement, attempt.timeline), "  "))
    if schedule.finding:
        _say(f"{schedule.finding} reproduced in {shown} of {tries} runs")


def _summarize(found: Discoveries, suspects: Iterable[Suspect], replay: list[str]) -> None:
    _say(f"\n{found}")
    for discovery in sorted(found.by_key.values(), key=lambda d: get_args(Group).index(d.group)):
        rate = f", reproduced {discovery.reproduced}" if discovery.reproduced else ""
        _say(f"{_title(discovery)}\n  {discovery.finding.message}")
        _say(f"  seen in {discovery.sightings} run(s); {len(discovery.schedule.steps)} steps{rate}")
        if discovery.compared:
            _say(f"  {discovery.compared}")
        _say(f"  {outcome.command_for(discovery, replay)}")
        if discovery.group != "known":
            _say(f"  as a scenario: {discovery.scenario_path}\n  as a report: {discovery.report_path}")
    for suspect in suspects:
        _say(f"{suspect}\n  {suspect.path}")
    for kind, path in found.inconclusive.items():
        _say(f"inconclusive: {kind}\n  {path}")


def _title(discovery: Discovery) -> str:
    issue = f" [{', '.join(discovery.finding.known_issues)}]" if discovery.finding.known_issue else ""
    return f"{discovery.group}: {discovery.finding.signature}{issue}"
