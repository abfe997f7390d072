import re
from collections.abc import Iterator
from typing import NamedTuple

from drainproof.history.records import AgentNote
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import Observation, Violation, rule

_ACCESS = re.compile(
    r"^(?:Previous )?(?:atomic )?(read|write) at .*\n(?:  .*\n?)+", re.MULTILINE | re.IGNORECASE
)
_FRAME = re.compile(r"^  (\S+)\(.*\)\n +(\S+:\d+)", re.MULTILINE)


class Access(NamedTuple):
    """One side of a race. The innermost frame comes first."""

    text: str
    writes: bool
    functions: list[str]
    line: str


@rule("no-data-race", "no agent has a data race", needs_every_event=False, traits={"between": ()})
def no_data_race(timeline: Timeline) -> Iterator[Observation]:
    """Only a binary built with `-race` reports them. Each pair of places counts once, over all agents."""
    seen = set()
    for note in timeline.all(AgentNote):
        if note.what == "race":
            both = accesses(note)
            places = tuple(sorted((access.functions[0], access.line) for access in both))
            if places not in seen:
                seen.add(places)
                yield Violation(
                    f"{note.agent} had a data race between {' and '.join(line for _, line in places)}\n"
                    + ("".join(access.text for access in both) or note.text).rstrip(),
                    [note],
                    {"between": " and ".join(function for function, _ in places)},
                )


def accesses(note: AgentNote) -> list[Access]:
    return [_access(found[0], found[1].lower() == "write") for found in _ACCESS.finditer(note.text)][:2]


def _access(text: str, writes: bool) -> Access:
    """Without the frames of the runtime and of libraries, which only do the program's work for it."""
    frames = _FRAME.findall(text) or [("unknown", "unknown")]
    own = [
        (function, line)
        for function, line in frames
        if not function.startswith(("runtime.", "internal/", "reflect.")) and "@v" not in line
    ] or frames
    functions = [re.sub(r"[(*)]", "", function.rpartition("/")[2]) for function, _ in own]
    return Access(text, writes, functions, "/".join(own[0][1].split("/")[-2:]))
