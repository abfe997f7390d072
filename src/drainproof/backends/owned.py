"""What backends that start their own agents share: who starts when, and with what configuration."""

import shlex
import signal
import socket
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import tenacity

from drainproof.backends import agent_config, credentials
from drainproof.backends.agent_config import Location
from drainproof.backends.base import Backend
from drainproof.backends.housekeeping.keepers import Line
from drainproof.backends.local.ports import PortTaken
from drainproof.backends.profile import Config, Profile, merge, refuse_reserved
from drainproof.errors import Inconclusive, NomadError
from drainproof.history.records import AgentNote
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.builds import agent_log
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.support import redaction, waiting
from drainproof.support.builds import Build

_PORT_ATTEMPTS = 4
_EXITING = 10.0


@dataclass
class Agent:
    location: Location
    build: Build
    config: Config  # on top of the profile's
    node_id: str | None = None
    is_server: bool = False
    is_client: bool = False
    leaving: bool = False  # we have asked it to end
    frozen: bool = False
    cut_off: bool = False
    started_at: float = 0.0

    @property
    def up(self) -> bool:
        return not (self.leaving or self.frozen or self.cut_off)


@lru_cache(maxsize=256)  # every request asks
def _at(access: Endpoint, address: str) -> Endpoint:
    return replace(access, address=address)


class OwnedBackend(Backend):
    driver = "raw_exec"  # a client is ready once this is
    has_real_clients = True  # a server leaves the machine's cgroups alone

    def __init__(self, build: Build, profile: Profile) -> None:
        super().__init__(build, profile)
        self.agents: dict[str, Agent] = {}
        self._access = Endpoint(address="")  # the token and certificates, for any address
        self._ready_servers: list[Location] = []  # those that a new client may join
        self._certificates: credentials.Certificates | None = None
        self._datacenters: set[str] = set()
        self._held = ExitStack()
        self._keeper: Line | None = None

    @abstractmethod
    def _open(self) -> Path:
        """Prepares an empty cluster, and returns a private folder on this machine that goes with it."""

    @abstractmethod
    def _locate(self, name: str) -> Location: ...

    @abstractmethod
    def _launch(self, agent: Agent, config: str, arguments: list[str]) -> None:
        """Runs `nomad agent -config=<config as a file> <arguments>`, the first time or again."""

    @abstractmethod
    def _host_and_port(self, agent: Agent) -> str:
        """Where the harness reaches the agent's HTTP API."""

    @abstractmethod
    def _send_signal(self, agent: Agent, number: int) -> None: ...

    @abstractmethod
    def _exit_codes(self) -> dict[str, int]:
        """Of the agents that have ended."""

    @abstractmethod
    def _read(self, name: str) -> str:
        """A file in the folder that the agents share. Empty if there is none."""

    def _start_consul(self) -> None:
        """If the profile has it."""

    def _hasten_election(self, server: Agent) -> None:
        """Of the only server, once it answers."""

    def _as_agents_see(self, path: Path) -> str:
        """The path under which agents find a file from the cluster's folder."""
        return str(path)

    def _start_keeper(self, folder: Path, **details: str) -> str:
        """`details` go into the ledger. Returns how it isolates the agents that it starts."""
        self._keeper = Line.for_cluster(details)
        return self._keeper.open(self.name, folder, self.name == "local" and self.has_real_clients, details)

    def _tell(self, order: str, *arguments: object) -> Any:
        assert self._keeper
        return self._keeper.tell(order, *arguments)

    def close(self, *, keep: bool) -> None:
        keeper, self._keeper = self._keeper, None
        with self._held:
            if keeper:
                keeper.close(keep=keep)

    def start(self, timeout: float) -> None:
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PortTaken),
            stop=tenacity.stop_after_attempt(_PORT_ATTEMPTS),
            before_sleep=lambda _: self._start_over(),
            reraise=True,
        ):
            with attempt:
                self._start(timeout)

    def _start_over(self) -> None:
        self.close(keep=False)
        self.agents, self.nodes, self._ready_servers = {}, {}, []
        self._access = Endpoint(address="")

    def _start(self, timeout: float) -> None:
        self._folder = self._open()
        if self.profile.closed:
            self._certificates = credentials.issue(self._folder)
            self._access = self._certificates.presenting(self._certificates.user)
        self._start_consul()
        dev = self.profile.dev
        self.servers = ["client-1"] if dev else [f"server-{n + 1}" for n in range(self.profile.servers)]
        for name in self.servers:
            self.agents[name] = Agent(self._locate(name), self.build, {}, is_server=True, is_client=dev)
        for name in self.servers:
            self._run(self.agents[name])
        self._await_answer(self.servers[0], timeout)
        if len(self.servers) == 1 and not dev:
            self._hasten_election(self.agents[self.servers[0]])
        if self.profile.acl:  # a client that knows no server could not check our token
            self._await_servers(timeout)
            self._add_clients()
        else:
            self._start_clients_during_election(timeout)
        for name, agent in self.agents.items():
            if agent.is_client or len(self.servers) > 1:
                self.await_agent(name, timeout)
        self._datacenters = self.api.datacenters()

    def _await_servers(self, timeout: float) -> None:
        self._await("a leader", lambda: self._probe().leader(), timeout)
        if self.profile.acl:
            token = self.api.bootstrap_acl(credentials.bootstrap_token())
            self._access = replace(self._access, token=redaction.protect(token))
        # Clients and jobs that arrive before the signing key can lose 20 s to a back-off.
        self._await("the signing key", lambda: self._probe().has_signing_key(), timeout)
        self._ready_servers = [self.agents[name].location for name in self.servers]

    def _add_clients(self) -> list[str]:
        return [self.add_client({}, None) for _ in range(self.profile.clients - self.profile.dev)]

    def _start_clients_during_election(self, timeout: float) -> None:
        """The clients learn of the servers only once those are ready."""
        clients = self._add_clients()
        self._await_servers(timeout)
        for name in clients:
            self._await_answer(name, timeout)
            self._probe(name).set_servers([location.rpc_address for location in self._ready_servers])

    def _await_answer(self, agent: str, timeout: float) -> None:
        self._await(f"{agent} to answer", self._probe(agent).answers, timeout, agent)

    def _credentials_of(self, agent: Agent) -> Config:
        if not (files := self._certificates):
            return {}
        tls = agent_config.tls(agent.location, *map(self._as_agents_see, (files.ca, files.agent)))
        return tls | ({"server": {"encrypt": credentials.gossip_key()}} if agent.is_server else {})

    def _run(self, agent: Agent) -> None:
        servers = [self.agents[name].location for name in self.servers]
        config = merge(
            agent_config.common(agent.location, self.profile),
            self._credentials_of(agent),
            agent_config.server(agent.location, servers, self.profile) if agent.is_server else {},
            agent_config.client(agent.location, self._ready_servers, self.profile) if agent.is_client else {},
            agent.config,
        )
        self._launch(
            agent, agent_config.render(config), ["-dev"] if agent.is_server and self.profile.dev else []
        )
        agent.leaving = agent.frozen = False
        agent.started_at = time.monotonic()

    def add_client(self, config: Config, node_id: str | None) -> str:
        refuse_reserved(config)
        name = f"client-{1 + sum(agent.is_client for agent in self.agents.values())}"
        self.agents[name] = Agent(self._locate(name), self.build, config, node_id, is_client=True)
        self._run(self.agents[name])
        return name

    def await_agent(self, agent: str, timeout: float) -> None:
        # On a client before 1.6, this request also ends a sleep of up to 10 s before its first heartbeat.
        def knows_leader() -> bool:
            return bool(self._probe(agent).leader())

        def node_id() -> str | None:
            return self._probe().ready_nodes(self.driver).get(agent) if knows_leader() else None

        if self.agents[agent].is_client:
            self.nodes[agent] = self._await(f"{agent} to be ready", node_id, timeout, agent)
        else:
            self._await(f"{agent} to find a leader", knows_leader, timeout, agent)
            self._await(
                f"{agent} to vote", lambda: self._probe().voters() >= len(self.servers), timeout, agent
            )

    def _probe(self, agent: str | None = None) -> Api:
        return Api(Transport(lambda: self.endpoint(agent), patience=0))

    def _await(self, what: str, probe: Callable[[], object], timeout: float, agent: str | None = None) -> str:
        def answer() -> object:
            self._refuse_dead_agents()
            with suppress(NomadError):
                return (not agent or self._listens(agent)) and probe()
            return None

        if found := waiting.until(answer, timeout):
            return str(found)
        name = agent or self.servers[0]
        tail = agent_log.last_lines(self.logs()[name])
        raise Inconclusive(f"waited {timeout:g} s for {what}. The log of {name} ends:\n{tail}")

    def _listens(self, agent: str) -> bool:
        """A request that finds nobody costs as much CPU as dozens of these."""
        host, _, port = self._host_and_port(self.agents[agent]).rpartition(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    def _refuse_dead_agents(self) -> None:
        for note in self.unasked_exits():
            error = PortTaken if "address already in use" in self.logs()[note.agent] else Inconclusive
            raise error(f"{note.agent} did not start: {note.text}")

    def unasked_exits(self) -> list[AgentNote]:
        return [
            AgentNote(
                at=time.time(),
                agent=name,
                what="exit",
                text=f"exit status {code}. Its log ends:\n{agent_log.last_lines(self.logs()[name])}",
            )
            for name, code in self._exit_codes().items()
            if not self.agents[name].leaving
        ]

    def endpoint(self, agent: str | None = None) -> Endpoint:
        agent = agent or (self._servers_up() or self.servers)[0]
        scheme = "https" if self.profile.closed else "http"
        return _at(self._access, f"{scheme}://{self._host_and_port(self.agents[agent])}")

    def _servers_up(self) -> list[str]:
        """Those that have run longest come first: a restarted one may not have caught up."""
        up = [name for name in self.servers if self.agents[name].up]
        return sorted(up, key=lambda name: self.agents[name].started_at)

    def leader(self) -> str | None:
        try:
            address = self._probe().leader()
        except NomadError:
            return None
        locations = (self.agents[name].location for name in self._servers_up())
        return next((location.name for location in locations if address == location.rpc_address), None)

    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        spec.move_to(datacenters=self._datacenters)
        if self.consul:
            spec.accept_any_consul()
        # Outside the allocation's folder, a task's notes outlast garbage collection and a partition.
        spec.set_environment("DRAINPROOF_JOURNAL", self._as_agents_see(self._folder / "journal"))

    def journal(self) -> str:
        return self._read("journal")

    def logs(self) -> dict[str, str]:
        return {name: self._read(f"{name}.log") for name in self.agents}

    def signal(self, agent: str, number: int) -> None:
        target = self.agents[agent]
        if number in (signal.SIGSTOP, signal.SIGCONT):
            target.frozen = number == signal.SIGSTOP
        elif number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
            target.leaving = True
        self._send_signal(target, number)

    def let_agents_exit(self) -> None:
        for name in self.agents:
            self.signal(name, signal.SIGCONT)
            self.signal(name, signal.SIGTERM)
        waiting.until(lambda: len(self._exit_codes()) >= len(self.agents), _EXITING, every=0.05)

    def exit_code(self, agent: str) -> int | None:
        return self._exit_codes().get(agent)

    def relaunch(self, agent: str, build: Build | None) -> None:
        self.agents[agent].build = build or self.agents[agent].build
        self._run(self.agents[agent])

    def access(self) -> list[str]:
        variables = self.endpoint().variables()
        token = variables.pop("NOMAD_TOKEN", None)
        lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        if token:
            (self._folder / "token").write_text(token)
            lines.append(f'export NOMAD_TOKEN="$(cat {shlex.quote(str(self._folder / "token"))})"')
        return [*lines, f"{shlex.quote(self.build.path)} node status"]
