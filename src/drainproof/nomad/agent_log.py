"""Finds panics, errors and warnings in an agent's log."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from drainproof.history.records import AgentNote

MAX_WARNINGS = 100

_LINE = re.compile(r"\s*(\d{4}-\d\d-\d\dT\S+) \[(\w+)\]\s+(.*)")
_PANIC = re.compile(r"^(panic|fatal error): |panic serving|panicked scheduler|: panic: ")


def notes(agent: str, log: str, since: float) -> Iterator[AgentNote]:
    """Every panic, and the first of each distinct warning or error."""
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
                at=at, agent=agent, what="panic", text="\n".join([text, *lines[number + 1 :][:12]])
            )
        elif level in ("WARN", "ERROR") and text not in seen and len(seen) < MAX_WARNINGS:
            seen.add(text)
            yield AgentNote(
                at=at, agent=agent, what="warning" if level == "WARN" else "error", text=text[:500]
            )


def last_lines(log: str, count: int = 12) -> str:
    return (
        "\n".join(f"    {line.strip()}" for line in log.strip().splitlines()[-count:])
        or "    (it logged nothing)"
    )
