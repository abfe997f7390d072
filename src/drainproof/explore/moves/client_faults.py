"""Disturbing a client."""

import signal
from random import Random
from typing import Any

from drainproof.backends.base import Capability
from drainproof.explore.step import Step, Table
from drainproof.scenario.agent import Agent
from drainproof.scenario.needs import Needs

# The servers miss a client after about 5 s, where they would take 20 to 30.
_WATCHFUL = {"server": {"min_heartbeat_ttl": "1s", "heartbeat_grace": "3s"}}
_MISSED_AFTER = 5


class ClientFault(Step, frozen=True):
    aim, fault, needs_clients = "node", True, True

    def needs(self, version: str) -> Needs:
        return Needs(needs=(Capability.FAULTS,))

    def play(self, table: Table) -> None:
        if (node := table.node(self.node)) not in table.held:
            self.disturb(table, node.agent)

    def disturb(self, table: Table, agent: Agent) -> None:
        raise NotImplementedError


class _Absence(ClientFault, frozen=True):
    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        return {"seconds": random.choice((0.5, 2, 4, 7))}

    def needs(self, version: str) -> Needs:
        missed = (self.seconds or 0) > _MISSED_AFTER
        return Needs(needs=(Capability.FAULTS,), server_config=_WATCHFUL if missed else {})


class RestartClient(ClientFault, frozen=True, tag="restart-client"):
    weight = 1.5

    def disturb(self, table: Table, agent: Agent) -> None:
        table.do(agent.restart)
        table.do(agent.wait_ready)


class KillClient(_Absence, frozen=True, tag="kill-client"):
    weight = 1

    def disturb(self, table: Table, agent: Agent) -> None:
        table.do(agent.kill)
        table.hold(table.node(self.node), self.seconds, lambda: table.start(agent))


class FreezeClient(_Absence, frozen=True, tag="freeze-client"):
    weight = 1

    def disturb(self, table: Table, agent: Agent) -> None:
        table.do(agent.freeze)
        table.hold(table.node(self.node), self.seconds, lambda: table.do(agent.thaw))


class ReloadClient(ClientFault, frozen=True, tag="reload-client"):
    weight = 0.3

    def disturb(self, table: Table, agent: Agent) -> None:
        table.do(agent.send_signal, signal.SIGHUP)


class PurgeNode(Step, frozen=True, tag="purge-node"):
    weight, aim, fault, needs_clients = 0.3, "node", True, True

    def play(self, table: Table) -> None:
        table.do(table.node(self.node).purge)
