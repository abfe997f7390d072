"""The interface that every backend offers to a scenario."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

from drainproof.backends.local.consul import Consul
from drainproof.backends.profile import Config, Profile
from drainproof.errors import Unsupported
from drainproof.history.records import AgentNote, Process
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.support.builds import Build


class Capability(StrEnum):
    OWN_CLUSTER = "own-cluster"
    FAULTS = "faults"
    PARTITION = "partition"
    LOOPBACK = "loopback"
    CSI = "csi"

    @property
    def advice(self) -> str:
        return {
            "own-cluster": "needs a cluster of its own: run it without --attach",
            "faults": "stops and starts agents: run it without --attach or --cluster dev",
            "partition": "cuts a node off the network: run it with --backend docker",
            "loopback": "talks to tasks on this machine: run it with --backend local",
            "csi": "runs the test CSI plugin on this machine: run it with --backend local",
        }[self]


class Backend(ABC):
    """One cluster, for the length of one scenario."""

    name: ClassVar[str]
    clock_skew: float = 0.0
    foreign_work: bool = False
    is_compared: bool = True  # by `diff`, which wants Nomad's own view of how it ended
    consul: Consul | None = None  # if the profile asks for it

    def __init__(self, build: Build, profile: Profile) -> None:
        self.build = build
        self.profile = profile
        self.api = Api(Transport(self.endpoint))
        self.servers: list[str] = []
        self.nodes: dict[str, str] = {}  # node ids by agent name

    @property
    @abstractmethod
    def capabilities(self) -> frozenset[Capability]: ...

    def require(self, *needs: Capability) -> None:
        for need in needs:
            if need not in self.capabilities:
                raise Unsupported(need.advice)

    @abstractmethod
    def start(self, timeout: float) -> None:
        """Returns once `profile.clients` nodes are ready. `close` is called even if this fails."""

    @abstractmethod
    def close(self, *, keep: bool) -> None: ...

    @abstractmethod
    def endpoint(self, agent: str | None = None) -> Endpoint:
        """That agent's API, or that of a server that is up."""

    @abstractmethod
    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        """Fits a job to this cluster, and arranges its removal, before it is sent."""

    def will_change(self, node_id: str) -> None:  # noqa: B027
        """Called before a scenario begins to watch for a drain of the node."""

    def permit(self, arguments: Sequence[str]) -> None:  # noqa: B027
        """Called before `nomad` runs with these arguments, or the API is asked for the same."""

    def answered(self, node_id: str) -> None:  # noqa: B027
        """Called once Nomad has taken or refused a permitted change to the node."""

    def reach_tasks(self) -> None:  # noqa: B027
        """Raises if requests from this machine to the tasks' addresses would go astray."""

    def owns_job(self, job_id: str) -> bool:
        return True

    def owns_node(self, node_id: str) -> bool:
        return True

    def journal(self) -> str | None:
        """What tasks wrote about themselves, or None if it lies in their allocation folders."""
        return None

    def watch_processes(self) -> Callable[[], list[Process]]:
        """Returns what gives the tasks' processes so far: none, unless they are on this machine."""
        return list

    def folder_of(self, client: str, allocation_id: str) -> Path | None:
        """An allocation's folder, if it is on this machine."""
        return None

    def let_agents_exit(self) -> None:  # noqa: B027
        """Called before `close` for a build that writes its coverage as it exits."""

    def logs(self) -> dict[str, str]:
        return {}

    def unasked_exits(self) -> list[AgentNote]:
        return []

    def access(self) -> list[str]:
        """Shell lines that point the `nomad` command at a kept cluster. They hold no token."""
        return []

    # What follows needs a capability; a backend that has it overrides the method.

    def add_client(self, config: Config, node_id: str | None) -> str:
        """Starts one more client and returns its name, without waiting for it."""
        raise Unsupported(Capability.OWN_CLUSTER.advice)

    def await_agent(self, agent: str, timeout: float) -> None:
        raise Unsupported(Capability.OWN_CLUSTER.advice)

    def leader(self) -> str | None:
        raise Unsupported(Capability.OWN_CLUSTER.advice)

    def signal(self, agent: str, number: int) -> None:
        raise Unsupported(Capability.FAULTS.advice)

    def exit_code(self, agent: str) -> int | None:
        """None while it runs; negative if a signal ended it."""
        raise Unsupported(Capability.FAULTS.advice)

    def relaunch(self, agent: str, build: Build | None) -> None:
        raise Unsupported(Capability.FAULTS.advice)

    def set_connected(self, agent: str, connected: bool) -> None:
        raise Unsupported(Capability.PARTITION.advice)

    def shared_folder(self) -> Path:
        """A folder that the harness and the tasks both see, and that goes with the cluster."""
        raise Unsupported(Capability.LOOPBACK.advice)
