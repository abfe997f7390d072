"""Finds panics, data races, errors and warnings in an agent's log."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from drainproof.history.records import AgentNote

MAX_WARNINGS = 100

_LINE = re.compile(r"\s*(\d{4}-\d\d-\d\dT\S+) \[(\w+)\]\s+(.*)")
_PANIC = re.compile(r"^(panic|fatal error): |panic serving|panicked scheduler|: panic: ")
_CONTINUATION = re.compile(r"  (\w+=$|\| )")  # of a value that has several lines
_RACE = "WARNING: DATA RACE"
_RACE_LINES = 200


def notes(agent: str, log: str, since: float) -> Iterator[AgentNote]:
    """Every panic and data race, and the first of each distinct warning or error."""
    at, seen = since, set[str]()
    lines = log.splitlines()
    for number, line in enumerate(lines):
        level, text = "", line
        if match := _LINE.match(line):
            stamp, level, text = match.groups()
            with suppress(ValueError):  # two processes wrote at once
                at = datetime.fromisoformat(stamp).timestamp()
        if _PANIC.search(text):
            yield AgentNote(
                at=at, agent=agent, what="panic", text="\n".join([text, *lines[number + 1 : number + 13]])
            )
        elif line == _RACE:
            report = takewhile(
                lambda later: not later.startswith("====="), lines[number : number + _RACE_LINES]
            )
            yield AgentNote(at=at, agent=agent, what="race", text="\n".join(report))
        elif level in ("WARN", "ERROR") and text not in seen and len(seen) < MAX_WARNINGS:
            seen.add(text)
            details = takewhile(_CONTINUATION.match, lines[number + 1 : number + 5])
            text = " ".join([text, *map(str.strip, details)])[:500]
            yield AgentNote(at=at, agent=agent, what="warning" if level == "WARN" else "error", text=text)


def last_lines(log: str, count: int = 12) -> str:
    return (
        "\n".join(f"    {line.strip()}" for line in log.strip().splitlines()[-count:])
        or "    (it logged nothing)"
    )
