"""What the jobs ask for at the end of a history, and how much of it the scheduler owes them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Deployment, Evaluation, JobState
from drainproof.history.timeline import Timeline
from drainproof.model import stopping

_ON_HOLD = ("paused", "pending", "blocked", "initializing")


@dataclass(frozen=True)
class Demand:
    """A group's count, or its canaries, or a system group on one node."""

    timeline: Timeline
    job: JobState
    group: str
    wanted: int
    lives: list[Life]  # all that have been placed for it
    deployment: Deployment | None  # of the job's latest version
    node_id: str = ""
    canaries: bool = False

    @cached_property
    def present(self) -> list[Life]:
        return [life for life in self.lives if not self.went(life)]

    @cached_property
    def gone(self) -> list[Life]:
        """Of each slot that is empty, the allocation that was the last to go, in the order of that."""
        last = {life.placed.name: life for life in sorted(self.lives, key=self.went)}
        for life in self.present:
            last.pop(life.placed.name, None)
        # A replacement need not have the name of what it replaces.
        names = {life.placed.previous_id: life.placed.name for life in self.lives}
        gone = (life for name, life in last.items() if names.get(life.placed.id, name) == name)
        return sorted(gone, key=self.went)

    @cached_property
    def owed_since(self) -> list[float]:
        """For each allocation that it lacks and that is to come, from when on. The earliest is first."""
        missing = self.wanted - len(self.present)
        if missing <= 0 or self._status in _ON_HOLD:
            return []
        # A slot that has never been filled waits for the promotion, and for ever if the deployment fails.
        waits = not self.canaries and (self._status == "failed" or self._awaits_promotion)
        slots = sorted(map(self._replaced_from, self.gone))
        moments = sorted([*slots, *[math.inf if waits else 0.0] * (missing - len(slots))])[-missing:]
        return [moment for moment in moments if moment < math.inf]

    def went(self, life: Life) -> float:
        """When it ceased to count, or 0. It does not count on a dead node, whatever its own status says."""
        if not life.last.live or life.last.status == "unknown":
            return min(state.at for state in (life.stopped, life.ended, _cut_off(life)) if state)
        node = self.timeline.nodes.get(life.placed.node_id, [None])[-1]
        return node.at if node and node.status in ("down", "disconnected", "purged") else 0.0

    @property
    def _status(self) -> str:
        return self.deployment.status if self.deployment else ""

    @property
    def _awaits_promotion(self) -> bool:
        return bool(self.deployment and self.deployment.unpromoted and self._status == "running")

    def _was_queued(self, life: Life) -> bool:
        """Drained batch work is owed only if the scheduler has set out to replace it, as old releases do."""
        evaluations = [e for e in self.timeline.all(Evaluation) if e.job_key == self.job.job_key]
        since = life.marked.at if life.marked else math.inf
        if life.by_hand and any(e.trigger == "node-drain" and e.at > since for e in evaluations):
            return False  # the drainer has marked it as well, which no event shows
        first = next((e.at for e in evaluations if self.group in e.unplaced), 0)
        return bool(life.marked and first > life.marked.at and all(other.marked for other in self.gone))

    def _replaced_from(self, life: Life) -> float:
        """Never, if its slot is to stay empty. scheduler/reconciler/filters.go: filterByRescheduleable"""
        group, went, ended = self.job.groups[self.group], self.went(life), life.ended
        unasked = ended if ended and ended.desired == "run" else None
        finished = (unasked and unasked.status == "complete") or (life.marked and not self._was_queued(life))
        dismissed = self.job.type == "system" and life.by_hand  # as the manual of `alloc stop` says
        if life.last.timed_out or dismissed or (self.job.type == "batch" and finished):
            return math.inf
        if unasked and unasked.status == "failed":
            return self._rescheduled_from(life, went)
        if _cut_off(life) or life.last.live or (ended and ended.status == "lost"):  # its node has gone
            if not group.replaces_unreachable:
                return math.inf
            if not ended and (_cut_off(life) or group.lost_after) and not life.stopped:
                return self._rescheduled_from(life, went)
            if group.stop_after:
                return (ended.at if ended else went) + group.stop_after + stopping.longest(group)
        return went

    def _rescheduled_from(self, life: Life, failed_at: float) -> float:
        """In a deployment, that is for its watcher to decide. nomad/structs/alloc.go: NextRescheduleTime"""
        policy, last = self.job.groups[self.group].reschedule, life.last
        if not policy or self.node_id or any(group.reschedule != policy for group in life.groups):
            return math.inf
        used_up = policy.attempts is not None and last.reschedules >= policy.attempts
        held = self._status == "failed" or (self._status == "running" and not last.rescheduling)
        if used_up or (held and last.in_deployment):
            return math.inf
        return failed_at + (max(policy.delay, policy.max_delay) if last.reschedules else policy.delay)


def _cut_off(life: Life) -> Allocation | None:
    """The event that made it `unknown`, unless its client has since reported it alive."""
    unknown = None
    for state in life.states:
        if state.status in ("unknown", "pending", "running"):
            unknown = (unknown or state) if state.status == "unknown" else None
    return unknown


def at_the_end(timeline: Timeline) -> Iterator[Demand]:
    """Sysbatch work is left out, since only the nodes that were open at its start are owed any."""
    deployments = {(d.namespace, d.job_id, d.job_version): d for d in timeline.all(Deployment)}
    for *_, job in timeline.job_states.values():
        if job.stopped or job.template or job.type == "sysbatch":
            continue
        deployment = deployments.get((*job.job_key, job.version))
        for name, group in job.groups.items():
            lives = [life for life in timeline.lives_of(job.job_key) if life.placed.group == name]
            if job.type == "system":
                on: dict[str, list[Life]] = {node_id: [] for node_id in timeline.nodes}
                for life in lives:
                    on.setdefault(life.placed.node_id, []).append(life)
                for node_id, here in on.items():
                    yield Demand(timeline, job, name, min(group.count, 1), here, deployment, node_id)
                continue
            if deployment and deployment.status == "running" and (wanted := deployment.canaries.get(name)):
                canaries = [
                    life
                    for life in lives
                    if life.placed.canary and life.job and life.job.version == job.version
                ]
                lives = [life for life in lives if life not in canaries]
                yield Demand(timeline, job, name, wanted, canaries, deployment, canaries=True)
            yield Demand(timeline, job, name, group.count, lives, deployment)


def unmet(timeline: Timeline) -> list[Demand]:
    """Those that are owed something, while a node is open that might take it."""
    open_nodes = {node_id for node_id, states in timeline.nodes.items() if states[-1].open}
    return [
        demand
        for demand in at_the_end(timeline)
        if (demand.node_id in open_nodes if demand.node_id else open_nodes) and demand.owed_since
    ]
