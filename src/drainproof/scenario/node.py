import time
from collections.abc import Mapping

from msgspec.structs import replace

from drainproof.backends.base import Capability
from drainproof.errors import BadInput, unknown
from drainproof.history import actions
from drainproof.history.records import Allocation, LastDrain, NodeState
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.command_line import cli
from drainproof.scenario.agent import Agent
from drainproof.scenario.consul import ConsulAgent
from drainproof.scenario.context import Context, Via
from drainproof.scenario.drain import Drain
from drainproof.scenario.waits import DEFAULT_TIMEOUT, wait_for
from drainproof.support.durations import Duration, seconds

_STATUSES = ("initializing", "ready", "down", "disconnected")


class Node:
    """One client node. Its properties give its state as of the latest event."""

    def __init__(self, context: Context, name: str, node_id: str) -> None:
        self._context = context
        self.name = name
        self.id = node_id
        self.agent = Agent(context, name)
        self.consul = ConsulAgent(context, name)

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def _state(self) -> NodeState:
        return self._context.recorder.latest(NodeState)[self.id]

    @property
    def status(self) -> str:
        """`initializing`, `ready`, `down` or `disconnected`."""
        return self._state.status

    @property
    def eligible(self) -> bool:
        return self._state.eligible

    @property
    def draining(self) -> bool:
        return self._state.drain is not None

    @property
    def last_drain(self) -> LastDrain | None:
        return self._state.last_drain

    @property
    def registered(self) -> bool:
        """Asks the servers, since a purge or a collection may leave no event."""
        return self._context.api.node(self.id) is not None

    def events(self) -> list[str]:
        """The messages of the node's events, oldest first."""
        return self._context.api.node_events(self.id)

    def allocations(self) -> list[Allocation]:
        """The scenario's allocations here that have not ended."""
        latest = self._context.recorder.latest(Allocation).values()
        hidden = self._context.twists_jobs
        return [a for a in latest if a.node_id == self.id and not a.ended and a.job_key not in hidden]

    def drain(
        self,
        deadline: Duration | None = "1h",
        *,
        force: bool = False,
        ignore_system: bool = False,
        meta: Mapping[str, str] | None = None,
        via: Via = "api",
        token: str | None = None,
    ) -> Drain:
        """Starts a drain, or changes the one that is running, and returns it without waiting.

        Args:
            deadline: When Nomad stops whatever is left, in seconds or as "5m". None means never.
            force: Stop everything at once, whatever the deadline.
            ignore_system: Leave system jobs running.
            meta: Notes that Nomad keeps in `last_drain`.
            via: "api", or "cli" to go through `nomad node drain`.
            token: The secret of an ACL token to act with, in place of the run's own.

        Example: `node.drain(deadline="30s").wait_complete()`
        """
        limit = None if deadline is None or force else seconds(deadline)
        if limit == 0:
            raise BadInput("a deadline must be above zero: use force=True for now, or None for no deadline")
        request = DrainRequest(deadline=limit, force=force, ignore_system=ignore_system, meta=meta or {})
        drain = self._next_drain()
        self._context.act(actions.Drain(self.name, limit, bool(force), bool(ignore_system), str(via)))
        arguments = cli.drain_arguments(self.id, request)
        self._context.change_node(self.id, via, token, lambda api: api.drain(self.id, request), arguments)
        # Nomad 1.5.0 can drop a drain, and answer that all is well.
        if not self.last_drain and self.registered:
            self._context.refused()
        return drain

    def next_drain(self) -> Drain:
        """Returns the drain that is running, or else the next to start. For one that `drain` does not start.

        Example: `drain = node.next_drain(); cluster.cli("node", "drain", "-enable", "-yes", node.id)`
        """
        drain = self._next_drain()
        self._context.act(actions.ExpectDrain(self.name))
        return drain

    def _next_drain(self) -> Drain:
        self._context.twist.before_drain(self.id)
        self._context.backend.will_change(self.id)
        self._context.disturbed = True
        return Drain(self._context, self.name, self.id)

    def set_eligible(self, eligible: bool, *, via: Via = "api", token: str | None = None) -> None:
        """Opens or closes the node to new allocations. `via` and `token` are as for `drain`.

        Example: `spare.set_eligible(False)`
        """
        if not isinstance(eligible, bool):
            raise BadInput(f"set_eligible takes True or False, not {eligible!r}")
        self._context.act((actions.MakeEligible if eligible else actions.MakeIneligible)(self.name, str(via)))
        arguments = cli.eligibility_arguments(self.id, eligible)
        self._context.change_node(
            self.id, via, token, lambda api: api.set_eligible(self.id, eligible), arguments
        )

    def purge(self) -> None:
        """Makes the servers forget the node. An agent that still runs will register again."""
        self._context.backend.require(Capability.OWN_CLUSTER)
        self._context.act(actions.PurgeNode(self.name))
        asked_at = time.time()
        self._context.api.purge_node(self.id)
        state = self._state  # Nomad sends no event for that
        self._context.recorder.keep(replace(state, at=max(asked_at, state.at + 1e-6), status="purged"))

    def wait_status(self, status: str, timeout: Duration = DEFAULT_TIMEOUT) -> None:
        """Waits until the node has that `status`. Raises WaitTimeout after `timeout`.

        Example: `node.agent.kill(); node.wait_status("down")`
        """
        if status not in _STATUSES:
            raise BadInput(unknown("node status", str(status), _STATUSES))
        wanted = f"{self.name} to be {status}"
        wait_for(wanted, lambda: self.status == status or None, timeout, seen=lambda: f"it {self.status}")

    def wait_empty(self, timeout: Duration = DEFAULT_TIMEOUT) -> None:
        """Waits until every allocation here has ended, which can be later than a drain completes."""
        wanted = f"every allocation on {self.name} to end"
        wait_for(
            wanted, lambda: not self.allocations() or None, timeout, seen=lambda: str(self.allocations())
        )
