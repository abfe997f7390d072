"""What the event stream's buffer still holds. No collection empties it, but it keeps only 100 frames."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from drainproof.history.records import JobKey
from drainproof.nomad.api.decode import Json
from drainproof.nomad.api.transport import when_not_busy
from drainproof.nomad.recording.stream import EventStream, Frame, NoStream
from drainproof.nomad.visiting.survey import Machine, Survey

_TOPICS = ("Node", "Job", "Allocation", "Evaluation")
# Nothing marks a buffer's end but silence, which must be longer while a known change has yet to come.
_PAUSE, _LONG_PAUSE = 0.25, 3.0


@dataclass
class Replay:
    first_index: float = math.inf  # it misses nothing from here on
    jobs: dict[JobKey, list[Json]] = field(default_factory=lambda: defaultdict(list))  # each version
    evaluations: dict[str, Json] = field(default_factory=dict)
    allocations: dict[str, Json] = field(default_factory=dict)  # of one node, as their last events had them

    def _take(self, frame: Frame, node_id: str) -> None:
        self.first_index = min(self.first_index, frame.index)
        for payload in (event.get("Payload") or {} for event in frame.raw):
            if job := payload.get("Job"):
                self.jobs[job["Namespace"], job["ID"]].append(job)
            elif evaluation := payload.get("Evaluation"):
                self.evaluations[evaluation["ID"]] = evaluation
            elif (allocation := payload.get("Allocation")) and allocation["NodeID"] == node_id:
                self.allocations[allocation["ID"]] = allocation


def read(survey: Survey, machine: Machine) -> Replay:
    """Empty if the servers keep no events."""
    endpoint, found = replace(survey.http.locate(), namespace=""), Replay()
    present = survey.index("nodes", "allocations", "evaluations")
    with suppress(NoStream):
        stream = when_not_busy(lambda: EventStream(endpoint, 1, _TOPICS, patience=_LONG_PAUSE))
        stream.end_after_silence(_LONG_PAUSE)
        for _, frame in stream:
            found._take(frame, machine.state.id)
            if frame.index > present:
                break
            if frame.index >= machine.state.index:
                stream.end_after_silence(_PAUSE)
        if stream.broke:
            raise stream.broke
    return found
