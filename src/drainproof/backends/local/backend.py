"""Agents as processes on this machine's loopback interface."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psutil

from drainproof.backends import agent_config
from drainproof.backends.agent_config import Location
from drainproof.backends.base import Capability
from drainproof.backends.housekeeping import cgroups, host, sweep
from drainproof.backends.housekeeping.isolation import Isolation
from drainproof.backends.housekeeping.ledger import LABEL, Ledger
from drainproof.backends.local import ports, task_drivers
from drainproof.backends.local.consul import Consul
from drainproof.backends.local.processes import ProcessWatch
from drainproof.backends.owned import Agent, OwnedBackend
from drainproof.backends.profile import Config, Profile, merge
from drainproof.errors import Inconclusive
from drainproof.history.records import Process
from drainproof.nomad.api.rpc import Rpc
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.support.builds import Build

# A CSI plugin's socket lies deep inside the data folder, and a socket's path is limited.
MAX_DATA_DIR = 42 if host.LINUX else 38
_FIRST_ELECTION = 1.0  # left alone, a server waits from this long to twice as long


class LocalBackend(OwnedBackend):
    name = "local"
    isolation = Isolation.NONE

    def __init__(self, build: Build, profile: Profile, consul: Build | None = None) -> None:
        super().__init__(build, profile)
        self._consul_build = consul

    @property
    def capabilities(self) -> frozenset[Capability]:
        # A dev agent keeps its state in memory, so it does not survive a restart.
        lacking = {Capability.PARTITION} | ({Capability.FAULTS} if self.profile.dev else set())
        return frozenset(Capability) - lacking

    def _parent_folder(self) -> str:
        return tempfile.gettempdir()

    def _environment(self) -> dict[str, str]:
        return agent_config.environment(self.profile) | {"TMPDIR": str(self._folder / "tmp")}

    def _open(self) -> Path:
        folder = Path(self._parent_folder(), f"drainproof-{os.urandom(4).hex()}").resolve()
        if len(os.fsencode(folder / "client-10")) > MAX_DATA_DIR:
            folder = Path("/tmp", folder.name)
            folder = folder.resolve() if host.LINUX else folder  # /private/tmp would be too long again
        self.isolation = Isolation(self._start_keeper(folder, **self._find_engine()))
        self._strangers = [] if self.isolation == Isolation.CGROUPS else psutil.pids()
        (folder / "tmp").mkdir()
        return folder

    def _start_consul(self) -> None:
        if build := self._consul_build:
            claim_ports = partial(ports.claim, self._held)
            self.consul = Consul(build, self._folder, self._certificates, self._tell, claim_ports)

    def _find_engine(self) -> dict[str, str]:
        """Containers outlive their client, so the keeper must know where they are."""
        if "docker" not in self.profile.drivers:
            return {}
        from drainproof.backends.docker import docker_engine  # slow to import

        with closing(docker_engine.connect().client) as client, docker_engine.explained("say who it is"):
            return {"engine": client.info()["ID"]}

    def _locate(self, name: str) -> Location:
        block = ports.claim(self._held)
        http, rpc, serf = block[:3]
        return Location(
            name=name,
            data_dir=str(self._folder / name),
            http=http,
            rpc=rpc,
            serf=serf,
            task_ports=block[3:],
            interface="lo" if host.LINUX else "lo0",
            consul=self.consul.add_agent(name) if self.consul and name.startswith("client") else "",
        )

    def _launch(self, agent: Agent, config: str, arguments: list[str]) -> None:
        name = agent.location.name
        if agent.node_id:
            state = Path(agent.location.data_dir, "client")
            state.mkdir(parents=True, exist_ok=True)
            (state / "client-id").write_text(agent.node_id)
        config_file = self._folder / f"{name}.hcl"
        config_file.write_text(config, encoding="utf-8")
        environment = self._environment()
        if agent.is_client:
            environment |= _spare_lsb_release(self._folder / "etc")
        if "docker" in self.profile.drivers and "DOCKER_HOST" in os.environ:
            environment["DOCKER_HOST"] = os.environ["DOCKER_HOST"]
        if agent.is_client and (settings := self._driver_settings()):
            (drivers := self._folder / f"{name}-drivers.hcl").write_text(
                agent_config.render(settings), "utf-8"
            )
            arguments = [*arguments, f"-config={drivers}"]
        if agent.is_client and task_drivers.OWN in self.profile.drivers:
            environment |= task_drivers.python_environment()
        command = [agent.build.path, "agent", *arguments, f"-config={config_file}"]
        self._tell("start", name, command, environment, str(self._folder / f"{name}.log"))

    def _driver_settings(self) -> Config:
        own = task_drivers.OWN in self.profile.drivers
        return merge(
            task_drivers.install_own(self._folder) if own else {},
            task_drivers.small_chroot() if own or self.driver == "exec" else {},
        )

    def _refuse_dead_agents(self) -> None:
        try:
            super()._refuse_dead_agents()
        except Inconclusive as error:
            if self.isolation == Isolation.STUCK and "process manager" in str(error):
                raise Inconclusive(f"{self.isolation}: run as another user, or allow CAP_SETUID") from None
            raise

    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        super().admit(spec, bundled=bundled)
        spec.label_containers({LABEL: self._folder.name})

    def _host_and_port(self, agent: Agent) -> str:
        return f"{agent.location.host}:{agent.location.http}"

    def _send_signal(self, agent: Agent, number: int) -> None:
        self._tell("send", agent.location.name, number)

    def _exit_codes(self) -> dict[str, int]:
        return {name: code for name, code in self._tell("exit_codes").items() if name in self.agents}

    def _read(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def _hasten_election(self, server: Agent) -> None:
        if self._certificates:
            self.rpc_to(server.location.name).call_election(before=server.started_at + _FIRST_ELECTION)

    def rpc_to(self, server: str) -> Rpc:
        """It speaks as one of the cluster's agents."""
        files = self._certificates
        assert files
        tls = files.presenting(files.agent, self.endpoint(server).address).tls_context()
        assert tls
        rpc = Rpc(self.agents[server].location.rpc, tls)
        self._held.callback(rpc.hang_up)
        return rpc

    def watch_processes(self) -> Callable[[], list[Process]]:
        assert self._keeper
        cgroup = Path(self._tell("cgroup")) if self.isolation == Isolation.CGROUPS else None
        watch = ProcessWatch(self._keeper.pid, cgroup=cgroup, strangers=self._strangers)
        self._held.callback(watch.stop)
        return watch.records

    def folder_of(self, client: str, allocation_id: str) -> Path:
        return self._folder / client / "alloc" / allocation_id

    def shared_folder(self) -> Path:
        return self._folder


def _spare_lsb_release(etc: Path) -> dict[str, str]:
    """Without a file of that name, a client runs this slow script again and again, and learns nothing.

    So it is given the files that name this system, and an empty one beside them.
    """
    if Path("/etc/lsb-release").exists() or not Path("/usr/bin/lsb_release").exists():
        return {}
    if not etc.exists():
        etc.mkdir()
        for path in Path("/etc").iterdir():
            if path.name.endswith(("release", "version", "machine-id")):
                (etc / path.name).symlink_to(path)
        (etc / "lsb-release").touch()
    return {"HOST_ETC": str(etc)}


def undo(ledger: Ledger) -> str:
    """Removes the cluster of a run that was kept, or whose keeper was killed."""
    folder, header = ledger.cluster_folder(), ledger.read()[0]
    trees = ledger.cgroups() if int(header["version"]) > 1 else _cgroups_of_version_1(folder)
    sweep.kill(lambda: sweep.marked(folder) + sweep.inside(trees), trees)
    if host.LINUX and os.geteuid() == 0:
        with suppress(OSError), host.as_nobody():  # in a container, root may not read another's environment
            sweep.kill(lambda: sweep.marked(folder))
    sweep.remove(folder, trees, ledger if "engine" in header else None)
    return f"the local cluster in {folder}"


def _cgroups_of_version_1(folder: Path) -> list[Path]:
    """Its tasks' cgroups lie in parents that all clients share. Those parents stay."""
    ours = [allocation.name for allocation in folder.glob("*/alloc/*-*")]
    for process in sweep.marked(folder):  # before Nomad 1.7, a raw_exec task's cgroup has a random name
        with suppress(OSError):
            listing = Path(f"/proc/{process.pid}/cgroup").read_text()
            ours += re.findall(r":freezer:/nomad/([0-9a-f-]{36})$", listing, re.MULTILINE)
    groups = [*cgroups.TOP.glob("nomad.slice/**"), *cgroups.TOP.glob("*/nomad/**")]
    return [group for group in groups if group.name.startswith(tuple(ours))]
