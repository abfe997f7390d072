"""The life of nodes that are replaced by Terraform or an autoscaler: wait for them, use them, drain them."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from drainproof.budgets import Budgets
from drainproof.errors import BadInput, NomadError, WaitTimeout
from drainproof.history import actions
from drainproof.history.records import Allocation
from drainproof.judging import known_issues
from drainproof.live import why
from drainproof.model import drainer
from drainproof.model.timers import SOON
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line import cli
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.inventory import Inventory, NodeFacts
from drainproof.nomad.visiting.node_filter import NodeFilter
from drainproof.nomad.visiting.permissions import Permissions, is_denial
from drainproof.nomad.visiting.survey import Survey
from drainproof.ready.check import Check
from drainproof.rehearse.times import Times
from drainproof.scenario.context import Context
from drainproof.scenario.waits import PACE, wait_for
from drainproof.support.durations import Duration, seconds

if TYPE_CHECKING:
    from drainproof.scenario.cluster import Cluster

Token = str | Callable[[], str]
T = TypeVar("T")

_POLL = 0.4  # on top of a wait's own, since these waits may ask a busy cluster for an hour
_EMPTY_PATIENCE = SOON + drainer.queue()  # Nomad can leave an empty node draining until its deadline
_FOR_EVER = 1e9


class _Link:
    """The way to a cluster. In a scenario, changes are also vetted by the backend and recorded."""

    def __init__(self, locate: Callable[[], Endpoint], token: Token | None, context: Context | None) -> None:
        self.context = context
        self._locate, self._source = locate, token
        self._token = ""
        self.http = Transport(lambda: replace(locate(), token=self._token))
        self.api, self.inventory = Api(self.http), Inventory(self.http)

    def renew(self) -> None:
        token = self._source() if callable(self._source) else self._source
        self._token = self._locate().token if token is None else contact.clean_token(token)

    def poll(self, probe: Callable[[], T | None]) -> T | None:
        """One look during a wait, which the token may not outlive."""
        try:
            found = probe()
        except NomadError as error:
            if not is_denial(error):
                raise
            self.renew()
            found = probe()
        if found is None:
            PACE.get().pause(_POLL)
        return found

    def change(
        self, node: "ManagedNode", asked: actions.AnyAsked, call: Callable[[Api], int], words: list[str]
    ) -> None:
        if self.context:
            self.context.act(asked)
            self.context.disturbed |= isinstance(asked, actions.Drain)
            self.context.change_node(node.id, "api", self._token, call, words)
        else:
            call(self.api)


class ManagedNode:
    """A node that a filter matched. Each use asks for the token, and asks Nomad, afresh."""

    def __init__(self, link: _Link, facts: NodeFacts) -> None:
        self._link = link
        self.id = facts.id
        self.name = facts.name

    def __repr__(self) -> str:
        return f"<managed node {self.name}>"

    @property
    def registered(self) -> bool:
        """False once it has been purged or collected. A node that is down is still registered."""
        return self._facts() is not None

    @property
    def eligible(self) -> bool:
        return (facts := self._facts()) is not None and facts.eligible

    def set_eligible(self, eligible: bool) -> None:
        """Opens or closes the node to new allocations, as in `node.set_eligible(False)`."""
        self._link.renew()
        self._link.change(
            self,
            (actions.MakeEligible if eligible else actions.MakeIneligible)(self.name),
            lambda api: api.set_eligible(self.id, eligible),
            cli.eligibility_arguments(self.id, eligible),
        )

    def _facts(self) -> NodeFacts | None:
        self._link.renew()
        return self._link.inventory.node(self.id)

    def _drain(self, request: DrainRequest) -> None:
        arguments = cli.drain_arguments(self.id, request)
        asked = actions.Drain(self.name, request.deadline, request.force, bool(request.ignore_system))
        self._link.change(self, asked, lambda api: api.drain(self.id, request), arguments)


@contextmanager
def managed_nodes(
    *filters: str | Iterable[str],
    cluster: "Cluster | None" = None,
    address: str | None = None,
    token: Token | None = None,
    timeout: Duration = "5m",
    drain_on_exit: bool = False,
    deadline: Duration | None = "1h",
    ignore_system: bool = False,
    meta: Mapping[str, str] | None = None,
    until_ready: bool = False,
    budgets: str | os.PathLike[str] | None = None,
    until_safe: bool = False,
) -> Iterator[list[ManagedNode]]:
    """Waits until each filter matches a ready node, and gives all the nodes that match.

    Args:
        filters: Each is `KEY=VALUE[,VALUE]`, or a list of those that must all hold.
        cluster: A scenario's cluster. Without it, Nomad is at `address`, or else at NOMAD_ADDR.
        token: An ACL token, or a function that returns a fresh one. By default NOMAD_TOKEN.
        timeout: How long to wait for the nodes, and on exit how long to wait past the deadline.
        drain_on_exit: If the block ends without an error, drain the nodes and wait until they are empty.
        deadline, ignore_system, meta: For those drains, as in `Node.drain`.
        until_ready: Before those drains, wait until `drainproof ready` says go for all the nodes at once.
        budgets: A budgets file for that. To name one is to ask for `until_ready`.
        until_safe: After those drains, also wait until `drainproof why` calls each node safe to power off.

    Example: `with managed_nodes("class=blue", drain_on_exit=True): start_green_machines()`
    """
    wanted, patience = [NodeFilter.parse(terms) for terms in filters], seconds(timeout)
    limit = None if deadline is None else seconds(deadline)
    if not wanted:
        raise BadInput('managed_nodes needs a filter, such as "name=web-1"')
    if limit == 0:
        raise BadInput("a deadline must be above zero, or None for no deadline")
    for name, value in {"until_safe": until_safe, "until_ready": until_ready, "budgets": budgets}.items():
        if value and not drain_on_exit:
            raise BadInput(f"{name} goes with drain_on_exit")
    bearable = Budgets.load(None if budgets is None else Path(budgets))
    texts = {str(key): str(value) for key, value in (meta or {}).items()}
    link = _connect(cluster, address, token)
    if drain_on_exit:
        _require_permissions(link)
    nodes = _await_ready(link, wanted, patience)
    yield list(nodes)
    if drain_on_exit:
        request = DrainRequest(deadline=limit, ignore_system=ignore_system, meta=texts)
        if until_ready or bearable.path:
            _await_go(link, nodes, Check(Survey(link.http), bearable, request, Times()), patience)
        _start_drains(link, nodes, request)
        _await_empty(link, nodes, request, (limit or _FOR_EVER) + patience)
        if until_safe:
            _await_safe(link, nodes, patience)


def _connect(cluster: "Cluster | None", address: str | None, token: Token | None) -> _Link:
    if cluster and address:
        raise BadInput("managed_nodes takes a `cluster` or an `address`, not both")
    if cluster:
        link = _Link(cluster._context.backend.endpoint, token, cluster._context)
    elif address := address or os.environ.get("NOMAD_ADDR"):
        endpoint = contact.endpoint_at(address)
        link = _Link(lambda: endpoint, token, None)
    else:
        raise BadInput("managed_nodes needs an `address`, NOMAD_ADDR, or a scenario's `cluster`")
    link.renew()
    contact.greet(link.http.locate())
    return link


def _require_permissions(link: _Link) -> None:
    """A token that cannot read a namespace would take a node that runs its work for empty."""
    token = Permissions(Transport(link.http.locate, patience=0))
    if missing := token.to_drain() + token.to_see_all_work():
        raise BadInput(f"to drain on exit, the token needs {'; '.join(missing)}")


def _await_ready(link: _Link, filters: Sequence[NodeFilter], timeout: float) -> list[ManagedNode]:
    unmatched = list(filters)

    def matched() -> list[NodeFacts] | None:
        listed = link.inventory.nodes(lambda labels: any(f.may_match(labels) for f in filters))
        ours = [node for node in listed if not link.context or link.context.backend.owns_node(node.id)]
        found = {f: [n for n in ours if n.status == "ready" and f.matches(n.labels)] for f in filters}
        unmatched[:] = [f for f in filters if not found[f]]
        return None if unmatched else list({n.id: n for nodes in found.values() for n in nodes}.values())

    ready = wait_for(
        "each filter to match a ready node",
        lambda: link.poll(matched),
        timeout,
        seen=lambda: f"none with {', and none with '.join(map(str, unmatched))}",
        name="node-joins",
    )
    return [ManagedNode(link, facts) for facts in ready]


def _await_go(link: _Link, nodes: Sequence[ManagedNode], check: Check, timeout: float) -> None:
    lines: list[str] = []

    def go() -> bool | None:
        answer = check.ask([node.id for node in nodes if link.api.node(node.id)])
        lines[:] = answer.lines()
        return answer.verdict == "go" or None

    link.renew()
    wanted = f"{', '.join(node.name for node in nodes)} to be ready for a drain"
    wait_for(wanted, lambda: link.poll(go), timeout, seen=lambda: "\n".join(lines), name="nodes-ready")


def _start_drains(link: _Link, nodes: Sequence[ManagedNode], request: DrainRequest) -> None:
    link.renew()
    _require_permissions(link)
    # All are closed first, so that no work moves from one of them to another.
    for step in (lambda node: node.set_eligible(False)), (lambda node: node._drain(request)):
        for node in nodes:
            try:
                step(node)  # type: ignore[no-untyped-call]
            except NomadError:
                if node.registered:
                    raise


def _await_empty(link: _Link, nodes: Sequence[ManagedNode], request: DrainRequest, timeout: float) -> None:
    """Nomad's "complete" can come while system jobs, or tasks that met the deadline, still run."""
    left: list[Allocation] = []
    last_busy = time.monotonic()

    def remaining(node: ManagedNode) -> Iterator[Allocation]:
        for work in link.inventory.work_on(node.id):
            stays = drainer.may_ignore(work.job) and drainer.has_yet_to_move(work.allocation)
            if not (request.ignore_system and stays):
                yield work.allocation

    def empty() -> bool | None:
        nonlocal last_busy
        draining, left[:] = False, []
        for node in nodes:
            if state := link.api.node(node.id):
                left.extend(here := list(remaining(node)))
                draining |= state.drain is not None
                if here and state.last_drain and state.last_drain.status == "canceled":
                    raise WaitTimeout(
                        f"the drain of {node.name} was cancelled, and left {here}", "nodes-empty"
                    )
        if left:
            last_busy = time.monotonic()
        return not (left or (draining and time.monotonic() < last_busy + _EMPTY_PATIENCE)) or None

    wanted = f"the allocations on {', '.join(node.name for node in nodes)} to end"
    wait_for(wanted, lambda: link.poll(empty), timeout, seen=lambda: str(left), name="nodes-empty")
    if link.context:
        link.context.catch_up()


def _await_safe(link: _Link, nodes: Sequence[ManagedNode], timeout: float) -> None:
    inquiry, lines = why.Inquiry(Survey(link.http), known_issues.bundled()), list[str]()

    def safe() -> bool | None:
        present = (node for node in nodes if link.api.node(node.id))
        answers = (inquiry.ask(node.id) for node in present)
        lines[:] = [line for answer in answers if not answer.safe for line in answer.lines()]
        return not lines or None

    wanted = f"{', '.join(node.name for node in nodes)} to be safe to power off"
    wait_for(wanted, lambda: link.poll(safe), timeout, seen=lambda: "\n".join(lines), name="nodes-safe")
