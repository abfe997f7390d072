"""The groups that have fewer allocations at the end than their jobs ask for, whatever the reason."""

from collections.abc import Iterator
from dataclasses import dataclass

from drainproof.history.lives import Life
from drainproof.history.records import Deployment, JobState
from drainproof.history.timeline import Timeline


@dataclass(frozen=True)
class Demand:
    """What a job asks for at the end: a group's count, its canaries, or a system group on one node."""

    job: JobState
    group: str
    wanted: int
    lives: list[Life]  # all that have been placed for it
    node_id: str = ""
    canaries: bool = False

    @property
    def missing(self) -> int:
        return max(self.wanted - sum(map(is_there, self.lives)), 0)


def is_there(life: Life) -> bool:
    return life.last.live and life.last.status != "unknown"


def at_the_end(timeline: Timeline) -> list[Demand]:
    return [demand for demand in demands(timeline) if demand.missing]


def demands(timeline: Timeline) -> Iterator[Demand]:
    deployments = {(d.namespace, d.job_id, d.job_version): d for d in timeline.all(Deployment)}
    for *_, job in timeline.job_states.values():
        if job.stopped or job.template:
            continue
        deployment = deployments.get((*job.job_key, job.version))
        for name, group in job.groups.items():
            lives = [life for life in timeline.lives_of(job.job_key) if life.placed.group == name]
            if job.type in ("system", "sysbatch"):
                for node_id in timeline.nodes:
                    here = [life for life in lives if life.placed.node_id == node_id]
                    yield Demand(job, name, min(group.count, 1), here, node_id)
                continue
            yield Demand(job, name, group.count, lives)
            if deployment and deployment.status == "running" and name in deployment.canaries:
                new = [life for life in lives if life.job and life.job.version == job.version]
                yield Demand(job, name, deployment.canaries[name], new, canaries=True)
