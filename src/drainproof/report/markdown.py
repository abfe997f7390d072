"""The summary that GitHub Actions shows on a run's page."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from drainproof.judging.findings import OUTCOMES
from drainproof.report import patch, words
from drainproof.report.matrix import Matrix, tally
from drainproof.report.nights import Nights
from drainproof.support import redaction

VARIABLE = "GITHUB_STEP_SUMMARY"

# GitHub drops a summary of more than 1 MiB.
_MAX_ITEMS = 50
_MAX_ROWS = 250
_MAX_TEXT = 800
_MAX_LINES = 12


def append(text: str) -> None:
    """Other steps write to this file too. A summary that cannot be written changes no verdict."""
    if path := os.environ.get(VARIABLE):
        try:
            with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{redaction.scrub(text)}\n\n")
        except OSError as error:
            print(f"drainproof: cannot write {VARIABLE} to {path}: {error.strerror}", file=sys.stderr)


def escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#$@!]", r"\\\g<0>", " ".join(text.split())[:_MAX_TEXT])


def section(title: str, items: list[str]) -> list[str]:
    more = [f"and {len(items) - _MAX_ITEMS} more"] if len(items) > _MAX_ITEMS else []
    return ["", f"### {title}", *map(_item, items[:_MAX_ITEMS] + more)] if items else []


def _item(text: str) -> str:
    """It keeps its lines. What leads a line could start a heading or a list, so they stay one paragraph."""
    return "- " + "<br>".join(map(escape, text.splitlines()[:_MAX_LINES]))


def render(matrix: Matrix) -> str:
    sightings = matrix.sightings()
    lines = [f"## drainproof: {tally(matrix.run.results)}", "", *_table(matrix)]
    lines += section("The run is incomplete", [*matrix.run.problems, *matrix.untested()])
    for status in "failed", "flaky", "inconclusive":
        lines += section(status.capitalize(), list(_troubles(matrix, status)))
    for title, seen in ("Did not reproduce", False), ("Known issues", True):
        lines += section(
            title, [f"{s.headline}. {s.issue.summary}" for s in sightings if bool(s.seen) == seen]
        )
    lines += section("Skipped", [f"{count}: {reason}" for reason, count in matrix.skips().most_common()])
    lines += section("The patch", patch.items(matrix.run.patch) if matrix.run.patch else [])
    lines += section("Narrowed by", list(matrix.run.narrowed_by))
    if len(shards := matrix.run.shards) == 1:
        lines += ["", f"This is shard {shards[0].index} of {shards[0].count}."]
    return "\n".join(lines)


def trends(nights: Nights) -> Iterator[str]:
    """The lines of a table with a row for each scenario, or none for a single night."""
    if not nights.trends:
        return
    yield from ("", f"### {nights.headline}", "", "| Scenario | Nomad | Changed | Flakes | Drain time |")
    yield "|---|---|---|---|---|"
    for trend in nights.trends[:_MAX_ROWS]:
        changed = ". Then ".join(trend.changes) or "no"
        cells = [trend.scenario, trend.label, changed, trend.flake_rate, trend.drain_time]
        yield f"| {' | '.join(map(escape, cells))} |"
    if rest := nights.trends[_MAX_ROWS:]:
        yield from (
            "",
            f"report.html has {len(rest)} more, {sum(t.is_quiet for t in rest)} of them uneventful.",
        )


def _table(matrix: Matrix) -> Iterator[str]:
    yield f"| Nomad | SHA-256 | {' | '.join(OUTCOMES)} |"
    yield "|---|---|" + "--:|" * len(OUTCOMES)
    for column in matrix.columns:
        counts = Counter(result.judgement.outcome for result in column.results)
        cells = [column.label, column.build.sha256[:12], *(str(counts[outcome]) for outcome in OUTCOMES)]
        yield f"| {' | '.join(map(escape, cells))} |"


def _troubles(matrix: Matrix, status: str) -> Iterator[str]:
    for cell in matrix.cells:
        if cell.status == status:
            gist = next(filter(None, (words.gist(result.judgement) for result in cell.results)), "")
            rate = f" ({cell.rate})" if len(cell.results) > 1 else ""
            yield f"{cell.scenario} on {cell.column.label}{rate}: {gist}"
