"""The faults that a scenario can inflict on the Consul agent beside a client."""

import signal

from drainproof.backends.local.consul import Consul
from drainproof.errors import BadInput
from drainproof.history.outages import consul_of
from drainproof.history.records import Allocation, FaultName
from drainproof.nomad.recording.catalogue import Catalogue
from drainproof.scenario.context import Context
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for


class ConsulAgent:
    """`node.consul`, under the profile `consul`. Each fault goes into the history.

    Example: `source.consul.kill(); source.drain().wait_complete(); source.consul.start()`
    """

    def __init__(self, context: Context, client: str) -> None:
        self._context = context
        self.name = consul_of(client)

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    @property
    def _consul(self) -> Consul:
        if not self._context.backend.consul:
            raise BadInput('this cluster has no Consul: use @pytest.mark.nomad(profile="consul")')
        return self._context.backend.consul

    def holds(self, allocation: Allocation) -> bool:
        """Whether it has a service of that allocation, which it may yet put into the catalogue."""
        return allocation.id in Catalogue(self._consul.endpoint(self.name)).own_allocations()

    def kill(self) -> None:
        """Sends SIGKILL, and waits for its exit. The catalogue keeps its services."""
        self._end("kill", signal.SIGKILL)

    def stop(self) -> None:
        """Sends SIGTERM, and waits for its exit. It leaves the catalogue, but keeps its services on disk."""
        self._end("stop", signal.SIGTERM)

    def start(self) -> None:
        """Starts it again on its old data, and waits until the catalogue has it as alive."""
        if self._consul.exit_code(self.name) is None:
            raise BadInput(f"{self.name} is still running: stop it first")
        self._context.fault("start", self.name)
        self._consul.start(self.name)
        self._consul.await_agent(self.name, DEFAULT_TIMEOUT * self._context.header.time_scale)

    def _end(self, fault: FaultName, number: signal.Signals) -> None:
        consul = self._consul
        self._context.fault(fault, self.name, number.name)
        consul.signal(self.name, number)
        wait_for(
            f"{self.name} to exit",
            lambda: consul.exit_code(self.name),
            DEFAULT_TIMEOUT,
            seen=lambda: "it running",
        )
