"""Schedules on the twin: a real server whose clients are acted. It costs a fraction of a real cluster.

Only what the servers do counts there, and what it shows is a suspicion until real clients show it too.
"""

import dataclasses
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain

from msgspec.structs import replace

from drainproof.backends.base import Backend
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.profile import Config, Profile, merge
from drainproof.backends.settings import Settings
from drainproof.errors import DrainproofError
from drainproof.explore.acting import Actors
from drainproof.explore.edits import without
from drainproof.explore.schedule import Schedule
from drainproof.explore.step import Step
from drainproof.history.records import Allocation, Process
from drainproof.judging.judge import Judge
from drainproof.nomad.api import shapes
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.rehearse.twin import NO_HEARTBEATS
from drainproof.scenario.cluster import Cluster
from drainproof.support.builds import Build

_ABOUT_CLIENTS = (
    "csi-order delay-comes-first deregisters-first disk-follows health-comes health-waits kill-timeout "
    "no-stale-service one-process placed-starts services-stay spares-callers stop-order survives-restart"
)
_ATTRIBUTES = {"nomad.service_discovery": "true", "os.signals": "SIGTERM"}  # that the jobs ask for
_MEMORY, _ROOMY = "/dev/shm", 2**30
_RESTORING = 10.0
_PLAYS = 12  # on one server, since each restore starts another copy of the leader's periodic work
_ROOM = shapes.Capacity(
    Cpu=shapes.Processor(CpuShares=10_000, TotalCpuCores=1, ReservableCpuCores=(0,)),
    Memory={"MemoryMB": 10_000},
    Disk={"DiskMB": 100_000},
    Networks=(shapes.Network(Mode="host", Device="lo", CIDR="127.0.0.1/32", IP="127.0.0.1", MBits=1000),),
)


def fit(schedule: Schedule) -> Schedule | None:
    """Without all that takes a real client. None if no drain is left."""
    steps = [replace(step, volume=None) if step.volume else step for step in schedule.steps]
    steps = [replace(step, when=None) if step.when == "unpublished" else step for step in steps]
    kept = without(steps, cut={n for n, step in enumerate(steps) if step.needs_clients})
    drains = any(step.drains for step in kept)
    return Schedule(clients=schedule.clients, steps=tuple(kept)) if drains else None


def judge_for(judge: Judge) -> Judge:
    rules = [rule for rule in judge.rules if rule.name not in _ABOUT_CLIENTS.split()]
    return dataclasses.replace(judge, rules=rules)


class Servers:
    """The twins' servers. Starting one costs much of a schedule, so each plays one after another."""

    def __init__(self) -> None:
        self._idle: defaultdict[str, list[_Twin]] = defaultdict(list)

    def lend(self, build: Build, profile: Profile) -> Backend:
        idle = self._idle[repr((build, replace(profile, clients=1)))]
        try:
            twin = idle.pop()
        except IndexError:
            return _Twin(build, profile, idle.append)
        twin.profile = profile
        return twin

    def close(self) -> None:
        """Once none is lent."""
        with ExitStack() as each:
            for twin in chain(*self._idle.values()):
                each.callback(twin.remove)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TwinSettings(Settings):
    servers: Servers

    def make_backend(self, build: Build, profile: Profile) -> Backend:
        server = merge(profile.server_config, {"server": NO_HEARTBEATS})
        return self.servers.lend(build, replace(profile, server_config=server))


@contextmanager
def acted(cluster: Cluster) -> Iterator[Callable[[Step], None]]:
    """Acts its clients meanwhile. Gives what has to be told of each step before it is taken."""
    context, twin = cluster._context, cluster._context.backend
    assert isinstance(twin, _Twin)
    context.api = _ActedApi(context.api.http, twin.actors)
    context.recorder.listeners.append(twin.actors.tell)
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(twin.actors.act)
        try:
            yield twin.coming.append
        finally:
            twin.actors.tell(None)
        acting.result()


class _Twin(LocalBackend):
    has_real_clients = False
    is_compared = False

    def __init__(self, build: Build, profile: Profile, give_back: Callable[["_Twin"], None]) -> None:
        super().__init__(build, profile)
        self._give_back = give_back
        self._when_new = b""  # a snapshot of the server
        self._played = 0

    def _parent_folder(self) -> str:
        """In memory if it can be, since writing Raft's log to a disk takes a sixth of a server's CPU."""
        roomy = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _ROOMY
        return _MEMORY if roomy else super()._parent_folder()

    def _environment(self) -> dict[str, str]:
        """Dozens of twins share each core, so a second thread would only spin."""
        return super()._environment() | {"GOMAXPROCS": "1"}

    def _add_clients(self) -> list[str]:
        return []

    def start(self, timeout: float) -> None:
        if not self._when_new:
            super().start(timeout)
            self._when_new = self.api.http.read("operator", "snapshot").data
            self._rpc, self._datacenters = self.rpc_to(self.servers[0]), {"dc1"}
        self.coming: list[Step] = []
        self._steps: dict[str, Step] = {}
        self._names: dict[str, str] = {}
        self.nodes, self._played = {}, self._played + 1
        self.actors = Actors(self.api.http, self._rpc, self._steps, self._names)
        for _ in range(self.profile.clients):
            self.add_client({}, None)

    def close(self, *, keep: bool) -> None:
        if self._made_new():
            self._give_back(self)
        else:
            self.remove()

    def _made_new(self) -> bool:
        """A restore also makes the server set up its drainer and its queues anew."""
        if not (self.nodes and self._servers_up() and self._played < _PLAYS):
            return False
        self._rpc.hang_up()
        try:
            self.api.http.put("operator", "snapshot", body=self._when_new)
            self._await_servers(_RESTORING)
        except DrainproofError:
            return False
        os.truncate(self._folder / f"{self.servers[0]}.log", 0)
        return True

    def remove(self) -> None:
        super().close(keep=False)

    def add_client(self, config: Config, node_id: str | None) -> str:
        name, node_id = f"client-{len(self.nodes) + 1}", node_id or str(uuid.uuid4())
        self.nodes[name], self._names[node_id] = node_id, name
        self._rpc.register(
            shapes.Node(
                ID=node_id,
                Name=name,
                Datacenter="dc1",
                Attributes=_ATTRIBUTES | {"nomad.version": self.build.version},
                NodeResources=_ROOM,
                Drivers={"raw_exec": shapes.Driver(Detected=True, Healthy=True)},
            )
        )
        return name

    def await_agent(self, agent: str, timeout: float) -> None:
        if agent in self.agents:
            super().await_agent(agent, timeout)

    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        super().admit(spec, bundled=bundled)
        self._steps.setdefault(spec.id, self.coming[-1])

    def journal(self) -> str:
        return "".join(self.actors.journal())

    def watch_processes(self) -> Callable[[], list[Process]]:
        return list


class _ActedApi(Api):
    def __init__(self, http: Transport, actors: Actors) -> None:
        super().__init__(http)
        self._actors = actors

    def signal_allocation(self, allocation: Allocation, signal: str, task: str | None) -> None:
        self._actors.signal(allocation.id, signal)
