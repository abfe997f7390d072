"""Records the drains of a live cluster, and judges them. It only reads, and exits as `check` does."""

import itertools
import math
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from drainproof.budgets import Budgets
from drainproof.callers.request import Request
from drainproof.commands import (
    add_address_option,
    add_artifacts_option,
    add_budgets_option,
    add_judging_options,
    exit_for,
    parser_for,
)
from drainproof.history import calls, file
from drainproof.history.file import History
from drainproof.history.records import Requests
from drainproof.history.timeline import Timeline
from drainproof.judging import figures
from drainproof.judging.judge import Judge
from drainproof.judging.results import Result, Run, issues_in
from drainproof.live import budgeted, connection
from drainproof.live.probes import Probes
from drainproof.live.progress import Progress
from drainproof.live.watcher import Watcher
from drainproof.nomad.visiting.survey import choose
from drainproof.report import markdown, terminal, words
from drainproof.report.matrix import Matrix, tally
from drainproof.report.publish import publish
from drainproof.support import durations, redaction
from drainproof.support.builds import Build


class _Output:
    """Prints lines for as long as someone reads them. A lost terminal must not cost the recording."""

    def __init__(self) -> None:
        self.when_lost: Callable[[], None] = lambda: None

    def __call__(self, *lines: str) -> None:
        try:
            for line in lines:
                print(redaction.printable(line), flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.when_lost()


def main(arguments: list[str]) -> int:
    parser = parser_for("watch", __doc__)
    add = parser.add_argument
    add("nodes", nargs="*", metavar="NODE", help="end when these have been drained (default: watch all)")
    add("--duration", metavar="D", help="end after so long at the latest, such as 30m")
    add("--probe", metavar="URL", action="append", default=[], help="call it all the while; may be repeated")
    add("--probe-rate", metavar="N", type=float, default=5, help="requests a second to each (default: 5)")
    add("--probe-status", metavar="CODE", type=int, default=200, help="counts as an answer (default: 200)")
    add("-v", "--verbose", action="store_true", help="show each rule's verdict")
    add_budgets_option(parser)
    add_address_option(parser)
    add_artifacts_option(parser)
    add_judging_options(parser)
    given = parser.parse_intermixed_args(arguments)
    seconds = math.inf if given.duration is None else durations.seconds(given.duration)
    probes = Probes(given.probe, Request(status=given.probe_status, rate=given.probe_rate))
    judge = Judge.load(given.rules, given.known_issues_file, given.known_issues)
    budgets = Budgets.load(given.budgets)
    survey = connection.connect(given.address)
    listed = survey.nodes()
    named = {node.id: node.name for node in (choose(listed, name) for name in given.nodes)}
    given.artifacts.mkdir(parents=True, exist_ok=True)  # better to fail now than after the drain

    started_at = time.time()
    say = _Output()
    watcher = Watcher(survey, named, Progress(survey, judge.known_issues, say), budgets)
    if not watcher.blind_spots:
        budgeted.check(budgets, survey)
    say.when_lost = watcher.stopping.set
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, lambda *_: watcher.stopping.set())
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: _wind_up(watcher))
    whose = f"the drain of {', '.join(named.values())}" if named else "every drain"
    say(f"Watching {whose} on Nomad {survey.version} at {survey.http.locate().address}. Ctrl-C ends it.")
    if watcher.blind_spots:
        say(f"The token may not see every namespace: it lacks {'; '.join(watcher.blind_spots)}.")
    conclude = partial(
        _conclude, say=say, judge=judge, budgets=budgets, artifacts=given.artifacts, verbose=given.verbose
    )
    say(*probes.complaints())
    with probes.calling(watcher.stopping) as with_requests:
        # A loop's variable would keep each history in memory beside the next.
        results = list(map(conclude, map(with_requests, watcher.histories(seconds)), itertools.count(1)))

    run = Run(
        started_at=started_at,
        seconds=round(time.time() - started_at, 2),
        known_issues=issues_in(results, judge.known_issues),
        results=results,
    )
    page = publish(Matrix(run), given.artifacts)
    markdown.append(markdown.render(Matrix(run)))
    say(f"Report: {page.absolute()}", tally(results))
    return exit_for(Counter(result.judgement.outcome for result in results))


def _wind_up(watcher: Watcher) -> None:
    """A second signal ends it at once."""
    watcher.stopping.set()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _conclude(
    history: History,
    number: int,
    say: _Output,
    judge: Judge,
    budgets: Budgets,
    artifacts: Path,
    verbose: bool,
) -> Result:
    folder, timeline = f"watch-{number}", Timeline(history)
    history.save(artifacts / folder / file.NAME)
    judgement, header = budgeted.judged(judge(timeline), timeline, budgets), history.header
    result = Result(
        scenario=header.scenario + (f" ({number})" if number > 1 else ""),
        build=Build(header.nomad_version, header.nomad_version, "", ""),
        setup=header.backend,
        judgement=judgement,
        explanation=terminal.explain(judgement, timeline),
        started_at=header.at,
        seconds=round(history.end.at - header.at, 2),
        figures=figures.of(timeline),
        folder=folder,
    )
    say("", *terminal.availability(result.figures.groups))
    say(*(f"{url}: {words.calls(made)}" for url, made in calls.by_caller(timeline.all(Requests)).items()))
    say(f"{judgement.outcome}: {result.scenario}")
    say(*(f"  {line}" for line in result.explanation.splitlines()))
    say(*(f"  Not judged: {what}." for what in judgement.unjudged))
    say(*(f"  {rule}: {verdict}" for rule, verdict in judgement.verdicts.items() if verbose))
    return result
