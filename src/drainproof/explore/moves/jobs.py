"""Changing a job that runs."""

from collections.abc import Sequence
from random import Random
from typing import Any

from drainproof.explore import workloads
from drainproof.explore.step import Step, Table
from drainproof.scenario.job import Job


class JobChange(Step, frozen=True):
    aim = "job"

    def play(self, table: Table) -> None:
        if self.job in table.jobs:  # Nomad may have refused it
            self.change(table, *table.jobs[self.job])

    def change(self, table: Table, job: Job, origin: Step) -> None:
        """`origin` is the step that ran it."""
        raise NotImplementedError


class Update(JobChange, frozen=True, tag="update"):
    weight, stops = 4, True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"canary": random.random() < 0.5}

    def change(self, table: Table, job: Job, origin: Step) -> None:
        table.release += 1
        if origin.volume:  # any change to its command will do
            table.do(job.update, stop_seconds=origin.stop_seconds + table.release / 1000)
        elif origin.type not in ("periodic", "parameterized"):
            table.do(
                job.update, release=table.release, groups=workloads.groups_of(origin, canary=self.canary)
            )


class Scale(JobChange, frozen=True, tag="scale"):
    weight = 1.5

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"count": random.randint(0, 3)}

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if origin.type in ("service", "batch") and not (origin.volume == "own" and self.count > 1):
            table.do(job.scale, self.count)


class Stop(JobChange, frozen=True, tag="stop"):
    weight, stops = 2, True

    def change(self, table: Table, job: Job, origin: Step) -> None:
        table.do(job.stop)


class Purge(JobChange, frozen=True, tag="purge"):
    weight = 2

    def change(self, table: Table, job: Job, origin: Step) -> None:
        table.do(job.stop, purge=True)


class _OnCanaries(JobChange, frozen=True):
    @classmethod
    def applies(cls, earlier: Sequence[Step]) -> bool:
        return bool(cls.jobs(earlier))

    @classmethod
    def jobs(cls, earlier: Sequence[Step]) -> list[str | None]:
        return [step.job for step in earlier if step.canary]


class Promote(_OnCanaries, frozen=True, tag="promote"):
    weight = 3

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if job.deployment_status == "running":
            table.do(job.promote)


class FailDeployment(_OnCanaries, frozen=True, tag="fail-deployment"):
    weight = 6

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if job.deployment_status == "running":
            table.do(job.fail_deployment)
