"""What a group stands to lose when some of its allocations are in one wave, reckoned without the twin."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from drainproof.model import drainer, serving
from drainproof.model.timers import BATCH, SOON
from drainproof.nomad.api import decode
from drainproof.nomad.api.decode import seconds
from drainproof.nomad.scheduling.room import GroupKey, Work, work_of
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
    stranded: int = 0  # of those, how many may find no other node,
    moves: bool = True  # and whether any may find one
    returns: bool = True  # the nodes come back
    gained: int = 0  # for a system job, on nodes that have joined, less on those that are gone


class Obstacle(NamedTuple):
    group: GroupKey
    kind: Name  # an outage is of the kind `budget`
    text: str
    part: Part
    fewest: int = 0  # that serve
    outage: float = 0.0  # at worst


class Stake:
    def __init__(self, case: Case, work: Work, live: Sequence[Placed], likely: Timing, slow: Timing) -> None:
        self.work, self.key, self.job, self.group = work, work.key, work.job, work.group
        self.budget, self.likely, self.slow = case.budget(work.job, work.group), likely, slow
        self._case, self._live = case, live
        self._spec = decode.shaped_job(work.job)
        self.is_batch = drainer.lets_finish(self._spec)
        self.keeps_state = state.is_kept_by(work.group)
        self.is_bound_to_node = any(state.on_its_node(work.group))
        self.serving = self.placed = len(live)
        self.serving -= sum(placed.condition == "ailing" for placed in live)

    @property
    def pace(self) -> float:
        """How many of it the drainer lets go at once."""
        if not drainer.paces(self._spec):
            return math.inf
        return self.placed - drainer.keeps(self._spec.groups[self.group.Name])

    @cached_property
    def pace_protects(self) -> bool:
        """The drainer waits until a replacement serves before it moves the next."""
        migrate, timing = self.group.Migrate, self.likely
        return bool(
            migrate
            and timing.sound
            and (migrate.HealthCheck == "checks" or not self.group.has_checks)
            and timing.start + timing.checks <= seconds(migrate.HealthyDeadline - migrate.MinHealthyTime)
            and not hazards.has(self._case.snapshot.nomad_version, hazards.OUTPACES)
        )

    def spare(self, gained: int = 0) -> float:
        """How many may be away together, whatever the drainer and their replacements do."""
        if self.job.Type not in serving.JOB_TYPES:
            return math.inf
        spare = self.serving + gained - max(self.budget.min_available, 1)
        # Two that wait for their nodes together may each get the other's data.
        return min(spare, 1) if self.is_bound_to_node and not self.job.on_every_node else spare

    def rounds(self, most: int) -> int:
        return math.ceil(most / max(self.pace, 1)) or 1

    def holds_for(self, most: int, node_ids: Sequence[str], timing: Timing) -> float:
        """How long it keeps those nodes from being empty, if the plan began with them."""
        if self.is_batch:
            runs = (placed for placed in self._live if placed.node_id in node_ids)
            return max((timing.done_at(-placed.age, 0) for placed in runs), default=0.0)
        healthy = seconds(self.group.Migrate.MinHealthyTime) if self.group.Migrate else 0
        rounds = self.rounds(most)
        return rounds * (BATCH + timing.stop) + (rounds - 1) * (timing.start + timing.checks + healthy)

    def fewest(self, part: Part) -> int:
        down = min(part.most, self.pace) if self.pace_protects else part.most
        return max(self.serving + part.gained - int(down), 0)

    def outage_at_worst(self, part: Part, wave_seconds: float) -> float:
        """`wave_seconds` is how long the wave's drains may take."""
        if self.fewest(part) or not self.serving:
            return 0.0
        wait = wave_seconds + self._downtime(part) if part.stranded else self.slow.stop
        return wait + self.slow.start + self.slow.checks + SOON

    def _downtime(self, part: Part) -> float:
        downtime = self._case.times.downtime
        return downtime if downtime is not None and part.returns else math.inf

    def obstacles(self, part: Part, node_ids: Sequence[str] = (), wave_seconds: float = 0) -> list[Obstacle]:
        """Those that are sure. An outage that only just breaks a budget is left for the twin to find."""
        found = [*self._to_batch_work(part, node_ids)] if self.is_batch else [*self._to_services(part)]
        found = [(kind, text) for kind, text in found if not self._case.accepts(self.key, kind)]
        if part.stranded and not part.returns and self.job.Type == "service":
            found = [("unplaceable", f"{part.stranded} of it would have no node for good"), *found]
        elif breach := self._breach(part):
            found = [("budget", breach), *found]
        fewest, outage = self.fewest(part), self.outage_at_worst(part, wave_seconds)
        return [Obstacle(self.key, kind, text, part, fewest, outage) for kind, text in found]

    def _breach(self, part: Part) -> str | None:
        if self.is_batch or not self.serving:
            return None
        fewest = self.fewest(part)
        outage = self.likely.start + self.likely.checks + (self._downtime(part) if part.stranded else 0)
        if not self.budget.breach(fewest, 0 if fewest else max(outage, 1e-3)):
            return None
        if self.job.on_every_node:
            cause = "it is a system job, which goes down with its node"
        elif part.stranded:
            cause = "no other node can take it"
        elif self.serving < self.group.Count:
            cause = f"only {self.serving} of its {self.group.Count} serve(s) even now"
        elif self.serving - fewest > 1:
            cause = f"{self.serving - fewest} of it may be away at once"
        else:
            cause = (
                f"{'its only' if self.serving == 1 else 'an'} allocation stops before its replacement starts"
            )
        if fewest:
            return f"{cause}, so only {fewest} would serve, and {self.budget}"
        until = " until the node is back" if part.stranded and part.returns else ""
        return f"{cause}, so nothing of it would serve{until}, and {self.budget}"

    def _to_batch_work(self, part: Part, node_ids: Sequence[str]) -> Iterator[tuple[Name, str]]:
        needs = self.holds_for(part.most, node_ids, self.likely)
        if needs == math.inf:
            yield "batch-cut-short", "nothing shows when it will finish, and the deadline would stop it"
        elif needs > self._case.deadline:
            yield "batch-cut-short", f"it needs {in_words(needs)} more, and the deadline would stop it"

    def _to_services(self, part: Part) -> Iterator[tuple[Name, str]]:
        if self.job.on_every_node:
            return
        if self.pace <= 0 or self.pace <= part.stranded and part.most > self.pace:  # noqa: RUF021
            frozen = not (self.group.Migrate and self.group.Migrate.MaxParallel)
            cause = "its migrate's max_parallel is 0" if frozen else "one of it has no node to go to"
            yield "holds-drain", f"{cause}, so the drain would wait until its deadline"
        elif (takes := self.holds_for(part.most, (), self.likely)) > self._case.deadline:
            yield "holds-drain", f"it takes {in_words(takes)} to leave, which is past the deadline"
        disk = self.group.EphemeralDisk
        if self.is_bound_to_node and part.moves:
            yield (
                "disk-lost",
                f"it would start on another node, without {next(state.on_its_node(self.group))}",
            )
        elif disk.Sticky and not disk.Migrate:
            yield "disk-lost", "its sticky disk would stay behind"
        elif disk.Migrate and part.stranded:
            yield "disk-lost", "its disk would be lost, as no other node can take it when it stops"

    def depends_on_guesses(self, part: Part) -> bool:
        """Whether slower tasks, or a peer that is about to fail, could change what it loses."""
        shaky = sum(placed.condition == "shaky" for placed in self._live)
        late = not self.is_batch and self.holds_for(part.most, (), self.slow) > self._case.deadline
        close = part.most > self.spare(part.gained) - shaky and self.budget.breach(0, math.inf)
        return bool(late or close)


def of(case: Case) -> dict[GroupKey, Stake]:
    snapshot, live = case.snapshot, defaultdict[GroupKey, list[Placed]](list)
    for placed in snapshot.allocations:
        live[placed.job_key, placed.group] += [placed] if placed.status != "complete" else []
    likely = timings(snapshot.jobs, snapshot.allocations, case.times)
    slow = timings(snapshot.jobs, snapshot.allocations, replace(case.times, slowest=True))
    # The cluster knows a group's work by its identity.
    works = {work.key: work for job in snapshot.jobs for work in work_of(job)}
    works |= {work.key: work for node_id in case.cluster.nodes for work in case.cluster.start.on(node_id)}
    return {key: Stake(case, work, live[key], likely[key], slow[key]) for key, work in works.items()}
