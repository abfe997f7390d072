"""How far a drain would take each group down: by the likeliest guesses, or by the worst."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from drainproof.model import drainer, stopping
from drainproof.model.timers import BATCH, SOON
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.scheduling.room import GroupKey
from drainproof.ready.groups import Group
from drainproof.rehearse import paces
from drainproof.rehearse.times import Times
from drainproof.rehearse.timing import Timing
from drainproof.support.durations import in_words

_DOWNTIME = "how long the node will be away (--downtime)"
_STRANDED = "force or the deadline may stop the CSI plugin before its volume is released"


class Dip(NamedTuple):
    fewest_serving: int
    outage: float
    cause: str
    guesses: list[str]  # each with what would settle it


@dataclass(frozen=True)
class Drain:
    groups: Sequence[Group]  # all that would leave
    missing: Mapping[GroupKey, int]  # how many of those have to wait for their node
    request: DrainRequest
    times: Times
    overruns: str  # the known issue by which this version may exceed max_parallel, if any

    def dip(self, group: Group) -> Dip:
        slowest, timing = self.times.slowest, self._timings[group.key]
        staying, leaving = (group.serving(some, surely=slowest) for some in (group.staying, group.leaving))
        shaky = sorted(each.name for each in group.live if group.condition(each) == "shaky")
        guesses = [f"whether {name} serves, which has just crashed or is out of reach" for name in shaky[:1]]
        proven = any(each.job_version == group.raw["Version"] for each in (*staying, *leaving))

        spared = max(len(leaving) - group.at_once, 0)
        cause = f"{min(len(group.leaving), group.at_once)} of its {group.count} would move at once"
        if group.count == 1:
            cause = "its only allocation stops before the replacement starts"
        if spared and (unpaced := self._why_unpaced(group, proven)):
            spared, cause = 0, f"all {len(group.leaving)} there could be out at once, as {unpaced}"
            guesses += timing.guesses if slowest else []
        elif spared and slowest and self.overruns:
            spared = 0
            guesses.append(f"whether it meets {self.overruns} (close the node, and stop them one by one)")
        if not drainer.paces(group.state):
            spared, cause = 0, f"a drain stops all {len(group.leaving)} there"
        if (down := group.count - len(staying) - len(leaving)) > 0:
            cause += f", and {down} do(es) not serve even now"
        if fewest := len(staying) + spared:
            return Dip(fewest, 0.0, cause, guesses)

        if self._strands_a_volume(group):
            return Dip(0, math.inf, _STRANDED, guesses + timing.guesses)
        if not proven:
            return Dip(0, math.inf, "none that serves shows that its present version can", guesses)
        if group.job.on_every_node or self.missing.get(group.key, 0) >= len(group.leaving):
            everyone = [guess for each in self._timings.values() for guess in each.guesses]
            guesses += [_DOWNTIME] if self.times.downtime is None else everyone
            return Dip(0, self._until_back + self._start(group), self._waits_for_its_node, guesses)
        return Dip(0, self._stop(group) + self._start(group), cause, guesses + timing.guesses)

    def _why_unpaced(self, group: Group, proven: bool) -> str:
        """The drainer goes on once a replacement's health is decided, whether or not that serves."""
        timing, migrate = self._timings[group.key], group.shape.Migrate
        if not migrate or self._moves(group) > self._deadline:
            return "the drain is forced" if self.request.force else "the deadline may come first"
        if not proven:
            return "none that serves shows that its present version can"
        if timing.start + timing.checks + BATCH > seconds(migrate.HealthyDeadline):
            return "a replacement may miss migrate's healthy_deadline"
        unheeded = group.shape.has_checks and migrate.HealthCheck != "checks"
        if unheeded and timing.checks + BATCH > seconds(migrate.MinHealthyTime):
            return "its migrate block does not wait for its checks"
        return ""

    def _strands_a_volume(self, group: Group) -> bool:
        """Force and a deadline stop a node's CSI plugin under its users, and their claims may stay."""
        modes = (volume.AccessMode for volume in group.shape.Volumes.values() if volume.Type == "csi")
        is_exclusive = any(
            mode not in ("multi-node-multi-writer", "multi-node-reader-only") for mode in modes
        )
        return is_exclusive and self._moves(group) + self._stop(group) + SOON > self._deadline

    @cached_property
    def _timings(self) -> dict[GroupKey, Timing]:
        return {g.key: Timing(g.job.key, g.shape, g.spec, g.placed, self.times) for g in self.groups}

    @property
    def _deadline(self) -> float:
        return 0.0 if self.request.force else self.request.deadline or math.inf

    def _stop(self, group: Group) -> float:
        exits = self._timings[group.key].exits
        steps = stopping.sequence(group.spec, exits).values()
        afterwards = (
            exits[name] for name, task in group.spec.tasks.items() if stopping.runs_afterwards(task)
        )
        return max((step.exits for step in steps), default=0.0) + max(afterwards, default=0.0)

    def _start(self, group: Group) -> float:
        """With time for Nomad's own steps."""
        timing = self._timings[group.key]
        return SOON + timing.start + timing.checks

    def _moves(self, group: Group) -> float:
        """Until the last of it on those nodes is told to stop, if no deadline comes."""
        if drainer.lets_finish(group.state):
            now, timing = group.look.now, self._timings[group.key]
            starts = (paces.started_at(each, group.shape) or now for each in group.leaving)
            return max(timing.done_at(started, now) for started in starts) - now
        rounds = math.ceil(len(group.leaving) / max(group.at_once, 1)) if drainer.paces(group.state) else 1
        return BATCH + (rounds - 1) * (self._stop(group) + self._start(group) + group.spec.min_healthy_time)

    @cached_property
    def _until_empty(self) -> float:
        def last_end(groups: list[Group]) -> float:
            return max((min(self._moves(g), self._deadline) + self._stop(g) for g in groups), default=0.0)

        last = [group for group in self.groups if drainer.goes_last(group.state)]
        return last_end([group for group in self.groups if group not in last]) + last_end(last) + SOON

    @property
    def _until_back(self) -> float:
        unknown = math.inf if self.times.slowest else 0.0
        return self._until_empty + (unknown if self.times.downtime is None else self.times.downtime)

    @property
    def _waits_for_its_node(self) -> str:
        took = "for ever" if self._until_empty == math.inf else in_words(self._until_empty)
        batch = any(drainer.lets_finish(group.state) for group in self.groups)
        hint = " (batch work holds it: see --batch-time)" if batch else ""
        return f"it has to wait until its node is back, and the drain alone may take {took}{hint}"
