"""Allocations that Nomad has deleted while their tasks may still run, as a purge or a collection does.

Nothing lists those. A purge leaves an evaluation, and the event stream's buffer may still hold the rest.
"""

import threading
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from drainproof.history.records import JobKey
from drainproof.nomad import decode
from drainproof.nomad.stream import EventStream
from drainproof.nomad.survey import Resident, Survey, in_parallel
from drainproof.nomad.transport import when_not_busy

LOOK_BACK = 600.0
_REPLAY = 0.5  # for a buffer to arrive: nothing marks its end


class Purge(NamedTuple):
    job: JobKey
    at: float


@dataclass
class Replay:
    """What the buffer holds of jobs, and of one node's allocations."""

    first_index: float = float("inf")
    jobs: dict[JobKey, decode.Json] = field(default_factory=dict)
    allocations: dict[str, decode.Json] = field(default_factory=dict)

    def residents(self, survey: Survey, listed: set[str]) -> list[Resident]:
        """Those that are no longer listed, as their last events showed them."""
        found = []
        for data in (data for name, data in self.allocations.items() if name not in listed):
            key = data["Namespace"], data["JobID"]
            if job := self.jobs.get(key) or survey.http.find("job", key[1], namespace=key[0]):
                found.append(replace(Resident.of(data, job), next_id=""))
        return found

    def holds_all_of(self, key: JobKey) -> bool:
        return key in self.jobs and self.jobs[key]["CreateIndex"] >= self.first_index

    def longest_stop(self, key: JobKey) -> float | None:
        if key not in self.jobs:
            return None
        return max((g.longest_stop for g in decode.job(self.jobs[key], 0, 0).groups.values()), default=0)


def recent(survey: Survey) -> list[Purge]:
    since, stops = survey.now() - LOOK_BACK, dict[JobKey, float]()
    terms = {"filter": 'TriggeredBy == "job-deregister"', "reverse": "true"}
    for evaluation in survey.http.all("evaluations", namespace="*", **terms):
        if (at := decode.seconds(evaluation["CreateTime"])) < since:
            break
        if evaluation["TriggeredBy"] == "job-deregister":
            stops.setdefault((evaluation["Namespace"], evaluation["JobID"]), at)
    jobs = zip(stops.items(), in_parallel(survey.job, stops), strict=True)
    # One that has been registered again since begins at version 0.
    return [Purge(*stop) for stop, job in jobs if not job or (job.version == 0 and not job.stopped)]


def replay(survey: Survey, node_id: str) -> Replay:
    endpoint, found = replace(survey.http.locate(), namespace=""), Replay()
    stream = when_not_busy(lambda: EventStream(endpoint, 1, ("Job", "Allocation")))
    timer = threading.Timer(_REPLAY, stream.interrupt)
    timer.start()
    for _, frame in stream:
        found.first_index = min(found.first_index, frame.index)
        for payload in (event.get("Payload") or {} for event in frame.raw):
            if job := payload.get("Job"):
                found.jobs[job["Namespace"], job["ID"]] = job
            elif (data := payload.get("Allocation")) and data["NodeID"] == node_id:
                found.allocations[data["ID"]] = data
    timer.cancel()
    return found
