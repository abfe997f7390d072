"""Running a job. generate.py draws its many values, and workloads.py fills a job file with them."""

import time
from collections.abc import Sequence

from drainproof import csi
from drainproof.backends.base import Capability
from drainproof.explore import workloads
from drainproof.explore.step import LONGEST_SETTLING, Step, Table
from drainproof.scenario.job import Job
from drainproof.scenario.needs import Needs
from drainproof.scenario.node import Node

MOST_JOBS = 5


class Run(Step, frozen=True, tag="run"):
    weight, aim = 0.7, "job"

    @classmethod
    def applies(cls, earlier: Sequence[Step]) -> bool:
        return len(cls.jobs(earlier)) < MOST_JOBS

    @property
    def cost(self) -> float:
        return 3 + self.count * self.groups

    def needs(self, version: str) -> Needs:
        return Needs(needs=(Capability.CSI,) if self.volume else ())

    def play(self, table: Table) -> None:
        placeable = self.node and table.node(self.node).eligible and self.count and not table.held
        on = table.node(self.node) if placeable else None
        if self.volume:
            table.jobs[self.job] = self._writer(table, on), self
        elif self.type in ("periodic", "parameterized"):
            parent = table.do(table.cluster.run, "parent", kind=self.type, seconds=self.seconds or 3600)
            table.jobs[self.job] = table.do(parent.launch, on=on), self
        else:
            variables = workloads.of_custom(
                self, table.node(self.endless_on).name if self.endless_on else None
            )
            job = table.do(table.cluster.run, "custom", on=on, **variables)
            table.jobs[self.job] = job, self
            if self.namesake:
                table.do(job.copy_to, "other", on=on)
        if self.seconds and self.seconds < LONGEST_SETTLING:
            table.work_until = max(table.work_until, time.time() + self.seconds)

    def _writer(self, table: Table, on: Node | None) -> Job:
        plugin = table.plugin = table.plugin or table.do(csi.run_plugin, table.cluster, layout=table.layout)
        if self.volume == "shared":
            volume = table.shared_volume = table.shared_volume or table.do(plugin.create_volume, shared=True)
        else:
            volume = table.do(plugin.create_volume)
        return table.do(plugin.run_writer, volume, on=on, **workloads.of_writer(self))
