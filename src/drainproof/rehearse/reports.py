"""An answer as a table for the terminal, as a step summary, and as the files of a report."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from textwrap import wrap
from xml.etree.ElementTree import Element, SubElement

from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.records import Allocation, Event, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues
from drainproof.rehearse.answer import DrainForecast, Forecast
from drainproof.rehearse.findings import ADVICE, Finding
from drainproof.rehearse.rows import Row
from drainproof.report import junit, markdown, page, picture, terminal, words
from drainproof.support import files
from drainproof.support.durations import in_words

NAME = "rehearsal.json"
LOG = "server.log"

_COLUMNS = "Task group", "Count", "Fewest serving", "Outage", "Findings"
_MAX_DRAWN = 400  # allocations
_MAX_ROWS = 200  # in a step summary
_WIDTH = 100


def headline(answer: Forecast) -> str:
    touched = [row for row in answer.rows if row.touched]
    hurt = sum(bool(row.counted) for row in touched)
    if answer.verdict == "inconclusive":
        return "INCONCLUSIVE: what could not be modelled or judged may change the answer."
    if answer.verdict == "unsafe":
        return (
            f"UNSAFE: {hurt} of {len(touched)} task group(s) would be hurt."
            if hurt
            else "UNSAFE: Nomad has a bug that this drain meets."
        )
    allowed = sum(finding.name != ADVICE for row in touched for finding in row.answer.findings)
    down = sum(bool(row.answer.outage_seconds) for row in touched)
    return (
        f"SAFE: none of {len(touched)} task group(s) would be hurt"
        + (" beyond its budget" if down and any(row.budget.source for row in touched) else "")
        + (f", but for {allowed} allowed finding(s)" if allowed else "")
        + "."
    )


def table(answer: Forecast) -> list[tuple[str, ...]]:
    return [
        (
            row.name,
            str(row.answer.count),
            str(row.answer.fewest_serving),
            _outage(row),
            ", ".join(_label(row, f) for f in row.answer.findings),
        )
        for row in _shown(answer)
    ]


def sections(answer: Forecast) -> dict[str, list[str]]:
    """All but the findings, which each kind of report sets out in its own way."""
    untouched = len(answer.rows) - len(_shown(answer))
    every = {
        "Drains": [_drain(drain) for drain in answer.drains],
        "Bugs of Nomad's that this drain meets": list(bugs(answer)),
        "Not judged": answer.judgement.reason.splitlines(),
        "Not modelled": [
            f"{omission}{' (this may change the answer)' if omission.decisive else ''}"
            for omission in answer.omissions
        ],
        "Assumed": answer.assumptions,
        "Not touched": [f"{untouched} other task group(s)"] if untouched else [],
    }
    return {title: items for title, items in every.items() if items}


def bugs(answer: Forecast) -> Iterator[str]:
    for first, *_ in words.alike(answer.judgement.findings):
        known = " ".join(f"known issue {name}: {_summaries()[name]}" for name in first.known_issues)
        yield f"{known or words.title(first) + '.'} Here, {words.relative(first.message, answer.timeline)}."


def for_terminal(answer: Forecast) -> Iterator[str]:
    rows = [_COLUMNS, *table(answer)]
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    for name, *figures, found in rows if rows[1:] else ():
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), found]).rstrip()
    parts = {
        row.name: [f"{_label(row, f)}: {f.message}" for f in row.answer.findings] for row in _shown(answer)
    }
    for title, items in (*parts.items(), *sections(answer).items()):
        yield from (["", title] if items else [])
        for item in items:
            yield from wrap(
                item,
                _WIDTH,
                initial_indent="  ",
                subsequent_indent="    ",
                break_on_hyphens=False,
                break_long_words=False,
            )
    yield from ("", headline(answer))


def _with_files(answer: Forecast) -> dict[str, list[str]]:
    """The terminal has shown those before the rehearsal."""
    read = list(answer.reading.lines())
    return sections(answer) | ({"Files": read} if read else {})


def step_summary(answer: Forecast) -> str:
    rows = [f"| {' | '.join(map(markdown.escape, row))} |" for row in table(answer)[:_MAX_ROWS]]
    lines = [
        f"## drainproof rehearse: {headline(answer)}",
        "",
        f"| {' | '.join(_COLUMNS)} |",
        "|---|--:|--:|--:|---|",
        *rows,
    ]
    for title, items in ({"Findings": _findings(answer)} | _with_files(answer)).items():
        lines += markdown.section(title, items)
    return "\n".join(lines)


def publish(answer: Forecast, log: str, folder: Path) -> Path:
    """Returns the path of the page."""
    timeline = answer.timeline
    History(timeline.header, timeline.records, timeline.end).save(folder / file.NAME)
    files.write(folder / LOG, [log])
    files.write(folder / NAME, [files.as_json(answer.as_document()), "\n"])
    files.write(folder / junit.NAME, [junit.as_text(_junit(answer))])
    drawn = _where_it_happened(timeline)
    html = page.template("rehearsal.html").generate(
        headline=headline(answer),
        status={"safe": "passed", "unsafe": "failed"}.get(answer.verdict, "inconclusive"),
        version=timeline.header.nomad_version,
        columns=_COLUMNS,
        rows=zip(_shown(answer), table(answer), strict=True),
        label=_label,
        sections=_with_files(answer),
        evidence=terminal.explain(answer.judgement, timeline),
        story={
            "picture": picture.draw(drawn) if len(drawn.lives) <= _MAX_DRAWN else "",
            "zero": words.zero_name(timeline),
        },
        files=[file.NAME, NAME, LOG],
    )
    files.write(folder / page.NAME, html)
    return folder / page.NAME


def _junit(answer: Forecast) -> Element:
    root = Element("testsuites", name="drainproof")
    suite = SubElement(root, "testsuite", name="rehearse")
    for row in _shown(answer):
        case = SubElement(suite, "testcase", classname="rehearse", name=row.name, time="0")
        doubted = any(omission.decisive and omission.job == row.job for omission in answer.omissions)
        if row.counted:
            detail = SubElement(
                case, "error" if doubted else "failure", message=", ".join(f.name for f in row.counted)
            )
            detail.text = "\n".join(f"{finding.name}: {finding.message}" for finding in row.counted)
    case = SubElement(suite, "testcase", classname="rehearse", name="the drain is safe", time="0")
    if tag := {"unsafe": "failure", "inconclusive": "error"}.get(answer.verdict):
        SubElement(case, tag, type=answer.verdict, message=headline(answer)).text = "\n".join(
            for_terminal(answer)
        )
    return root


def _where_it_happened(timeline: Timeline) -> Timeline:
    """Without the nodes on which nothing changed."""
    changes = (record for record in timeline.records if isinstance(record, Event) and not record.found)
    nodes = {_node_of(record) for record in changes}
    return Timeline(
        History(timeline.header, [r for r in timeline.records if _node_of(r) in nodes | {None}], timeline.end)
    )


def _node_of(record: object) -> str | None:
    return (
        record.node_id
        if isinstance(record, Allocation)
        else record.id
        if isinstance(record, NodeState)
        else None
    )


def _shown(answer: Forecast) -> list[Row]:
    return sorted((row for row in answer.rows if row.touched), key=lambda row: not row.counted)


def _findings(answer: Forecast) -> list[str]:
    return [
        f"{row.name}, {_label(row, f)}: {f.message}" for row in _shown(answer) for f in row.answer.findings
    ]


def _label(row: Row, finding: Finding) -> str:
    return finding.name + (
        "" if finding in row.counted else " (advice)" if finding.name == ADVICE else " (allowed)"
    )


def _outage(row: Row) -> str:
    return "no end" if row.stays_down else f"{row.answer.outage_seconds:.1f} s"


def _drain(drain: DrainForecast) -> str:
    if drain.seconds is None:
        return f"{drain.node}: never ends"
    return f"{drain.node}: {in_words(drain.seconds)}" + (
        ", and needed its deadline" if drain.deadline_reached else ""
    )


@cache
def _summaries() -> dict[str, str]:
    return {issue.id: issue.summary for issue in known_issues.bundled()}
