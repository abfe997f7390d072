"""A search as a run's results: one for each finding, and one for the search itself."""

import shlex
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from drainproof.explore.discoveries import Discoveries, Discovery
from drainproof.explore.suspects import Suspect
from drainproof.judging import figures
from drainproof.judging.findings import Judgement
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.results import Issue, Result, Run, issues_in
from drainproof.report import terminal
from drainproof.support import redaction
from drainproof.support.builds import Build

_OLD = "also-in-the-baseline"
_OLD_ISSUE = Issue(summary="No known issue explains it, but it is no regression: the baseline does the same")
_UNDECIDED = "it has shown too seldom to tell whether the baseline does the same"


def run_of(
    found: Discoveries,
    build: Build,
    issues: Sequence[KnownIssue],
    began: float,
    replay: Sequence[str],
    suspects: Iterable[Suspect] = (),
) -> Run:
    """`replay` is the command that plays a schedule again, without that schedule's path."""
    seconds = round(time.time() - began, 2)
    reason = "\n".join([str(found), *map(str, suspects)])
    search = Result(
        scenario="explore::search",
        build=build,
        judgement=Judgement(outcome="passed" if found.is_conclusive else "inconclusive", reason=reason),
        started_at=began,
        seconds=seconds,
    )
    results = [search, *(_result(discovery, found, build, replay) for discovery in found.by_key.values())]
    named = issues_in(results, issues) | ({_OLD: _OLD_ISSUE} if found.has("old") else {})
    return Run(started_at=began, seconds=seconds, known_issues=named, results=results)


def command_for(discovery: Discovery, replay: Sequence[str]) -> str:
    return redaction.scrub(shlex.join([*replay, str(discovery.path.absolute())]))


def _result(discovery: Discovery, found: Discoveries, build: Build, replay: Sequence[str]) -> Result:
    """Its example may show other findings too, but each of those has a result of its own."""
    timeline, folder = discovery.example.timeline, discovery.path.with_suffix("").relative_to(found.folder)
    finding = replace(discovery.finding, known_issue=_OLD) if discovery.group == "old" else discovery.finding
    undecided = discovery.group == "undecided"
    judgement = replace(
        discovery.example.judgement,
        outcome="failed" if discovery.is_new else "inconclusive" if undecided else "known",
        reason=_UNDECIDED if undecided else "",
        findings=(finding,),
    )
    return Result(
        scenario=f"explore::{folder.name}",
        build=build,
        judgement=judgement,
        explanation=f"{terminal.explain(judgement, timeline)}\n\n{discovery.compared.capitalize()}".strip(),
        started_at=timeline.header.at,
        seconds=round(discovery.example.seconds, 2),
        figures=figures.of(timeline),
        folder=str(folder),
        command=command_for(discovery, replay),
    )
