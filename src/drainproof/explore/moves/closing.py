"""Draining a node, closing it and opening it again."""

from collections.abc import Sequence
from random import Random
from typing import Any

from drainproof.explore.moves.client_faults import ClientFault
from drainproof.explore.step import LONGEST_SETTLING, Step, Table
from drainproof.scenario.agent import Agent
from drainproof.scenario.needs import Needs
from drainproof.support import durations
from drainproof.support.versions import Release

# Around the drainer's batch, and the 5 s within which deadlines are merged.
_DEADLINES = (0.5, 1, 2, 3, 4.5, 6.5)
_SELF_DRAINS_SINCE = "1.5.4"


class Drain(Step, frozen=True, tag="drain"):
    weight, aim, drains, closes = 8, "node", True, True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        far, near = {"deadline": 3600}, {"deadline": random.choice(_DEADLINES)}
        modes: list[dict[str, Any]] = [far, far, {}, near, {"force": True}]
        return random.choice(modes) | {"ignore_system": random.random() < 0.2}

    def play(self, table: Table) -> None:
        node = table.node(self.node)
        if self.force:
            table.drains[node] = table.do(node.drain, force=True, ignore_system=self.ignore_system)
        else:
            table.drains[node] = table.do(node.drain, self.deadline, ignore_system=self.ignore_system)
        if (due := 0 if self.force else self.deadline or LONGEST_SETTLING) < LONGEST_SETTLING:
            table.stay_busy(due)


class Cancel(Step, frozen=True, tag="cancel"):
    weight, aim = 3, "node"

    @classmethod
    def applies(cls, earlier: Sequence[Step]) -> bool:
        return any(isinstance(step, Drain) for step in earlier)

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"keep_ineligible": random.random() < 0.3}

    def play(self, table: Table) -> None:
        if drain := table.drains.get(table.node(self.node)):
            table.do(drain.cancel, keep_ineligible=self.keep_ineligible)


class Eligible(Step, frozen=True, tag="eligible"):
    weight, aim = 4, "node"

    @classmethod
    def applies(cls, earlier: Sequence[Step]) -> bool:
        return any(step.closes for step in earlier)

    def play(self, table: Table) -> None:
        table.do(table.node(self.node).set_eligible, True)


class Ineligible(Step, frozen=True, tag="ineligible"):
    weight, aim, closes = 1, "node", True

    def play(self, table: Table) -> None:
        table.do(table.node(self.node).set_eligible, False)


class SelfDrain(ClientFault, frozen=True, tag="self-drain"):
    weight, fault, drains, closes = 0.4, False, True, True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"deadline": random.choice((2, 4.5)), "ignore_system": random.random() < 0.3, "seconds": 3}

    def needs(self, version: str) -> Needs:
        needs = super().needs(version)
        if not Release.of(version).includes(_SELF_DRAINS_SINCE):
            return needs
        terms = {"deadline": durations.for_nomad(self.deadline or 5)}
        flags = {"force": self.force, "ignore_system_jobs": self.ignore_system}
        client = {"drain_on_shutdown": terms | {name: True for name in flags if flags[name]}}
        config = {"leave_on_terminate": True, "client": client}
        return Needs(needs=needs.needs, client_config=config, since=(_SELF_DRAINS_SINCE,))

    def disturb(self, table: Table, agent: Agent) -> None:
        def come_back() -> None:
            table.do(agent.wait_exit, 20)
            table.start(agent)

        if table.cluster.since(_SELF_DRAINS_SINCE):
            table.do(agent.stop)
            table.hold(table.node(self.node), self.seconds, come_back)
