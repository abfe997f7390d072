"""What `--attach` asks for, and the checks that come before any change to that cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from drainproof.errors import BadInput, Inconclusive
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.holds import Holds
from drainproof.nomad.visiting.inventory import Inventory, NodeFacts
from drainproof.nomad.visiting.node_filter import NodeFilter
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.support import places
from drainproof.support.versions import Release

POLICY = places.FIXTURES / "policies" / "attach.hcl"


@dataclass(frozen=True)
class Attachment:
    endpoint: Endpoint
    nodes: NodeFilter
    evict_others: bool = False

    @classmethod
    def of(cls, address: str | None, terms: list[str] | None, evict_others: bool) -> "Attachment | None":
        """From the options. Only `--attach` selects this mode; NOMAD_ADDR never does."""
        if address is None:
            if terms or evict_others:
                raise BadInput("--drain-nodes and --evict-others need --attach")
            return None
        if not terms:
            raise BadInput("--attach needs --drain-nodes, such as --drain-nodes class=staging")
        return cls(contact.endpoint_at(address), NodeFilter.parse(terms), evict_others)

    @property
    def http(self) -> Transport:
        return Transport(lambda: self.endpoint)

    def check(self) -> str:
        """Returns the version of the cluster's oldest server."""
        contact.greet(self.endpoint)
        token = Permissions(Transport(lambda: self.endpoint, patience=0))
        if missing := dict.fromkeys(token.to_drain() + token.to_run_jobs() + token.to_see_all_work()):
            raise BadInput(
                f"the token lacks {'; '.join(missing)}. {POLICY} is the smallest policy that works"
            )
        self.usable_nodes()
        if not (versions := Inventory(self.http).server_versions()):
            raise Inconclusive(f"{self.endpoint.address} knows of no live server: check NOMAD_REGION")
        return min(versions, key=Release.of)

    def usable_nodes(self) -> list[NodeFacts]:
        """The chosen nodes that are ready and eligible. One that an operator has closed is left alone."""
        listed = Inventory(self.http).nodes(self.nodes.may_match)
        chosen = [node for node in listed if self.nodes.matches(node.labels)]
        if not chosen:
            raise BadInput(f"no live node at {self.endpoint.address} has {self.nodes}: check --drain-nodes")
        self.refuse_held(chosen, run="")
        for node in chosen:
            if node.draining:
                raise Inconclusive(f"{node.name} is already draining: wait for that, or choose other nodes")
            self.refuse_foreign_work(node, is_ours=lambda _: False)
        if not (usable := [node for node in chosen if node.eligible and node.status == "ready"]):
            raise Inconclusive(f"no node with {self.nodes} is ready and eligible, and drainproof opens none")
        return usable

    def require_driver(self, driver: str) -> None:
        if lacking := [node.name for node in self.usable_nodes() if driver not in node.drivers]:
            raise BadInput(f"--driver {driver}: {', '.join(lacking)} cannot run such tasks")
        if not Inventory(self.http).allowed_drivers([driver]):
            raise BadInput(f"--driver {driver}: the namespace {self.endpoint.namespace} does not allow it")

    def refuse_held(self, nodes: Sequence[NodeFacts], run: str) -> None:
        held = Holds(self.http, run).by_others()
        for node in nodes:
            if node.id in held:
                raise Inconclusive(f"{node.name} is held by another run of drainproof, {held[node.id]}")

    def refuse_foreign_work(self, node: NodeFacts, is_ours: Callable[[str], bool]) -> None:
        if self.evict_others:
            return
        allocations = [work.allocation for work in Inventory(self.http).work_on(node.id)]
        foreign = [a for a in allocations if a.namespace != self.endpoint.namespace or not is_ours(a.job_id)]
        # Only a count: the message may reach an artifact, and their names are not ours to publish.
        if foreign:
            raise Inconclusive(
                f"{node.name} runs {len(foreign)} allocation(s) of someone else's, which a drain would evict "
                f"(see `nomad node status {node.id[:8]}`): choose other nodes, or give --evict-others"
            )
