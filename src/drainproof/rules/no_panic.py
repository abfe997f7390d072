from collections.abc import Iterator

from drainproof.history.timeline import Timeline
from drainproof.records import AgentNote
from drainproof.rules.base import HELD, Observation, Violation, rule


@rule("no-panic", "no agent panics or exits unasked", needs_every_event=False)
def no_panic(timeline: Timeline) -> Iterator[Observation]:
    """Not exercised on an attached cluster, whose logs and processes are out of reach."""
    if timeline.header.servers:
        yield HELD
    for note in timeline.all(AgentNote):
        if note.what in ("panic", "exit"):
            verb = "panicked" if note.what == "panic" else "ended unasked"
            yield Violation(f"{note.agent} {verb}: {note.text}", [note], {"what": note.what})
