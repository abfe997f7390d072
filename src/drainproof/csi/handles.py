"""What a scenario holds of the plugin and its volumes."""

import os
import sys
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec

from drainproof.backends import task_drivers
from drainproof.backends.base import Capability
from drainproof.errors import BadInput, unknown
from drainproof.history import journal
from drainproof.history.records import CsiNote, Record
from drainproof.nomad.csi_api import Counts, CsiApi
from drainproof.programs.storage import Storage
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.job import Job
from drainproof.scenario.node import Node
from drainproof.scenario.placement import Nodes, listed
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for
from drainproof.support.durations import Duration
from drainproof.support.durations import seconds as to_seconds

Layout = Literal["system", "service", "monolith"]
Role = Literal["node", "controller", "monolith"]

CALLS = (
    "GetPluginInfo", "GetPluginCapabilities", "Probe",
    "ControllerGetCapabilities", "ValidateVolumeCapabilities",
    "ControllerPublishVolume", "ControllerUnpublishVolume",
    "NodeGetInfo", "NodeGetCapabilities",
    "NodeStageVolume", "NodeUnstageVolume", "NodePublishVolume", "NodeUnpublishVolume",
)  # fmt: skip


def run_plugin(cluster: Cluster, layout: Layout = "system", *, controller_on: Node | None = None) -> "Plugin":
    """Runs a plugin on every node, and returns it once Nomad counts all its instances as healthy.

    Args:
        layout: "system" or "service" is the type of the node plugin's job, which has one controller
            beside it. A "monolith" is one system job.
        controller_on: The controller's node. By default the last.

    Example: `plugin = csi.run_plugin(cluster); volume = plugin.create_volume()`
    """
    _choose("layout", layout, get_args(Layout))
    plugin, nodes = Plugin(cluster), cluster.nodes
    if layout == "monolith":
        if controller_on:
            raise BadInput("a monolith has a controller on every node: leave `controller_on` out")
        plugin.node_job = plugin.controller_job = plugin.run("monolith")
    else:
        plugin.controller_job = plugin.run("controller", job_type="service", on=controller_on or nodes[-1])
        plugin.node_job = plugin.run("node", job_type=layout, on=nodes if layout == "service" else None)
    plugin.wait_healthy(nodes=len(nodes), controllers=len(nodes) if layout == "monolith" else 1)
    plugin.controller_job.wait_healthy()
    plugin.node_job.wait_healthy()
    return plugin


class Plugin:
    """One plugin id, with its storage. `run_plugin` makes one that is ready; a new one runs nothing yet."""

    node_job: Job
    controller_job: Job

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._context = context = cluster._context
        context.backend.require(Capability.CSI)
        if task_drivers.OWN not in context.backend.profile.drivers:
            raise BadInput('the CSI plugin needs its profile: use @pytest.mark.nomad(profile="csi")')
        self.id = f"csi-{os.urandom(3).hex()}"
        self._api = CsiApi(context.api.http)
        self._storage = Storage(context.backend.shared_folder() / self.id)
        self._storage.folder.mkdir()
        self._volumes: list[Volume] = []
        has_exec = {node.name for node in cluster.nodes} <= set(context.api.ready_nodes("exec"))
        self.driver = "exec" if has_exec else task_drivers.OWN  # for tasks that mount its volumes
        context.sources.append(self._records)

    def __repr__(self) -> str:
        return f"<CSI plugin {self.id}>"

    def run(
        self, role: Role, *, job_type: Literal["system", "service"] = "system", on: Nodes | None = None
    ) -> Job:
        """Registers one job of the plugin, and returns it. A service has one instance for each node in `on`.

        Example: `plugin.run("controller", job_type="service", on=spare)`
        """
        _choose("role", role, get_args(Role))
        _choose("job type", job_type, ("system", "service"))
        return self._cluster.run(
            "csi_plugin",
            on=on,
            plugin_id=self.id,
            role=role,
            job_type=job_type,
            count=len(listed(on)) if on and job_type == "service" else 1,
            python=sys.executable,
            storage=str(self._storage.folder),
            mounting="bind" if self.driver == "exec" else "link",
        )

    def counts(self) -> Counts | None:
        """Its healthy and expected instances, as the servers count them. None if they do not know it."""
        return self._api.counts(self.id)

    def is_listed_by(self, node: Node) -> bool:
        """Whether the servers' record of that node names the plugin."""
        return self.id in self._api.plugins_of(node.id)

    def wait_healthy(self, *, nodes: int, controllers: int, timeout: Duration = DEFAULT_TIMEOUT) -> None:
        """Waits until the servers count exactly so many healthy node plugins and controllers."""

        def healthy() -> bool | None:
            counts = self.counts()
            return (counts and (counts.nodes, counts.controllers) == (nodes, controllers)) or None

        wanted = f"{nodes} healthy node plugin(s) and {controllers} controller(s) of {self.id}"
        wait_for(wanted, healthy, timeout, seen=lambda: str(self.counts()), name="plugin-healthy")

    def create_volume(
        self,
        *,
        shared: bool = False,
        read_only: bool = False,
        per_alloc: bool = False,
        namespace: str = "default",
    ) -> "Volume":
        """Makes and registers an empty volume for one writer, and returns it.

        Args:
            shared: It is for writers on any nodes.
            read_only: It is for a reader, and a job of `run_writer` writes nothing to it.
            per_alloc: It is registered as `ID[0]`, for the first allocation of a group.
            namespace: Where it lives, and with it a job of `run_writer`.

        Example: `volume = plugin.create_volume(shared=True)`
        """
        if shared and read_only:
            raise BadInput("a volume is either `shared` or `read_only`")
        volume = Volume(self, f"{self.id}-volume-{len(self._volumes) + 1}")
        mode = "single-node-reader-only" if read_only else "single-node-writer"
        volume.access_mode = "multi-node-multi-writer" if shared else mode
        volume.namespace, volume.per_alloc = namespace, per_alloc
        self._context.ensure_namespace(namespace)
        self._context.act("create-volume", volume.id)
        self._storage.create(volume.id)
        self._api.register_volume(volume._registered_as, volume.id, namespace, self.id, volume.access_mode)
        self._volumes.append(volume)
        return volume

    def run_writer(self, *volumes: "Volume", on: Nodes | None = None, **variables: object) -> Job:
        """Runs jobs/csi_writer.nomad.hcl, a service that reads and writes these volumes, and returns the job.

        Args:
            on: The nodes that it prefers.
            variables: The job file's, such as `stop_seconds`, `shutdown_delay` and `kill_timeout`.

        Example: `plugin.run_writer(volume, on=source, stop_seconds=2).wait_healthy()`
        """
        if not volumes or not all(isinstance(volume, Volume) for volume in volumes):
            raise BadInput("a writer takes one or more volumes from `create_volume`")
        ids = [volume.id for volume in volumes]
        # Not `on`, which closes the other nodes for a moment: before 1.6.1 that silences a controller.
        variables = {n: getattr(volumes[0], n) for n in ("access_mode", "per_alloc", "namespace")} | variables
        variables |= {"volumes": ids, "driver": self.driver, "prefers": [node.id for node in listed(on)]}
        return self._cluster.run("csi_writer", on=None, **variables)

    def slow_down(self, call: str, seconds: Duration) -> None:
        """From now on, that call waits before it acts, as in `plugin.slow_down("NodeUnstageVolume", 2)`."""
        _choose("CSI call", call, CALLS)
        self._storage.set_fault(call, delay=to_seconds(seconds))
        self._context.act("slow-down", call, seconds=seconds)

    def fail(self, call: str, times: int = 1) -> None:
        """The next `times` calls of that name, to any instance, do nothing and answer INTERNAL."""
        _choose("CSI call", call, CALLS)
        if not isinstance(times, int) or times < 0:
            raise BadInput(f"`times` must be a whole number, 0 or more, not {times!r}")
        self._storage.set_fault(call, failures=times)
        self._context.act("fail", call, times=times)

    def notes(self, call: str | None = None, *, on: Node | None = None) -> list[CsiNote]:
        """Returns the beginning and the end of each call so far, and each instance's `Start` and `Stop`.

        Example, for one call on one node: `plugin.notes("NodeUnpublishVolume", on=source)`
        """
        if call is not None:
            _choose("CSI call", call, (*CALLS, "Start", "Stop"))
        text = self._storage.notes.read_bytes() if self._storage.notes.exists() else b""
        notes = msgspec.json.Decoder(CsiNote).decode_lines(text.rpartition(b"\n")[0])
        chosen = (n for n in notes if call in (None, n.call) and (on is None or n.node_id == on.id))
        return sorted(chosen, key=lambda note: note.at)

    def _records(self) -> Sequence[Record]:
        # A task in a chroot cannot reach the cluster's journal, so it keeps one on a volume.
        journals = (volume.read("journal") for volume in self._volumes)
        return [*self.notes(), *(note for text in journals for note in journal.notes(text))]


class Volume:
    """A registered volume. `plugin.create_volume` makes one."""

    access_mode: str
    namespace: str
    per_alloc: bool

    def __init__(self, plugin: Plugin, volume_id: str) -> None:
        self._plugin = plugin
        self.id = volume_id
        self.path = plugin._storage.path_of(volume_id)

    def __repr__(self) -> str:
        return f"<volume {self.id}>"

    @property
    def _registered_as(self) -> str:
        return self.id + "[0]" * self.per_alloc

    def read(self, name: str) -> str:
        """Returns the text of its file `name`, straight from the storage. Empty if there is none."""
        path = self.path / name
        return path.read_text(errors="replace") if path.exists() else ""

    def claims(self) -> set[str]:
        """The ids of the allocations that hold it, by the servers' account."""
        return self._plugin._api.claims(self._registered_as, self.namespace)

    def attached_to(self) -> Node | None:
        """Returns the node that it is attached to, by the storage's account, or None."""
        node_id = self._plugin._storage.attached_to(self.id)
        return next((node for node in self._plugin._cluster.nodes if node.id == node_id), None)

    def steps(self, on: Node) -> list[str]:
        """The calls that have succeeded for it on that node, each once, in the order of their first end."""
        ends = (n for n in self._plugin.notes(on=on) if n.volume == self.id and n.phase == "end")
        return list(dict.fromkeys(n.call for n in ends if not n.error and "Validate" not in n.call))


def _choose(kind: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise BadInput(unknown(kind, str(value), choices))
