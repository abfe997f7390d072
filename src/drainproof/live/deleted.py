"""Work that Nomad has deleted from its records, and that may still run on a node."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from drainproof.history.records import JobKey
from drainproof.live.holders import Holder, out_of_reach
from drainproof.live.situation import Situation
from drainproof.model import stopping
from drainproof.model.timers import CLIENT_ACTS
from drainproof.nomad.api import decode
from drainproof.nomad.visiting import replay
from drainproof.nomad.visiting.purges import Purge, Traces
from drainproof.nomad.visiting.replay import Replay
from drainproof.nomad.visiting.survey import Resident


class _Doubt(NamedTuple):
    at: float  # when the tasks were told to stop, at the latest
    seconds: float | None  # that they take, if that is known


class Deleted:
    """Of one node. It keeps what it has seen, since Nomad's traces of a deletion do not last.

    `longest_stop` is how long a task takes to stop, where nothing is left to say.
    """

    def __init__(self, longest_stop: float) -> None:
        self.knows_all = False  # that ever ran on the node
        self._longest_stop = longest_stop
        self._listed: dict[str, Resident] = {}
        self._gone: dict[str, Resident] = {}  # each with the latest time of its stop as `modified_at`
        self._doubts: dict[tuple[str, int], _Doubt] = {}

    @property
    def residents(self) -> list[Resident]:
        return sorted(self._gone.values(), key=lambda resident: resident.state.modified_at)

    def stop_takes(self, resident: Resident) -> float:
        """At the most, also where its job sets no limit."""
        bounded = resident.group and stopping.is_bounded(resident.group)
        return resident.longest_stop if bounded else max(resident.longest_stop, self._longest_stop)

    def compare(self, here: Situation) -> None:
        """With the node's allocations at the last look."""
        before, self._listed = self._listed, {resident.state.id: resident for resident in here.residents}
        self._gone |= {name: _stopped(resident, here.now) for name, resident in before.items()}
        self._gone = {name: resident for name, resident in self._gone.items() if name not in self._listed}

    def search(self, here: Situation) -> None:
        events = replay.read(here.survey, here.machine)
        traces = Traces(here.survey, here.machine, events)
        purges = traces.purges()
        purged_at = {purge.job: purge.at for purge in sorted(purges, key=lambda purge: purge.at)}
        for name, data in events.allocations.items():
            known = self._listed.get(name) or self._gone.get(name)
            if not known or (name in self._gone and known.state.index < data["ModifyIndex"]):
                resident = Resident.of(data, _slowest_version(here, events, data))
                self._gone[name] = _stopped(resident, purged_at.get(resident.state.job_key, here.now))
        for purge in purges:
            cause = f"{'/'.join(purge.job)} was purged, and Nomad no longer knows whether it ran here"
            self._doubts.setdefault((cause, purge.index), _Doubt(purge.at, self._stop_of(purge, events)))
        lost = {
            "a forced collection has deleted Nomad's records, which may be of work that still stops here": (
                traces.collection()
            ),
            "a namespace was deleted, and Nomad hides what became of its work": traces.deleted_namespace(),
        }
        for cause, at in lost.items():
            if at:
                self._doubts.setdefault((cause, 0), _Doubt(at, None))
        whole = events.first_index <= here.machine.created_index
        self.knows_all = whole or (traces.is_young and not self._doubts)

    def _stop_of(self, purge: Purge, events: Replay) -> float | None:
        """How long those of its allocations take that the buffer does not name."""
        versions = [job for job in events.jobs[purge.job] if job["CreateIndex"] < purge.index]
        if not versions:
            return None
        if max(job["CreateIndex"] for job in versions) >= events.first_index:
            return -math.inf
        jobs = [decode.job(job, 0, 0) for job in versions]
        if not all(stopping.is_bounded(group) for job in jobs for group in job.groups.values()):
            return None
        one = max((stopping.longest(group) for job in jobs for group in job.groups.values()), default=0)
        in_turn = max(sum(g.count * stopping.longest(g) for g in job.groups.values()) for job in jobs)
        return max(one, min(in_turn, self._longest_stop))

    def holders(self, here: Situation) -> Iterator[Holder]:
        running = [resident for resident in self.residents if resident.may_run(here.now)]
        recent = [r for r in running if here.now < r.state.modified_at + self._longest_stop]
        if recent and (why := here.survey.why_unreachable(here.node.id)):
            yield from (out_of_reach(why, resident.state) for resident in recent)
            running = [resident for resident in running if resident not in recent]
        # A client stops deleted allocations a few at a time (gc_parallel_destroys), so at worst in turn.
        all_ended_at = 0.0
        for resident in running:
            all_ended_at = (
                max(all_ended_at, _heard_at(here, resident.state.modified_at)) + resident.longest_stop
            )
        yield from filter(None, (self._holder(here, resident, all_ended_at) for resident in running))

        for (cause, _), (at, seconds) in self._doubts.items():
            told_at = _heard_at(here, min(at, here.drained_at or at))
            if seconds is None:
                if here.now < (until := told_at + self._longest_stop):
                    yield Holder("stopping", cause, ends=_unless_told(here, until), weight="doubt")
            elif here.now < (until := told_at + seconds):
                yield Holder("stopping", cause, ends=f"Its tasks end {here.within(until)}", weight="doubt")

    def _holder(self, here: Situation, resident: Resident, all_ended_at: float) -> Holder | None:
        state, group = resident.state, resident.group
        told_at = _heard_at(here, state.modified_at)
        cause = "Nomad deleted it before it had ended, and will not hear when it does"
        sure = group and here.now < told_at + stopping.longest(group)
        if not (group and stopping.is_bounded(group)):
            cause += ". Nothing limits its poststop task" if group else ". Its job's delays are gone too"
            until = max(all_ended_at, told_at + self._longest_stop)
            ends = _unless_told(here, until)
        else:
            until, ends = all_ended_at, f"It is killed {here.within(all_ended_at)}"
        if here.now >= until:
            return None
        return Holder("stopping", cause, state, ends, weight="certain" if sure else "doubt")


def _stopped(resident: Resident, deleted_at: float) -> Resident:
    state = resident.state
    at = max(state.modified_at, deleted_at) if state.live else state.modified_at
    return replace(resident, state=structs.replace(state, modified_at=at), next_id="")


def _slowest_version(here: Situation, events: Replay, allocation: decode.Json) -> decode.Json:
    """An event does not say which version of its job an allocation runs."""
    key: JobKey = allocation["Namespace"], allocation["JobID"]
    versions = [*events.jobs[key], *here.survey.versions_of(key)]

    def slowness(job: decode.Json) -> tuple[bool, float]:
        group = decode.job(job, 0, 0).groups.get(allocation["TaskGroup"])
        return (not stopping.is_bounded(group), stopping.longest(group)) if group else (False, -1)

    unknown = {"Namespace": key[0], "ID": key[1], "Type": "service", "TaskGroups": []}
    older = (job for job in versions if job["CreateIndex"] <= allocation["CreateIndex"])
    return max(older, key=slowness, default=unknown)


def _heard_at(here: Situation, told_at: float) -> float:
    """A client that was away hears of a stop when it is back."""
    return max(told_at, here.machine.came_back_at) + CLIENT_ACTS


def _unless_told(here: Situation, until: float) -> str:
    return (
        f"The doubt ends {here.within(until)}. To settle it sooner, look at the machine's processes, "
        "or give --longest-stop the longest that any of your tasks takes to stop"
    )
