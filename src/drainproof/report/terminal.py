"""The words for a failure, and the closing summary."""

from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Literal, NamedTuple

from drainproof.history.timeline import Timeline
from drainproof.judging.availability import Availability
from drainproof.judging.findings import Finding, Judgement
from drainproof.report import patch, words
from drainproof.report.matrix import Matrix, tally
from drainproof.report.nights import Nights

SHOWN = 2  # findings with one signature
MAX_EVENTS = 12


class Line(NamedTuple):
    text: str
    colour: Literal["red", "green", "yellow"] | None = None


def explain(judgement: Judgement, timeline: Timeline) -> str:
    """Each broken promise with the events that prove it, then whatever left the run in doubt."""
    parts = ["\n".join(_explain_alike(group, timeline)) for group in words.alike(judgement.findings)]
    if judgement.cut_short:
        parts.append(f"Cut short by a known issue: {judgement.cut_short}")
    if judgement.reason:
        parts.append(f"Inconclusive: {judgement.reason}")
    text = "\n\n".join(parts)
    readable = words.relative(text, timeline)
    if readable != text or any(finding.evidence for finding in judgement.findings):
        readable += f"\n\nTimes count from {words.zero_name(timeline)}."
    return readable


def availability(groups: Sequence[Availability]) -> Iterator[str]:
    width = max((len(group.name) for group in groups), default=0) + 10
    if groups:
        yield f"{'Task group':<{width}}Count  Fewest serving   Outage"
    for group in groups:
        figures = f"{group.count:>5}{group.fewest_serving:>16}{group.outage:>7.1f} s"
        yield f"{group.name:<{width}}{figures}{', and still down' if group.stays_down else ''}"


def what_was_missing(timeline: Timeline) -> str:
    """Why a pass shows less than it seems to."""
    return "" if any(drain.end for drain in timeline.drains) else "no drain came to an end in it"


def _explain_alike(group: list[Finding], timeline: Timeline) -> Iterator[str]:
    known = f" [known issue {' and '.join(group[0].known_issues)}]" if group[0].known_issue else ""
    yield words.title(group[0]) + known
    for finding in group[:SHOWN]:
        yield from (indent(text, "  ") for text in (finding.location, finding.message) if text)
        for record in finding.evidence[:MAX_EVENTS]:
            yield f"  {record.at - words.zero(timeline):+8.2f} s  {words.describe(record, timeline)}"
        if more := finding.evidence[MAX_EVENTS:]:
            yield f"    and {len(more)} more event(s)"
    if len(group) > SHOWN:
        yield f"  and {len(group) - SHOWN} more like this"


def trends(nights: Nights) -> Iterator[str]:
    """A line for each uneventful scenario, and then the others in full. A single night has none."""
    for trend in sorted(nights.trends, key=lambda trend: (bool(trend.changes), not trend.is_quiet)):
        name = trend.scenario + (f" on {trend.label}" if nights.has_several_lineages else "")
        if trend.is_quiet:
            figures = f"flakes: {trend.flake_rate}; drain time: {trend.drain_time}"
            yield f"{name}: always {trend.outcome}; {figures}"
            continue
        yield name
        yield from (f"  changed: {change}" for change in trend.changes or ["no"])
        yield from (f"  flakes: {trend.flake_rate}", f"  drain time: {trend.drain_time}")
    if nights.trends:
        yield f"{nights.headline}.\n"


def summary(matrix: Matrix) -> Iterator[Line]:
    """What matters most comes last, where the eye is."""
    for found in matrix.run.coverage:
        reached = f"{len(found.unreached)} function(s) that bear on drains never ran; the report lists them"
        yield Line(f"Coverage of Nomad {found.version}: {found.problem or reached}")
    for reason, count in matrix.skips().most_common():
        yield Line(f"Skipped {count}: {reason}")
    for sighting in sorted(matrix.sightings(), key=lambda sighting: not sighting.seen):
        fixed = not (sighting.seen or sighting.issue.racy)
        yield Line(f"{sighting.headline}.", "green" if fixed else None if sighting.seen else "yellow")
        if sighting.issue.summary:
            yield Line(f"  {sighting.issue.summary}")
    for cell in matrix.cells:
        if issues := {i for r in cell.results if r.judgement.cut_short for i in r.judgement.known_issues}:
            where = f" on {cell.column.label}" if len(matrix.columns) > 1 else ""
            yield Line(f"Cut short by {', '.join(sorted(issues))}: {cell.scenario}{where}")
    yield from (Line(*line) for line in (patch.summary(matrix.run.patch) if matrix.run.patch else ()))
    yield from _cells(matrix)
    for problem in matrix.run.problems:
        yield Line(f"Incomplete: {problem}", "red")
    if len(matrix.columns) > 1:
        width = max(len(column.label) for column in matrix.columns)
        yield from (Line(f"{column.label:<{width}}  {tally(column.results)}") for column in matrix.columns)
    yield from (Line(sentence, "red") for sentence in matrix.untested())
    flaky = sum(cell.status == "flaky" for cell in matrix.cells)
    yield Line(tally(matrix.run.results) + (f"; {flaky} scenario(s) flaky" if flaky else ""))


def _cells(matrix: Matrix) -> Iterator[Line]:
    """A line for each scenario in trouble, and a rate for each that was repeated."""
    for status in "passed", "known", "inconclusive", "flaky", "failed":
        for cell in matrix.cells:
            repeated, trouble = len(cell.results) > 1, status not in ("passed", "known")
            if cell.status != status or not (repeated or trouble) or not any(r.ran for r in cell.results):
                continue
            where = f" on {cell.column.label}" if len(matrix.columns) > 1 else ""
            rate = f": {cell.rate}" if repeated else ""
            yield Line(f"{status}: {cell.scenario}{where}{rate}", "red" if trouble else None)
            gists = dict.fromkeys(words.gist(result.judgement) for result in cell.results if trouble)
            yield from (Line(f"  {gist}") for gist in list(filter(None, gists))[:SHOWN])
