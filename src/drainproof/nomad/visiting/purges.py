"""The traces that Nomad leaves when it deletes allocations, whose tasks may then still run.

A purge deletes them at once. A forced collection deletes those that are stopping, and the traces of purges.
The client is no witness: it forgets such an allocation as soon as it hears of the deletion, and from then on
its metrics, its statistics and its count of allocations are those of an empty node.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from drainproof.history.records import JobKey
from drainproof.nomad.api import decode
from drainproof.nomad.api.decode import Json
from drainproof.nomad.visiting.replay import Replay
from drainproof.nomad.visiting.survey import Machine, Survey, in_parallel

KEPT = 3600.0  # for so long after its last change, only a forced collection deletes a record


@dataclass(frozen=True)
class Purge:
    job: JobKey
    index: int
    at: float


class Traces:
    """Of what was deleted since the node joined. `replay` must have been read already."""

    def __init__(self, survey: Survey, machine: Machine, replay: Replay) -> None:
        self._survey, self._http, self._machine, self._replay = survey, survey.http, machine, replay
        listed, self._index = survey.http.listing("evaluations", namespace="*")
        self._listed, self._replayed = _of_jobs(listed), _of_jobs(replay.evaluations.values())
        self._evaluations = list({e["ID"]: e for e in (*self._replayed, *self._listed)}.values())
        self._since = survey.now() - KEPT
        self._recent = [e for e in self._listed if decode.seconds(e["CreateTime"]) > self._since]
        self._recent_of = defaultdict[JobKey, list[Json]](list)
        for e in self._recent:
            self._recent_of[e["Namespace"], e["JobID"]].append(e)

    @property
    def is_young(self) -> bool:
        """For all that its events say, the node has had nothing collected by routine."""
        return all(event.at > self._since for event in self._machine.events)

    def purges(self) -> list[Purge]:
        stops = [
            Purge((e["Namespace"], e["JobID"]), e["CreateIndex"], decode.seconds(e["CreateTime"]))
            for e in self._evaluations
            if e["TriggeredBy"] == "job-deregister" and e["CreateIndex"] > self._machine.created_index
        ]
        return [stop for stop, gone in zip(stops, in_parallel(self._took_all, stops), strict=True) if gone]

    def _took_all(self, stop: Purge) -> bool:
        """A plain stop keeps the job. Before 1.7.7, a purge keeps its allocations."""
        job = self._http.find("job", stop.job[1], namespace=stop.job[0])
        if job and job["CreateIndex"] < stop.index:
            return False
        return all(listed.created_index > stop.index for listed in self._survey.allocations_of(stop.job))

    def deleted_namespace(self) -> float | None:
        """The latest time of that. Nomad then hides its events, and from most tokens its evaluations."""
        index = _deletion(*self._http.listing("namespaces"))
        return self._latest_time_of(index) if index > self._machine.created_index else None

    def collection(self) -> float | None:
        """If one was forced, the latest time at which it can have hidden a stop that the buffer lacks too."""
        if self._replay.first_index <= self._machine.created_index:
            return None
        before = self._oldest_spared()
        if any(index < before for index in self._signs(before)):
            return self._latest_time_of(min(before, self._replay.first_index, self._index))
        return None

    def _oldest_spared(self) -> float:
        """The index of an evaluation that a forced collection would have taken, so that none came after."""
        for e in sorted(self._recent, key=lambda e: e["CreateIndex"]):
            spent = e["Status"] == "complete" and e["Type"] != "batch"
            spent &= e["TriggeredBy"] in ("job-deregister", "deployment-watcher")
            if spent and not self._http.all("evaluation", e["ID"], "allocations", namespace=e["Namespace"]):
                return int(e["CreateIndex"])
        return math.inf

    def _signs(self, before: float) -> Iterator[int]:
        """Indexes at or after which Nomad deleted something that was too new for its routine."""
        listed = {e["ID"] for e in self._listed}
        for e in self._replayed:
            if e["ID"] not in listed and decode.seconds(e["CreateTime"]) > self._since:
                yield e["CreateIndex"]

        deployments, index = self._http.listing("deployments", namespace="*")
        deletions = _deletion(self._listed, self._index), _deletion(deployments, index)
        yield from (index for index in deletions if self.is_young and index > self._machine.created_index)

        yield from (d["CreateIndex"] for d in deployments if self._lost_its_last_evaluation(d))

        drain = self._machine.state.last_drain
        moves = [
            e
            for e in self._recent
            if e["TriggeredBy"] == "node-drain" and e["CreateIndex"] < before
            if drain and decode.seconds(e["CreateTime"]) >= drain.started_at
        ]
        yield from filter(None, in_parallel(self._lost_a_predecessor, moves))

    def _lost_its_last_evaluation(self, deployment: Json) -> bool:
        """One evaluation begins a deployment, and a later one finds it healthy."""
        first, last = deployment["CreateIndex"], deployment["ModifyIndex"]
        own = self._recent_of.get((deployment["Namespace"], deployment["JobID"]), [])
        groups = decode.deployed_groups(deployment)
        return (
            deployment["Status"] == "successful"
            and any(group.get("HealthyAllocs") for group in groups)
            and any(e["CreateIndex"] < first for e in own)
            and not any(e["CreateIndex"] <= last <= e["ModifyIndex"] for e in own)
        )

    def _lost_a_predecessor(self, evaluation: Json) -> int | None:
        namespace = evaluation["Namespace"]
        for stub in self._http.all("evaluation", evaluation["ID"], "allocations", namespace=namespace):
            new = self._survey.resident(stub["ID"], namespace)
            if new and new.state.previous_id and not self._survey.resident(new.state.previous_id, namespace):
                return int(evaluation["CreateIndex"])
        return None

    def _latest_time_of(self, index: float) -> float:
        """An index has no time of its own, but what came after it may."""
        dated = [(event.index, event.at) for event in self._machine.events]
        dated += [(e["CreateIndex"], decode.seconds(e["CreateTime"])) for e in self._evaluations]
        return min((at for later, at in dated if later >= index), default=self._survey.now())


def _of_jobs(evaluations: Iterable[Json]) -> list[Json]:
    """Nomad lists a collection of its own if a later one superseded it, with no time of creation."""
    return [e for e in evaluations if e["Type"] != "_core"]


def _deletion(entries: list[Json], index: int) -> int:
    """The index of a list's last change, if no entry is left to account for it. Otherwise 0."""
    return 0 if any(entry["ModifyIndex"] >= index for entry in entries) else index
