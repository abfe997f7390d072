"""Some nodes of a cluster that is already running. Every change is checked, and put in a ledger first."""

import dataclasses
import os
import platform
import shlex
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from drainproof.backends.attached import restore
from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.base import Backend, Capability
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.backends.local import task_drivers
from drainproof.backends.profile import Profile
from drainproof.errors import Inconclusive, Unsupported
from drainproof.nomad.api.endpoint import SECRETS, Endpoint
from drainproof.nomad.command_line.cli_intent import intent_of
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.nomad.recording import clocks
from drainproof.nomad.visiting.holds import Holds
from drainproof.nomad.visiting.inventory import Inventory, NodeFacts
from drainproof.support.builds import Build


class AttachedBackend(Backend):
    name = "attached"

    def __init__(
        self, build: Build, profile: Profile, attachment: Attachment, image: str, driver: str | None = None
    ) -> None:
        super().__init__(build, profile)
        self.foreign_work = attachment.evict_others
        self._attachment = attachment
        self._image = image  # for nodes that have only the docker driver
        self._chosen = driver
        self._inventory = Inventory(self.api.http)
        self._ledger: Ledger | None = None
        self._used: dict[str, NodeFacts] = {}
        self._jobs: set[str] = set()
        self._latest: dict[str, dict[str, Any]] = {}  # the ledger's last entry for each node
        self._drivers: list[str] = []  # that our namespace allows

    @property
    def capabilities(self) -> frozenset[Capability]:
        return frozenset()

    def endpoint(self, agent: str | None = None) -> Endpoint:
        return self._attachment.endpoint

    def start(self, timeout: float) -> None:
        usable, wanted = self._attachment.usable_nodes(), self.profile.clients
        if len(usable) < wanted:
            raise Unsupported(f"needs {wanted} ready, eligible nodes, and --drain-nodes gives {len(usable)}")
        nodes = usable[:wanted]
        self._used = {node.id: node for node in nodes}
        for node in nodes:
            self.nodes[f"{node.name}-{node.id[:8]}" if node.name in self.nodes else node.name] = node.id
        self._drivers = self._inventory.allowed_drivers([*task_drivers.CHOICES, *sorted(nodes[0].drivers)])
        if not self._drivers:
            raise Unsupported(f"the namespace {self.endpoint().namespace} allows none of the nodes' drivers")
        offsets = self._hold(nodes)
        with ThreadPoolExecutor() as pool:
            readers = [partial(Inventory(self.api.impatient().http).client_clock, n.id) for n in nodes]
            offsets += pool.map(clocks.of_ticks, readers)
        self.clock_skew = clocks.skew(offsets)

    def _hold(self, nodes: list[NodeFacts]) -> list[clocks.Offset]:
        """Taking a hold also shows the leader's clock."""
        run, endpoint = os.urandom(8).hex(), dataclasses.asdict(self.endpoint())
        endpoint = {name: value for name, value in endpoint.items() if name not in SECRETS}
        self._ledger = Ledger.create(self.name, run=run, endpoint=endpoint)
        holds = Holds(self.api.http, run)
        owner = f"on {platform.node()} since {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}"
        offsets = []
        try:
            for node in nodes:
                self._ledger.add(hold=node.id)
                offsets.append(clocks.of_moment(partial(holds.take, node.id, owner, self._drivers[0])))
        finally:  # another run may have come between our look and our hold, or from another namespace
            self._attachment.refuse_held(nodes, run)
        return offsets

    def owns_job(self, job_id: str) -> bool:
        return restore.belongs(job_id, self._jobs)

    def owns_node(self, node_id: str) -> bool:
        return node_id in self._used

    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        assert self._ledger
        if shared := spec.shared_state():
            raise Unsupported(f"its job has {shared}, which may be someone else's: run it without --attach")
        nodes = self._used.values()
        spec.move_to(datacenters=(node.datacenter for node in nodes), namespace=self.endpoint().namespace)
        spec.move_to_pools({node.pool for node in nodes})
        spec.confine_to(list(self._used))
        spec.disguise_services()
        if self._chosen:
            spec.insist_on_driver(self._chosen, self._image)
        elif bundled:
            spec.switch_driver(self._driver(), self._image)
        if spec.id not in self._jobs:
            if self._inventory.has_job(spec.id):
                raise Inconclusive(f"the cluster already has a job named {spec.id}")
            self._ledger.add(job=spec.id)
            self._jobs.add(spec.id)

    def _driver(self) -> str:
        for driver in task_drivers.CHOICES:
            if driver in self._drivers and all(driver in node.drivers for node in self._used.values()):
                return driver
        raise Unsupported(
            f"needs one of the drivers {', '.join(task_drivers.CHOICES)} on all nodes, and in its namespace"
        )

    def permit(self, arguments: Sequence[str]) -> None:
        intent = intent_of(arguments)
        if intent is None:
            words = shlex.join(["nomad", *arguments[:2]])
            raise Unsupported(f"this `{words}` could reach what is not ours: run it without --attach")
        if intent.changes_node is not None:
            node = self._ours(intent.changes_node)
            if intent.drains:  # an eligible node may have been given work since the last look
                self._attachment.refuse_foreign_work(node, self.owns_job)
            self._note_change(node)

    def answered(self, node_id: str) -> None:
        """A request may have changed nothing, and then an operator's next change must not pass for ours."""
        node = self._inventory.node(node_id)
        if node and not restore.changed_by_others(node, self._latest[node_id]):
            self._note_change(node, answered=True)

    def will_change(self, node_id: str) -> None:
        self._ours(node_id)

    def _ours(self, node_id: str) -> NodeFacts:
        if node_id not in self._used:
            raise Unsupported(f"{node_id!r} is not the whole id of one of its nodes: run it without --attach")
        if not (node := self._inventory.node(node_id)):
            raise Inconclusive(f"{self._used[node_id].name} has left the cluster")
        if node_id in self._latest:
            taken = restore.changed_by_others(node, self._latest[node_id])
        else:
            taken = node.draining or not node.eligible
        if taken:
            raise Inconclusive(f"someone else has drained, closed or opened {node.name} meanwhile")
        return node

    def _note_change(self, node: NodeFacts, **more: bool) -> None:
        assert self._ledger
        self._latest[node.id] = {"node": node.id, "eligible": node.eligible, "index": node.index, **more}
        self._ledger.add(**self._latest[node.id])

    def access(self) -> list[str]:
        return [f"export NOMAD_ADDR={shlex.quote(self.endpoint().address)}", "nomad node status"]

    def close(self, *, keep: bool) -> None:
        ledger, self._ledger = self._ledger, None
        if not ledger:
            return
        try:
            if not keep:
                left = restore.Restoration(ledger, self.endpoint()).run()
                ledger.settle()
                for note in left:
                    warnings.warn(note, stacklevel=1)
        finally:
            ledger.release()
