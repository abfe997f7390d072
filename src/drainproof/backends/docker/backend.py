"""A container for each agent, on a private network.

The agent is not its container's main process, so that, as on a real machine, its tasks outlive it.
"""

import ipaddress
import os
import random
import tempfile
from pathlib import Path
from typing import Any

import psutil
import tenacity
from docker.types import IPAMConfig, IPAMPool

from drainproof.backends import agent_config
from drainproof.backends.agent_config import Location
from drainproof.backends.base import Capability
from drainproof.backends.docker import docker_engine
from drainproof.backends.docker.docker_engine import BINARY, FOLDER, explained
from drainproof.backends.housekeeping.host import NOBODY
from drainproof.backends.housekeeping.ledger import LABEL
from drainproof.backends.local import ports
from drainproof.backends.owned import Agent, OwnedBackend
from drainproof.backends.profile import Profile
from drainproof.errors import Unsupported
from drainproof.support.builds import Build

# Only in a subnet of our own choosing can a container keep its address. This range is set aside for tests.
_SUBNETS = ipaddress.IPv4Network("198.18.0.0/15")
# Not by name: eth0 comes back from a partition as eth1.
_INTERFACE = f'{{{{ GetAllInterfaces | include "network" "{_SUBNETS}" | attr "name" }}}}'
_HTTP, _RPC, _SERF = 4646, 4647, 4648

_LAUNCH = """
home=$1 node_id=$2; shift 2
echo $$ >"$home.pid"
[ -z "$node_id" ] || { mkdir -p "$home/client" && printf %s "$node_id" >"$home/client/client-id"; }
exec "$@" -config="$home.hcl" >>"$home.log" 2>&1
"""


class DockerBackend(OwnedBackend):
    name = "docker"

    def __init__(self, build: Build, profile: Profile, base: str) -> None:
        super().__init__(build, profile)
        self._base = base
        self._containers: dict[str, Any] = {}
        self._ports: dict[str, int] = {}  # on this machine's loopback
        self._runs: dict[str, str] = {}  # the `exec` in which each agent last ran
        self._copied: set[str] = set()  # the builds beside the image's own

    @property
    def capabilities(self) -> frozenset[Capability]:
        faults = () if self.profile.dev else (Capability.FAULTS, Capability.PARTITION)
        return frozenset((Capability.OWN_CLUSTER, *faults))

    def _open(self) -> Path:
        if others := set(self.profile.drivers) - {"raw_exec"}:
            raise Unsupported(f"needs the {min(others)} driver: run it with --backend local")
        if self.profile.consul:
            raise Unsupported("needs Consul beside its clients: run it with --backend local")
        self._engine = docker_engine.connect()
        self._docker = self._engine.client
        self._held.callback(self._docker.close)
        self._image = docker_engine.image(self._engine, self.build, self._base)
        folder = Path(tempfile.gettempdir(), f"drainproof-{os.urandom(6).hex()}").resolve()
        self._cluster, self._labels = folder.name, {LABEL: folder.name}
        with explained("make a network and a volume"):
            self._start_keeper(folder, engine=self._docker.info()["ID"])
            self._docker.volumes.create(self._cluster, labels=self._labels)
            self._make_network()
        return folder

    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: "overlap" in str(error)),
        stop=tenacity.stop_after_attempt(10),
        reraise=True,
    )
    def _make_network(self) -> None:
        subnet = random.SystemRandom().choice(list(_SUBNETS.subnets(new_prefix=25)))
        self._addresses = map(str, subnet.hosts())
        self._gateway = next(self._addresses)
        self._network = self._docker.networks.create(
            self._cluster,
            labels=self._labels,
            ipam=IPAMConfig(pool_configs=[IPAMPool(subnet=str(subnet), gateway=self._gateway)]),
            # No way out. An `internal` network would publish no ports either.
            options={"com.docker.network.bridge.enable_ip_masquerade": "false"},
        )

    def reach_tasks(self) -> None:
        ours = {address.address for addresses in psutil.net_if_addrs().values() for address in addresses}
        if self._gateway not in ours:  # as with Docker Desktop, or a rootless engine
            raise Unsupported("sends requests to tasks, but this machine is not on the containers' network")

    def _locate(self, name: str) -> Location:
        self._ports[name] = ports.claim(self._held)[0]
        return Location(
            name=name,
            data_dir=f"{FOLDER}/{name}",
            http=_HTTP,
            rpc=_RPC,
            serf=_SERF,
            task_ports=range(20_000, 32_000),
            host=next(self._addresses),
            bind="0.0.0.0",
            interface=_INTERFACE,
        )

    def _as_agents_see(self, path: Path) -> str:
        return f"{FOLDER}/{path.name}"

    def _launch(self, agent: Agent, config: str, arguments: list[str]) -> None:
        location, binary = agent.location, BINARY
        files: dict[str, bytes | Path] = {f"{location.name}.hcl": config.encode()}
        if not self._containers:
            files |= {path.name: path for path in self._folder.glob("*.pem")}
        if agent.build != self.build:
            binary = f"{FOLDER}/nomad-{agent.build.sha256[:12]}"
            if binary not in self._copied:
                self._copied.add(binary)
                files[Path(binary).name] = docker_engine.linux_binary(agent.build)
        environment = agent_config.environment(self.profile) | {"HOME": FOLDER}
        del environment["PATH"]  # the image's own
        command = [
            "sh",
            "-c",
            _LAUNCH,
            "-",
            location.data_dir,
            agent.node_id or "",
            binary,
            "agent",
            *arguments,
        ]
        with explained(f"start {location.name}"):
            if location.name not in self._containers:
                self._containers[location.name] = self._start_container(location)
            container = self._containers[location.name]
            with docker_engine.archive(files) as archive:
                container.put_archive(FOLDER, archive)
            run = self._docker.api.exec_create(container.id, command, environment=environment)["Id"]
            self._docker.api.exec_start(run, detach=True)
        self._runs[location.name] = run

    def _start_container(self, location: Location) -> Any:
        return self._engine.run(
            self._image,
            entrypoint=["sleep", "2147483647"],
            detach=True,
            init=True,
            use_config_proxy=False,  # or a disk would migrate through the user's proxy
            name=f"{self._cluster}-{location.name}",
            hostname=location.name,
            labels=self._labels,
            user=f"{NOBODY}:{NOBODY}",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            volumes={self._cluster: {"bind": FOLDER, "mode": "rw"}},
            network=self._cluster,
            networking_config={
                self._cluster: self._docker.api.create_endpoint_config(ipv4_address=location.host)
            },
            ports={f"{_HTTP}/tcp": ("127.0.0.1", self._ports[location.name])},
        )

    def _host_and_port(self, agent: Agent) -> str:
        return f"127.0.0.1:{self._ports[agent.location.name]}"

    def _send_signal(self, agent: Agent, number: int) -> None:
        location = agent.location
        if location.name not in self._exit_codes():
            with explained(f"signal {location.name}"):
                script = f'read -r pid <{location.data_dir}.pid; kill -{int(number)} "$pid"'
                self._containers[location.name].exec_run(["sh", "-c", script])

    def _exit_codes(self) -> dict[str, int]:
        with explained("say which agents run"):
            runs = {name: self._docker.api.exec_inspect(run) for name, run in self._runs.items()}
        codes = {name: run["ExitCode"] for name, run in runs.items() if not run["Running"]}
        return {name: 128 - code if code > 128 else code for name, code in codes.items() if code is not None}

    def set_connected(self, agent: str, connected: bool) -> None:
        self.require(Capability.PARTITION)
        self.agents[agent].cut_off = not connected
        with explained(f"{'reconnect' if connected else 'cut off'} {agent}"):
            if connected:
                self._network.connect(self._containers[agent], ipv4_address=self.agents[agent].location.host)
            else:
                self._network.disconnect(self._containers[agent])

    def _read(self, name: str) -> str:
        if not (container := next(iter(self._containers.values()), None)):
            return ""
        with explained(f"read {name}"):
            result = container.exec_run(["cat", f"{FOLDER}/{name}"], stderr=False)
        return str(result.output.decode(errors="replace"))

    def close(self, *, keep: bool) -> None:
        self._containers, self._runs = {}, {}
        super().close(keep=keep)
