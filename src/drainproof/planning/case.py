"""What is to be planned."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from drainproof.budgets import Budget
from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.nomad.scheduling.room import Cluster, GroupKey, Work, work_of
from drainproof.rehearse import newcomers, staging
from drainproof.rehearse.findings import Finding, Name
from drainproof.rehearse.question import Tolerance
from drainproof.rehearse.snapshot import Snapshot
from drainproof.rehearse.times import Times


@dataclass(frozen=True, kw_only=True)
class Case:
    snapshot: Snapshot
    nodes: Sequence[shapes.Node]  # to take down
    models: Sequence[shapes.Node] = ()  # for each node that is brought first, the one that it is like
    retires: bool = False  # no node comes back
    renews: bool = False  # each has a successor, which joins before its wave
    max_parallel: float = math.inf
    deadline: float = math.inf
    times: Times
    tolerance: Tolerance
    # What a cure has changed.
    loosened: Mapping[GroupKey, Budget] = field(default_factory=dict)
    scaled: frozenset[JobKey] = frozenset()

    @cached_property
    def newcomers(self) -> list[tuple[shapes.Node, shapes.Node]]:
        """Each with its model. The successors come last."""
        models = [*self.models, *(self.nodes if self.renews else ())]
        return list(zip(newcomers.like(models, self.snapshot.nodes), models, strict=True))

    @cached_property
    def added(self) -> list[shapes.Node]:
        return [new for new, _ in self.newcomers[: len(self.models)]]

    @cached_property
    def successors(self) -> dict[str, shapes.Node]:
        return {model.ID: new for new, model in self.newcomers[len(self.models) :]}

    @cached_property
    def cluster(self) -> Cluster:
        return staging.cluster_of(self.snapshot, [new for new, _ in self.newcomers])

    @cached_property
    def works(self) -> dict[GroupKey, Work]:
        """The cluster knows a group's work by its identity, so these are its own where it has any."""
        every = {work.key: work for job in self.snapshot.jobs for work in work_of(job)}
        return every | {work.key: work for node in self.cluster.nodes for work in self.cluster.start.on(node)}

    @cached_property
    def names(self) -> dict[str, str]:
        """By id. Namesakes go by their ids, so that a script cannot take one for the other."""
        nodes = [*self.snapshot.nodes, *(new for new, _ in self.newcomers)]
        bearers = Counter(node.Name for node in nodes)
        return {node.ID: node.Name if bearers[node.Name] == 1 else node.ID for node in nodes}

    def returns(self, node: shapes.Node) -> bool:
        """One that was closed before the plan stays closed."""
        return staging.is_open(node) and not self.retires

    def count(self, job: shapes.Job, group: shapes.Group) -> int:
        return self._placed[job.key, group.Name] if job.on_every_node else group.Count

    @cached_property
    def _placed(self) -> Counter[GroupKey]:
        return Counter((placed.job_key, placed.group) for placed in self.snapshot.allocations)

    def budget(self, job: shapes.Job, group: shapes.Group) -> Budget:
        stated = self.tolerance.budget(job, group, self.count(job, group))
        return self.loosened.get((job.key, group.Name), stated)

    def accepts(self, key: GroupKey, finding: Name) -> bool:
        return self.tolerance.allows(*key, Finding(finding, ""))
