"""What a group stands to lose when some of its allocations are in one wave, reckoned without the twin.

It is no bolder than `ready`, which has to say go to each wave.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from drainproof.model import drainer, serving
from drainproof.model.timers import BATCH, SOON
from drainproof.nomad.api import decode
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.scheduling.room import GroupKey, Work
from drainproof.planning import hazards
from drainproof.planning.case import Case
from drainproof.rehearse import state
from drainproof.rehearse.findings import Name
from drainproof.rehearse.snapshot import Placed
from drainproof.rehearse.timing import Timing, timings
from drainproof.support.durations import in_words


class Part(NamedTuple):
    """A group's part in a wave."""

    most: int  # of its allocations that may be on the wave's nodes
    stranded: int = 0  # of those, how many may find no other node
    pinned: bool = False  # they would not, even if its job had the fleet to itself
    moves: bool = False  # some may find one
    returns: bool = True  # the nodes come back
    gained: int = 0  # for a system job, on nodes that have joined, less on those that are gone
    nodes: Collection[str] = ()
    emptied: float = 0.0  # how long the wave's drains take, if its outage lasts that long


class Obstacle(NamedTuple):
    group: GroupKey
    kind: Name  # an outage is of the kind `budget`
    text: str
    part: Part
    fewest: int = 0  # that serve
    outage: float = 0.0


class Stake:
    def __init__(self, case: Case, work: Work, live: Sequence[Placed], timing: Timing) -> None:
        self.work, self.key, self.job, self.group = work, work.key, work.job, work.group
        self.timing, self._case, self._live = timing, case, live
        self._spec = decode.shaped_job(work.job)
        self.is_batch, self.goes_last = drainer.lets_finish(self._spec), drainer.goes_last(self._spec)
        self.is_bound_to_node = any(state.on_its_node(work.group)) and not work.job.on_every_node
        self.budget = case.budget(work.job, work.group)
        self.placed, self.serving = len(live), sum(not timing.ails(placed) for placed in live)
        self._unpaced = self._why_unpaced()

    def _why_unpaced(self) -> str:
        """Why the drainer may move the next before a replacement serves."""
        migrate, timing = self.group.Migrate, self.timing
        if not (migrate and drainer.paces(self._spec)):
            return "a drain does not pace it"
        if not timing.sound or timing.start + timing.checks + BATCH > seconds(migrate.HealthyDeadline):
            return "a replacement may miss migrate's healthy_deadline"
        unheeded = self.group.has_checks and migrate.HealthCheck != "checks"
        if unheeded and timing.checks + BATCH > seconds(migrate.MinHealthyTime):
            return "its migrate block does not wait for its checks"
        if hazards.has(self._case.snapshot.nomad_version, hazards.OUTPACES):
            return f"this Nomad can exceed max_parallel (known issue {hazards.OUTPACES})"
        return ""

    @property
    def pace(self) -> float:
        """How many of it the drainer lets go at once."""
        if not drainer.paces(self._spec):
            return math.inf
        return self.placed - drainer.keeps(self._spec.groups[self.group.Name])

    def spare(self, gained: int) -> float:
        """How many may be away together, whatever the drainer and their replacements do."""
        if self.job.Type not in serving.JOB_TYPES:
            return math.inf
        spare = self.serving + gained - max(self.budget.min_available, 1)
        # Two that wait for their nodes together may each get the other's data.
        return min(spare, 1) if self.is_bound_to_node else spare

    def rounds(self, most: int) -> int:
        return math.ceil(most / max(self.pace, 1)) or 1

    @property
    def _restart(self) -> float:
        return SOON + self.timing.start + self.timing.checks

    def leaves_in(self, most: int, nodes: Collection[str] = ()) -> float:
        """Until the last of it on those nodes is told to stop or has finished, if they went first."""
        if self.is_batch:
            runs = (placed for placed in self._live if placed.node_id in nodes)
            return max((self.timing.done_at(-placed.age, 0) for placed in runs), default=0.0)
        healthy = seconds(self.group.Migrate.MinHealthyTime) if self.group.Migrate else 0
        return BATCH + (self.rounds(most) - 1) * (self.timing.stop + self._restart + healthy)

    def fewest(self, part: Part) -> int:
        down = part.most if self._unpaced else min(part.most, max(self.pace, 1))
        return max(self.serving + part.gained - int(down), 0)

    def outage(self, part: Part) -> float:
        if self.fewest(part) or not self.serving:
            return 0.0
        if not part.stranded:
            return self.timing.stop + self._restart
        downtime = self._case.times.downtime
        return math.inf if downtime is None or not part.returns else part.emptied + downtime + self._restart

    def obstacles(self, part: Part) -> list[Obstacle]:
        found = self._to_batch_work(part) if self.is_batch else self._to_what_serves(part)
        return [Obstacle(self.key, *each, part, self.fewest(part), self.outage(part)) for each in found]

    def _to_batch_work(self, part: Part) -> Iterator[tuple[Name, str]]:
        needs = self.leaves_in(part.most, part.nodes)
        if needs > self._case.deadline and not self._case.accepts(self.key, "batch-cut-short"):
            when = f"it needs {in_words(needs)} more" if needs < math.inf else "nothing shows when it ends"
            yield "batch-cut-short", f"{when}, and the deadline would stop it"

    def _to_what_serves(self, part: Part) -> Iterator[tuple[Name, str]]:
        stranded = 0 if self.job.on_every_node else part.stranded
        may_wait = self._case.accepts(self.key, "unplaceable") or (part.pinned and self.budget.source)
        if stranded and not part.returns:
            yield "unplaceable", f"{stranded} of it would be left without a node for good"
        elif self.serving and self.budget.breach(self.fewest(part), self.outage(part)):
            yield "budget", f"{self._cause(part)}, so {self._loss(part)}, and {self.budget}"
        elif stranded and not may_wait:
            why = "no other node can take it" if part.pinned else "the other nodes may have no room"
            yield "unplaceable", f"{stranded} of its {self.group.Count} would wait for this node, as {why}"
        if not self.job.on_every_node:
            yield from (("holds-drain", why) for why in self._holds(part))
            if not self._case.accepts(self.key, "disk-lost"):
                yield from (("disk-lost", why) for why in self._loses(part))

    def _cause(self, part: Part) -> str:
        if self.job.on_every_node:
            return "it is a system job, which goes down with its node"
        if part.stranded:
            return "no other node can take it"
        if self.serving < self.group.Count:
            return f"only {self.serving} of its {self.group.Count} serve(s) even now"
        if (down := self.serving - self.fewest(part)) > 1:
            return f"{down} of it may be away at once, as {self._unpaced or 'its max_parallel allows'}"
        return f"{'its only' if self.serving == 1 else 'an'} allocation stops before its replacement starts"

    def _loss(self, part: Part) -> str:
        if fewest := self.fewest(part):
            return f"only {fewest} would serve"
        if (outage := self.outage(part)) < math.inf:
            return f"nothing of it would serve for up to {in_words(outage)}"
        return f"nothing of it would serve {'until the node is back' if part.returns else 'from then on'}"

    def _holds(self, part: Part) -> Iterator[str]:
        if self.pace <= 0 or part.stranded >= self.pace < part.most:
            frozen = not (self.group.Migrate and self.group.Migrate.MaxParallel)
            cause = "its migrate's max_parallel is 0" if frozen else "one of it has no node to go to"
            yield f"{cause}, so the drain would wait until its deadline"
        elif (takes := self.leaves_in(part.most) + self.timing.stop) > self._case.deadline:
            yield f"it may take {in_words(takes)} to leave, which is past the deadline"

    def _loses(self, part: Part) -> Iterator[str]:
        disk = self.group.EphemeralDisk
        if self.is_bound_to_node and part.moves:
            yield f"it would start on another node, without {next(state.on_its_node(self.group))}"
        elif disk.Sticky and not disk.Migrate:
            yield "its sticky disk would stay behind"
        elif disk.Migrate and part.stranded:
            yield "its disk would be lost, as no other node can take it when it stops"


def of(case: Case, *, slowest: bool) -> dict[GroupKey, Stake]:
    snapshot, live = case.snapshot, defaultdict[GroupKey, list[Placed]](list)
    for placed in (placed for placed in snapshot.allocations if placed.status != "complete"):
        live[placed.job_key, placed.group].append(placed)
    timed = timings(snapshot.jobs, snapshot.allocations, replace(case.times, slowest=slowest))
    return {key: Stake(case, work, live[key], timed[key]) for key, work in case.works.items()}
