"""report.html: one file that needs no other, made one history at a time."""

import hashlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jinja2
import msgspec

from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import Action, AgentNote
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding
from drainproof.judging.results import Result
from drainproof.report import patch, picture, terminal, words
from drainproof.report.matrix import STATUSES, Cell, Matrix, column_key, tally
from drainproof.report.nights import Nights

NAME = "report.html"

_OPEN = 12  # results in trouble that are unfolded from the start
_MAX_WARNINGS = 30
_QUIET = ("passed", "skipped")
_SIGNS = {"passed": "✓", "failed": "✕", "flaky": "≈", "known": "!", "skipped": "-", "inconclusive": "?"}


class Banner(NamedTuple):
    """A verdict on the whole run, such as the gate's."""

    status: str
    headline: str
    sections: dict[str, list[str]]


class _Event(NamedTuple):
    number: int
    seconds: float
    text: str


class _Case(NamedTuple):
    finding: Finding
    message: str
    events: list[_Event]


@dataclass
class _Details:
    """What a result's history adds to it."""

    broken: list[tuple[list[_Case], int]] = field(default_factory=list)  # with how many more are alike
    picture: str = ""
    zero: str = ""
    warnings: list[tuple[float, AgentNote, int]] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    missing: str = ""


@cache
def template(name: str = NAME) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("drainproof.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for other in templates.list_templates():  # compiles what the page includes, too
        templates.get_template(other)
    return templates.get_template(name)


def render(
    matrix: Matrix, folder: Path, banner: Banner | None = None, nights: Nights | None = None
) -> Iterator[str]:
    cells = sorted(matrix.cells, key=_rank)
    entries = [(cell, result) for cell in cells for result in _worst_first(cell)]
    troubled = [result for _, result in entries if result.ran and result.judgement.outcome not in _QUIET]
    counts = Counter(cell.status for cell in cells)
    return template().generate(
        matrix=matrix,
        run=matrix.run,
        banner=banner,
        nights=nights,
        tally=tally(matrix.run.results),
        date=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(matrix.run.started_at)),
        counts={status: counts[status] for status in STATUSES},
        scenarios=list(dict.fromkeys(cell.scenario for cell in cells)),
        entries=entries,
        unfolded={_anchor(result) for result in troubled[:_OPEN]},
        signs=_SIGNS,
        anchor=_anchor,
        worst_first=_worst_first,
        story_of=partial(_details, folder),
        link=lambda result, name: "./" + quote(f"{result.folder}/{name}"),
        words=words,
        patch_words=patch,
    )


def _rank(cell: Cell) -> int:
    """Trouble goes first, and the rest stays in order of name."""
    return len(STATUSES) if cell.status in _QUIET else STATUSES.index(cell.status)


def _worst_first(cell: Cell) -> list[Result]:
    return sorted(cell.results, key=lambda result: STATUSES.index(result.judgement.outcome))


def _anchor(result: Result) -> str:
    key = result.scenario, column_key(result), result.attempt
    return "r" + hashlib.sha256(repr(key).encode()).hexdigest()[:12]


def _details(folder: Path, result: Result) -> _Details:
    if not result.folder:
        return _Details()
    place = (folder / result.folder).resolve()
    try:
        timeline = Timeline(History.load(place / file.NAME))
    except BadInput as error:
        return _Details(missing=str(error))

    details = _Details(zero=words.zero_name(timeline), warnings=_warnings(timeline))
    details.files = [file.NAME, *sorted(log.name for log in place.glob("*.log"))]
    zero, numbers, proofs = words.zero(timeline), dict[bytes, int](), []
    for group in words.alike(result.judgement.findings):
        cases = []
        for finding in group[: terminal.SHOWN]:
            numbered = [
                (numbers.setdefault(msgspec.json.encode(record), len(numbers) + 1), record)
                for record in finding.evidence[: terminal.MAX_EVENTS]
            ]
            proofs.append(picture.Proof(finding.signature, numbered))
            events = [_Event(n, record.at - zero, words.describe(record, timeline)) for n, record in numbered]
            cases.append(_Case(finding, words.relative(finding.message, timeline), events))
        details.broken.append((cases, len(group) - len(cases)))
    if timeline.nodes:
        details.picture = picture.draw(timeline, proofs)
    return details


def _warnings(timeline: Timeline) -> list[tuple[float, AgentNote, int]]:
    """The first of each kind with their number, the gravest first. Warnings of the start are left out."""
    began = next((action.at for action in timeline.all(Action)), 0)
    kinds: dict[tuple[str, str], list[AgentNote]] = defaultdict(list)
    for note in timeline.all(AgentNote):
        if note.at >= began or note.what != "warning":
            kinds[note.agent, note.text.partition("=")[0]].append(note)
    gravity = ("panic", "exit", "race", "error", "warning")
    gravest = sorted(kinds.values(), key=lambda notes: gravity.index(notes[0].what))[:_MAX_WARNINGS]
    return [(notes[0].at - words.zero(timeline), notes[0], len(notes)) for notes in gravest]
