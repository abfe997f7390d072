"""Disturbing the leader, and pausing its scheduler."""

from contextlib import ExitStack
from random import Random
from typing import Any

from drainproof.backends.base import Capability
from drainproof.explore.step import SERVERS, Step, Table
from drainproof.history.outages import SERVER_RECOVERY
from drainproof.scenario.agent import Agent
from drainproof.scenario.needs import Needs

_SECONDS = (0.5, 2, 4)


class LeaderFault(Step, frozen=True):
    fault = True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"seconds": random.choice(_SECONDS)}

    @property
    def cost(self) -> float:
        return 12

    def needs(self, version: str) -> Needs:
        return Needs(needs=(Capability.FAULTS,))

    def play(self, table: Table) -> None:
        self.disturb(table, table.do(table.cluster.wait_leader))
        table.stay_busy((self.seconds or 0) + SERVER_RECOVERY * table.time_scale)

    def disturb(self, table: Table, leader: Agent) -> None:
        raise NotImplementedError


class RestartServer(LeaderFault, frozen=True, tag="restart-server"):
    weight = 0.7

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {}

    def disturb(self, table: Table, leader: Agent) -> None:
        table.do(leader.restart)
        table.do(leader.wait_ready)


class KillServer(LeaderFault, frozen=True, tag="kill-server"):
    weight = 0.7

    def disturb(self, table: Table, leader: Agent) -> None:
        table.do(leader.kill)
        table.hold(SERVERS, self.seconds, lambda: table.start(leader))


class FreezeServer(LeaderFault, frozen=True, tag="freeze-server"):
    weight = 0.4

    def disturb(self, table: Table, leader: Agent) -> None:
        table.do(leader.freeze)
        table.hold(SERVERS, self.seconds, lambda: (table.do(leader.thaw), table.do(leader.wait_ready)))


class PauseScheduler(Step, frozen=True, tag="pause-scheduler"):
    weight, fault = 2, True

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"seconds": random.choice(_SECONDS)}

    def play(self, table: Table) -> None:
        if "scheduler" not in table.held:
            paused: ExitStack = table.do(ExitStack)
            table.do(paused.enter_context, table.do(table.cluster.scheduler_paused))
            table.hold("scheduler", self.seconds, lambda: table.do(paused.close))
