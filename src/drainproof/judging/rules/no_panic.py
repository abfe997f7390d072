import re
from collections.abc import Iterator

from drainproof.history.records import AgentNote
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule


@rule(
    "no-panic",
    "no agent panics or exits unasked",
    needs_every_event=False,
    traits={"what": ("panic", "exit"), "in": ()},
)
def no_panic(timeline: Timeline) -> Iterator[Observation]:
    """Not exercised on an attached cluster, whose logs and processes are out of reach."""
    if timeline.header.servers:
        yield HELD
    panicked = set()
    for note in timeline.all(AgentNote):
        if note.what == "panic":
            panicked.add(note.agent)
            yield Violation(
                f"{note.agent} panicked: {note.text}", [note], {"what": "panic", "in": _function(note)}
            )
        elif note.what == "exit" and note.agent not in panicked:
            yield Violation(f"{note.agent} ended unasked: {note.text}", [note], {"what": "exit"})


def _function(panic: AgentNote) -> str:
    """The innermost of Nomad's own functions in the stack trace."""
    frame = re.search(
        r"^(?:\s*\| )?github\.com/hashicorp/nomad/(?:\S*/)?(\S+)\(.*\)$", panic.text, re.MULTILINE
    )
    return re.sub(r"[(*)]", "", frame[1]) if frame else "unknown"
