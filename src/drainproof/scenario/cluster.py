import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from drainproof.backends.base import Capability
from drainproof.backends.profile import Config
from drainproof.errors import BadInput, Unsupported
from drainproof.history import actions
from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Measurement
from drainproof.nomad.command_line.cli import Command
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.scenario import placement, raw
from drainproof.scenario.agent import Agent
from drainproof.scenario.context import BY_TWIST, Context
from drainproof.scenario.job import Job
from drainproof.scenario.node import Node
from drainproof.scenario.placement import Nodes
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for
from drainproof.support import places, redaction
from drainproof.support.builds import Build
from drainproof.support.durations import Duration


class Cluster:
    """The cluster of one scenario. The `cluster` fixture gives one."""

    def __init__(self, context: Context, home: Path = Path()) -> None:
        self._context = context
        self._home = home  # the folder of the scenario's file
        self._backend = context.backend
        self._nodes = [Node(context, name, node_id) for name, node_id in self._backend.nodes.items()]
        self._servers = tuple(Agent(context, name) for name in self._backend.servers)

    def __repr__(self) -> str:
        return f"<{self._backend.name} cluster of Nomad {self.version}>"

    @property
    def nodes(self) -> list[Node]:
        return list(self._nodes)

    @property
    def servers(self) -> tuple[Agent, ...]:
        if self._context.servers_added and not BY_TWIST.get():
            raise Unsupported("the scenario deals with the servers, of which the twist needs more")
        return self._servers

    @property
    def jobs(self) -> list[Job]:
        """Those that the scenario has registered or launched so far."""
        return list(self._context.jobs.values())

    @property
    def version(self) -> str:
        return self._context.header.nomad_version

    @property
    def build(self) -> Build:
        """The build under test, for `agent.start` and `agent.restart`."""
        return self._context.build

    @property
    def address(self) -> str:
        """The URL of a server that is up. Unless the cluster is `open`, a caller also needs `environment`."""
        return self.environment["NOMAD_ADDR"]

    @property
    def environment(self) -> dict[str, str]:
        """The `NOMAD_*` variables that point another program here: the address, certificates and token."""
        return self._backend.endpoint().variables()

    def since(self, *releases: str) -> bool:
        """Whether this Nomad has a change that came in these releases: one, and its backports."""
        has_it, header = self.build.release.includes(*releases), self._context.header
        if header.twist and self._backend.build.release.includes(*releases) != has_it:
            raise Unsupported(f"the scenario expects something else of {header.upgraded_from}")
        return has_it

    def run(
        self,
        name_or_path: str | os.PathLike[str],
        *,
        on: Nodes | None = None,
        **variables: object,
    ) -> Job:
        """Registers a job under a unique id, and returns it without waiting for it to start.

        Args:
            name_or_path: A job from `jobs/`, such as "service", or the path of any job file, from the
                scenario's own folder or else from the current one.
            on: The nodes on which it starts. It stays free to move, unless it is a system or sysbatch job.
            variables: Values for the job file's variables.

        Example: `job = cluster.run("service", on=source, count=3)`
        """
        return self._run(name_or_path, on, variables)

    def run_namesake(
        self, of: Job, name_or_path: str | os.PathLike[str], *, on: Nodes | None = None, **variables: object
    ) -> Job:
        """As `run`, but under the id `of` another job. The file must put it in another namespace.

        Example: `cluster.run_namesake(job, "service", namespace="staging")`
        """
        return self._run(name_or_path, on, variables, of)

    def _run(
        self,
        name_or_path: str | os.PathLike[str],
        on: Nodes | None,
        variables: Mapping[str, object],
        namesake: Job | None = None,
    ) -> Job:
        path = places.bundled_or_path("job", name_or_path, places.JOBS, ".nomad.hcl", self._home)
        bundled = path.parent == places.JOBS
        chosen = placement.listed(on)
        suffix = os.urandom(3).hex()
        build, own = self._backend.build, Capability.OWN_CLUSTER in self._backend.capabilities
        agent = self._backend.api.parse_job if bundled and own and build.release.includes("1.6.0") else None

        def render(changes: Mapping[str, object]) -> JobSpec:
            spec = JobSpec.parse(build.path, path, {**variables, **changes}, agent)
            if namesake and namesake.namespace == spec.namespace:
                raise BadInput(f"a namesake of {namesake.id} needs another namespace than {spec.namespace}")
            unique = f"{re.sub(r'[^A-Za-z0-9_.-]', '-', spec.id)[:60]}-{suffix}"
            spec.rename(namesake.id if namesake else unique)
            if bundled:
                spec.disable_logs()
            if not all((task.get("LogConfig") or {}).get("Disabled") for task in spec.tasks()):
                self._context.jobs_with_logs.add(spec.id)
            if chosen and spec.type in ("system", "sysbatch"):
                spec.confine_to([node.id for node in chosen])
            self._backend.admit(spec, bundled=bundled)
            self._context.ensure_namespace(spec.namespace)
            return spec

        job = Job(self._context, self._nodes, render, render({}))
        job._register(chosen)
        return job

    def life_of(self, allocation: Allocation) -> Life:
        """Returns all that has been recorded of the allocation so far, with its tasks' own notes.

        Example: `cluster.life_of(old).task.exited_at`
        """
        return self._context.timeline().lives[allocation.id]

    def lives_of(self, allocations: list[Allocation]) -> list[Life]:
        """As `life_of`, for several allocations at one moment."""
        lives = self._context.timeline().lives
        return [lives[allocation.id] for allocation in allocations]

    def read_files(self, allocation: Allocation, folder: str) -> dict[str, bytes]:
        """Returns the files below a `folder` of the allocation, such as `alloc/data`, by relative path."""
        api = self._context.api
        return {
            path: api.read_file(allocation, f"{folder}/{path}") for path in api.list_files(allocation, folder)
        }

    def read(self, path: str, **parameters: object) -> Any:
        """Nomad's answer to a GET request below `/v1/`, as JSON, for what no handle tells.

        Example: `evaluations = cluster.read(f"job/{job.id}/evaluations", namespace=job.namespace)`
        """
        return self._context.api.http.get(*path.strip("/").removeprefix("v1/").split("/"), **parameters)

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        on: Node | None = None,
        token: str | None = None,
        **parameters: object,
    ) -> Any:
        """Sends any request below `/v1/`, to a server or to the agent `on` that node, and records it.

        The body and the answer are JSON, or else bytes. A refusal raises NomadError, with its `status`.

        Example: `cluster.request("PUT", f"node/{node.id}/evaluate")`
        """
        return raw.send(
            self._context, method, path, body, parameters, agent=on.name if on else None, token=token
        )

    def cli(self, *arguments: str, on: Node | None = None) -> Command:
        """Starts the `nomad` command, against a server or against the agent `on` that node, and returns it.

        Example: `output = cluster.cli("node", "status", node.id).check()`
        """
        if on:
            self._backend.require(Capability.OWN_CLUSTER)
        for token in re.findall(r"(?<!\S)--?token[= ](\S+)", " ".join(arguments)):
            redaction.protect(token)
        self._context.act(actions.Cli(arguments))
        return self._context.spawn(arguments, agent=on.name if on else None)

    def measure(self, name: str, value: float, unit: str = "s") -> None:
        """Puts a figure, which must be finite, into the history and the report."""
        if not math.isfinite(value := float(value)):
            raise BadInput(f"the figure {name!r} must be a finite number, not {value}")
        self._context.recorder.add(Measurement(at=time.time(), name=str(name), value=value, unit=str(unit)))

    def add_node(self, config: Config | None = None, *, node_id: str | None = None) -> Node:
        """Starts one more client, with `config` on top of the profile's, and returns it once it is ready.

        Example: `cluster.add_node({"client": {"node_pool": "blue"}})`
        """
        self._context.twist.before_step()
        name = self._backend.add_client(config or {}, node_id)
        self._context.act(actions.AddNode(name))
        Agent(self._context, name).wait_ready()
        self._context.catch_up_with(self._backend.nodes[name])
        node = Node(self._context, name, self._backend.nodes[name])
        if not BY_TWIST.get():
            self._nodes.append(node)
        return node

    def wait_leader(self, timeout: Duration = DEFAULT_TIMEOUT) -> Agent:
        """Waits until the servers have a leader, and returns its agent."""

        def leader() -> Agent | None:
            name = self._backend.leader()
            return next((server for server in self.servers if server.name == name), None)

        return wait_for("a leader", leader, timeout, seen=lambda: "none", name="leader-elected")

    @contextmanager
    def scheduler_paused(self) -> Iterator[None]:
        """Nothing is scheduled within the `with` block, though the drainer goes on marking."""
        self._backend.require(Capability.OWN_CLUSTER)
        self._context.fault("pause-scheduler")
        self._context.api.pause_scheduler(True)
        try:
            yield
        finally:
            self._context.api.pause_scheduler(False)
            self._context.fault("resume-scheduler")

    def collect_garbage(self) -> None:
        """Asks for a forced collection, as `nomad system gc` does, and returns without waiting for it."""
        self._backend.require(Capability.OWN_CLUSTER)
        self._context.save_journals()
        self._context.fault("gc")
        self._context.api.collect_garbage()
        self._context.recorder.watch_removals(self._context.api.allocations)
