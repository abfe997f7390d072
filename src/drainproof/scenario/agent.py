"""The faults that a scenario can inflict on one Nomad agent."""

import signal
from typing import Any

from drainproof.backends.base import Capability
from drainproof.errors import BadInput
from drainproof.history.records import FaultName
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.transport import Transport
from drainproof.scenario.context import Context
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for
from drainproof.support.builds import Build
from drainproof.support.durations import Duration, seconds


class Agent:
    """One Nomad agent: `node.agent`, or one of `cluster.servers`. Each fault goes into the history.

    Example: `leader = cluster.wait_leader(); leader.kill(); leader.start(); leader.wait_ready()`
    """

    def __init__(self, context: Context, name: str) -> None:
        self._context = context
        self._backend = context.backend
        self.name = name

    def __repr__(self) -> str:
        return f"<agent {self.name}>"

    @property
    def running(self) -> bool:
        self._context.twist.before_step()
        return self._backend.exit_code(self.name) is None

    @property
    def version(self) -> str:
        """As the running agent itself reports it."""
        return self._api().agent_version()

    @property
    def config(self) -> dict[str, Any]:
        """Its whole configuration, as the running agent itself reports it."""
        return dict(self._api().http.get("agent", "self")["config"])

    def take_snapshot(self) -> None:
        """Has a server take a Raft snapshot. The next time, it starts from that."""
        api = self._api()
        self._context.fault("snapshot", self.name)
        api.http.read("operator", "snapshot", stale="true")

    def _api(self) -> Api:
        self._backend.require(Capability.OWN_CLUSTER)
        self._context.twist.before_step()
        return Api(Transport(lambda: self._backend.endpoint(self.name)))

    def log(self) -> str:
        """Returns all that it has logged so far."""
        self._backend.require(Capability.OWN_CLUSTER)
        return self._backend.logs()[self.name]

    def kill(self) -> None:
        """Sends SIGKILL, and waits for its exit. A client's tasks live on."""
        self._send("kill", signal.SIGKILL)
        self.wait_exit()

    def stop(self) -> None:
        """Sends SIGTERM, and does not wait. What the agent then does is up to its configuration."""
        self._send("stop", signal.SIGTERM)

    def freeze(self) -> None:
        """Sends SIGSTOP: it hangs until `thaw`, while its tasks run on."""
        self._send("freeze", signal.SIGSTOP)

    def thaw(self) -> None:
        """Sends SIGCONT, which ends a `freeze`."""
        self._send("thaw", signal.SIGCONT)

    def send_signal(self, number: signal.Signals) -> None:
        """Sends a signal that the agent ought to survive, such as `signal.SIGHUP`."""
        self._send("signal", number)

    def start(self, build: Build | None = None) -> None:
        """Starts it again on its old data, after it has exited. `wait_ready` waits for it.

        Args:
            build: The Nomad to start, by default the one that it last ran. `cluster.build` upgrades it.
        """
        if self.running:
            raise BadInput(f"{self.name} is still running: stop it, and wait for its exit")
        self._context.fault("start", self.name, build.version if build else "")
        self._backend.relaunch(self.name, build)

    def restart(self, build: Build | None = None) -> None:
        """Calls `stop`, `wait_exit` and `start(build)`."""
        self.stop()
        self.wait_exit()
        self.start(build)

    def cut_off(self) -> None:
        """Takes it off the network until `reconnect`. Without Docker, the scenario is skipped."""
        self._backend.require(Capability.PARTITION)
        self._context.fault("cut-off", self.name)
        self._backend.set_connected(self.name, False)

    def reconnect(self) -> None:
        """Ends a `cut_off`."""
        self._backend.set_connected(self.name, True)
        self._context.fault("reconnect", self.name)

    def wait_exit(self, timeout: Duration = DEFAULT_TIMEOUT) -> int:
        """Waits for its exit. Returns the status, or minus the number of the signal that ended it."""
        wanted = f"{self.name} to exit"
        return wait_for(
            wanted, lambda: self._backend.exit_code(self.name), timeout, seen=lambda: "it running"
        )

    def wait_ready(self, timeout: Duration = DEFAULT_TIMEOUT) -> None:
        """Waits until a client can take work, or a server votes. A time-out is inconclusive."""
        self._backend.await_agent(self.name, seconds(timeout) * self._context.header.time_scale)

    def _send(self, fault: FaultName, number: signal.Signals) -> None:
        self._backend.require(Capability.FAULTS)
        if fault in ("kill", "stop", "freeze"):
            self._context.save_journals()
        self._context.fault(fault, self.name, number.name)
        self._backend.signal(self.name, number)
        if self.name in self._backend.servers:
            self._context.recorder.reconnect()
