"""What a scenario holds of the plugin and its volumes."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from drainproof.backends.base import Capability
from drainproof.backends.local import task_drivers
from drainproof.csi import providers
from drainproof.csi.blame import MOUNT, RELEASE
from drainproof.csi.third_party import AccessMode, Role
from drainproof.errors import BadInput, Unsupported, unknown
from drainproof.history import actions
from drainproof.history.records import CsiNote
from drainproof.nomad.api.csi_api import Counts, CsiApi, Spec, volume_spec
from drainproof.nomad.api.transport import Transport
from drainproof.programs.storage import Storage
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.job import Job
from drainproof.scenario.node import Node
from drainproof.scenario.placement import Nodes, listed
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for
from drainproof.support.durations import Duration
from drainproof.support.durations import seconds as to_seconds

Layout = Literal["system", "service", "monolith"]

CALLS = (
    "GetPluginInfo", "GetPluginCapabilities", "Probe",
    "ControllerGetCapabilities", "CreateVolume", "DeleteVolume", "ValidateVolumeCapabilities",
    "ControllerPublishVolume", "ControllerUnpublishVolume",
    "NodeGetInfo", "NodeGetCapabilities",
    "NodeStageVolume", "NodeUnstageVolume", "NodePublishVolume", "NodeUnpublishVolume",
)  # fmt: skip


def run_plugin(cluster: Cluster, layout: Layout = "system", *, controller_on: Node | None = None) -> "Plugin":
    """Runs a plugin on every node, and returns it once Nomad counts all its instances as healthy.

    Args:
        layout: "system" or "service" is the type of the node plugin's job, which has one controller
            beside it. A "monolith" is one system job.
        controller_on: The controller's node. By default the last. A plugin that has no controller gets none.

    Example: `plugin = csi.run_plugin(cluster); volume = plugin.create_volume()`
    """
    _choose("layout", layout, get_args(Layout))
    plugin, nodes = Plugin(cluster), cluster.nodes
    if layout == "monolith":
        if controller_on:
            raise BadInput("a monolith has a controller on every node: leave `controller_on` out")
        plugin.node_job = plugin.controller_job = plugin.run("monolith")
    else:
        if controller_on or plugin.offers("controller"):
            plugin.controller_job = plugin.run(
                "controller", job_type="service", on=controller_on or nodes[-1]
            )
        plugin.node_job = plugin.run("node", job_type=layout, on=nodes if layout == "service" else None)
    controllers = len(nodes) if layout == "monolith" else int(plugin.offers("controller"))
    if controllers:  # the jobs come first, since waiting for them costs no request
        plugin.controller_job.wait_healthy()
    plugin.node_job.wait_healthy()
    plugin.wait_healthy(nodes=len(nodes), controllers=controllers)
    plugin._wait_known_to_followers(controllers)
    return plugin


class Plugin:
    """One plugin id, with its storage. `run_plugin` makes one that is ready; a new one runs nothing yet.

    It is the test plugin, or the one that `--csi-plugin` describes.
    """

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
        if described := context.settings.csi_plugin:
            self._provider: providers.Own = providers.ThirdParty(context, self._storage, described)
        else:
            self._provider = providers.Own(context, self._storage)
        self.driver = self._provider.driver  # for tasks that mount its volumes
        context.sources.append(self._provider.records)

    def __repr__(self) -> str:
        return f"<CSI plugin {self.id}>"

    def offers(self, what: str) -> bool:
        """Whether it has that role, access mode or call. It declares its calls as it becomes healthy.

        Example: `if plugin.offers("NodeStageVolume"): ...`
        """
        _choose("role, access mode or CSI call", what, (*get_args(Role), *get_args(AccessMode), *CALLS))
        return self._provider.offers(what)

    def require(self, what: str) -> None:
        """Skips the scenario unless the plugin `offers` that, as in `plugin.require("controller")`."""
        if not self.offers(what):
            raise Unsupported(f"needs a CSI plugin that offers {what}")

    @property
    def mount_steps(self) -> list[str]:
        """The calls that bring a volume to a task, in order, as far as the plugin declares them."""
        return list(filter(self.offers, MOUNT))

    @property
    def release_steps(self) -> list[str]:
        """The calls that undo `mount_steps`, in order."""
        return list(filter(self.offers, RELEASE))

    def run(
        self, role: Role, *, job_type: Literal["system", "service"] = "system", on: Nodes | None = None
    ) -> Job:
        """Registers one job of the plugin, and returns it. A service has one instance for each node in `on`.

        Example: `plugin.run("controller", job_type="service", on=spare)`
        """
        _choose("role", role, get_args(Role))
        _choose("job type", job_type, ("system", "service"))
        self.require(role)
        return self._cluster.run(
            "csi_plugin",
            on=on,
            plugin_id=self.id,
            role=role,
            job_type=job_type,
            count=len(listed(on)) if on and job_type == "service" else 1,
            python=sys.executable,
            storage=str(self._storage.folder),
            **self._provider.plugin_variables,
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

    def _wait_known_to_followers(self, controllers: int) -> None:
        """A call to a controller goes by way of its node's server, which may be behind the leader."""
        backend = self._context.backend
        if len(backend.servers) == 1:
            return
        running = (name for name in backend.servers if backend.exit_code(name) is None)
        up = [CsiApi(Transport(partial(backend.endpoint, name))) for name in running]

        def known() -> bool | None:
            told = (api.counts(self.id, stale=True) for api in up)
            return all(counts and counts.controllers == controllers for counts in told) or None

        wait_for(f"every server to know {self.id}", known, DEFAULT_TIMEOUT, seen=str)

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
        mode = "single-node-reader-only" if read_only else "single-node-writer"
        self.require(mode := "multi-node-multi-writer" if shared else mode)
        name = f"{self.id}-volume-{len(self._volumes) + 1}"
        self._context.ensure_namespace(namespace)
        self._context.act(actions.CreateVolume(name))
        spec = volume_spec(name + ("[0]" if per_alloc else ""), name, namespace, self.id, mode)
        volume = Volume(self, self._provider.create(spec))
        volume.access_mode, volume.namespace, volume.per_alloc = mode, namespace, per_alloc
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
        return self._cluster.run("csi_writer", on=None, **self._provider.writer_variables | variables)

    def slow_down(self, call: str, seconds: Duration) -> None:
        """From now on, that call waits before it acts, as in `plugin.slow_down("NodeUnstageVolume", 2)`.

        A shorter time also holds for the calls that are waiting, so 0 lets them go.
        """
        self._set_fault(call, delay=to_seconds(seconds))
        self._context.act(actions.SlowDown(call, to_seconds(seconds)))

    def fail(self, call: str, times: int = 1) -> None:
        """The next `times` calls of that name, to any instance, do nothing and answer INTERNAL."""
        if not isinstance(times, int) or times < 0:
            raise BadInput(f"`times` must be a whole number, 0 or more, not {times!r}")
        self._set_fault(call, failures=times)
        self._context.act(actions.FailCall(call, times))

    def _set_fault(self, call: str, **fault: float) -> None:
        _choose("CSI call", call, CALLS)
        if self.counts():  # before that, it has declared nothing
            self.require(call)
        self._storage.set_fault(call, **fault)

    def notes(self, call: str | None = None, *, on: Node | None = None) -> list[CsiNote]:
        """Returns the beginning and the end of each call so far, and each instance's `Start` and `Stop`.

        Example, for one call on one node: `plugin.notes("NodeUnpublishVolume", on=source)`
        """
        if call is not None:
            _choose("CSI call", call, (*CALLS, "Start", "Stop"))
        notes = self._provider.notes()
        return [note for note in notes if call in (None, note.call) and (on is None or note.node_id == on.id)]


class Volume:
    """A registered volume. `plugin.create_volume` makes one."""

    access_mode: str
    namespace: str
    per_alloc: bool

    def __init__(self, plugin: Plugin, spec: Spec) -> None:
        self._plugin = plugin
        self._spec = spec
        self.id: str = spec["Name"]
        self.external_id: str = spec["ExternalID"]  # the plugin's name for it, as in its notes

    def __repr__(self) -> str:
        return f"<volume {self.id}>"

    @property
    def path(self) -> Path:
        """Its folder. A third-party plugin's volume has one only while it is mounted."""
        if folder := self._plugin._provider.folder_of(self.external_id):
            return folder
        raise Unsupported("looks into a volume that is not mounted, which only the test CSI plugin allows")

    def read(self, name: str) -> str:
        """Returns the text of the file `name` in its `path`. Empty if there is none."""
        folder = self._plugin._provider.folder_of(self.external_id)
        return providers.read(folder / name) if folder else ""

    def register(self) -> None:
        """Registers it again, as after `cluster.cli("volume", "deregister", volume.id)`."""
        self._plugin._context.act(actions.RegisterVolume(self.id))
        self._plugin._api.register_volume(self._spec)

    def claims(self) -> set[str]:
        """The ids of the allocations that hold it, by the servers' account."""
        return self._plugin._api.claims(self._spec["ID"], self.namespace)

    def attached_to(self) -> Node | None:
        """Returns the node that it is attached to, by the storage's account, or None."""
        node_id = self._plugin._provider.attached_to(self.external_id)
        return next((node for node in self._plugin._cluster.nodes if node.id == node_id), None)

    def steps(self, on: Node) -> list[str]:
        """The calls that have succeeded for it on that node, each once, in the order of their first end."""
        ends = (n for n in self._plugin.notes(on=on) if n.volume == self.external_id and n.phase == "end")
        return list(dict.fromkeys(n.call for n in ends if not n.error and "Validate" not in n.call))


def _choose(kind: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise BadInput(unknown(kind, str(value), choices))
