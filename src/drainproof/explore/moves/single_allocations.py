"""What an operator does to one allocation."""

from random import Random
from typing import Any, get_args

from drainproof.explore.moves.jobs import JobChange
from drainproof.explore.step import Signal, Step, Table
from drainproof.history.records import Allocation
from drainproof.scenario.job import Job


class ByHand(JobChange, frozen=True):
    def allocation(self, table: Table, job: Job) -> Allocation | None:
        """The one that a drain has marked last, or else one that a drain is about to."""
        nodes = {node.id: node for node in table.cluster.nodes}

        def interest(a: Allocation) -> tuple[object, ...]:
            return a.marked and not a.ended, nodes[a.node_id].draining, a.marked, a.live

        def choose(allocations: list[Allocation]) -> Allocation | None:
            here = [a for a in allocations if not self.node or a.node_id == table.node(self.node).id]
            chosen = max(here, key=interest, default=None)
            return chosen if chosen and nodes[chosen.node_id] not in table.held else None

        return table.script.pick(job.allocations, choose)


class StopAlloc(ByHand, frozen=True, tag="stop-alloc"):
    weight, stops = 1.5, True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"skip_delay": random.random() < 0.3}

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if allocation := self.allocation(table, job):
            table.do(job.stop_allocation, allocation, skip_delay=self.skip_delay)


class RestartAlloc(ByHand, frozen=True, tag="restart-alloc"):
    weight, needs_clients = 1, True

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if allocation := self.allocation(table, job):
            table.do(job.restart_allocation, allocation)


class SignalAlloc(ByHand, frozen=True, tag="signal-alloc"):
    weight = 1.5

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"signal": random.choice(get_args(Signal))}

    def change(self, table: Table, job: Job, origin: Step) -> None:
        if allocation := self.allocation(table, job):
            table.do(job.signal_allocation, allocation, self.signal)
