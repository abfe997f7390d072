"""What `watch` prints while it records."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from drainproof.errors import DrainproofError
from drainproof.history.records import Allocation, Gap, NodeState, Record
from drainproof.judging.known_issues import KnownIssue
from drainproof.live import why
from drainproof.live.recording import Recording
from drainproof.nomad.visiting.survey import Survey
from drainproof.report import words

_IDLE = 10.0  # after which it says what the drains are waiting for


class Progress:
    def __init__(self, survey: Survey, issues: Sequence[KnownIssue], say: Callable[[str], None]) -> None:
        self._inquiry, self._print = why.Inquiry(survey, issues), say
        self._recording: Recording | None = None
        self._said: dict[str, str] = {}
        self._explain_at: float | None = None

    def __call__(self, recording: Recording, record: Record | None) -> None:
        if recording is not self._recording:
            self._recording, self._said = recording, {}
        match record:
            case NodeState() if record.id in recording.joined:
                self._say(record.id, record.at, f"{record.name} {words.node_state(record)}")
            case Allocation():
                node = recording.nodes[record.node_id].name
                space = f"{record.namespace}/" if record.namespace != "default" else ""
                line = f"{space}{record.name} ({record.id[:8]}) on {node} {_state(record)}"
                if record.found:
                    self._said[record.id] = line
                self._say(record.id, record.at, line)
            case Gap():
                self._say("", record.at, f"events were missed: {record.reason}")
            case None if self._explain_at and time.time() > self._explain_at:
                self._explain_at = None
                self._explain(recording)

    def _say(self, subject: str, at: float, line: str) -> None:
        if self._said.get(subject) != line:
            self._said[subject], self._explain_at = line, time.time() + _IDLE
            self._print(f"{time.strftime('%H:%M:%S', time.localtime(at))} {line}")

    def _explain(self, recording: Recording) -> None:
        for node in [node for node in recording.nodes.values() if node.drain]:
            with suppress(DrainproofError):
                for line in self._inquiry.ask(node.id).lines():
                    self._print(" " * 9 + line)


def _state(state: Allocation) -> str:
    if state.ended:
        return f"ended as {state.status}"
    if not state.live:
        return "was told to stop"
    if state.marked:
        return "was stopped by hand" if state.by_hand else "was marked for migration"
    return f"is {state.status if state.healthy is None else 'healthy' if state.healthy else 'unhealthy'}"
