"""Undoes, from its ledger alone, what a scenario did to an attached cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any

from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.errors import BadInput, DrainproofError, Inconclusive, NomadError
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.holds import Holds
from drainproof.nomad.visiting.inventory import Inventory, NodeFacts
from drainproof.support import waiting

_STOP_TIMEOUT = 120.0


def belongs(job_id: str, jobs: set[str]) -> bool:
    """A periodic or dispatched child's id is its parent's, a slash, and more."""
    return job_id.partition("/")[0] in jobs


def undo(ledger: Ledger) -> str:
    """For `drainproof clean`. A ledger holds no secret, so those come from the environment again."""
    try:
        stored = ledger.read()[0]["endpoint"]
        endpoint = Endpoint(**stored, **contact.secrets_for(stored["address"]))
        endpoint.tls_context()
        contact.greet(endpoint)
    except (KeyError, TypeError):
        raise BadInput(f"{ledger.path} is not a clean-up ledger") from None
    except (DrainproofError, OSError) as error:
        raise Inconclusive(f"{error}. If that cluster is gone for good, delete {ledger.path}") from None
    left = Restoration(ledger, endpoint).run()
    return f"a run's changes to {endpoint.address}" + "".join(f"; {note}" for note in left)


class Restoration:
    def __init__(self, ledger: Ledger, endpoint: Endpoint) -> None:
        http = Transport(lambda: endpoint)
        header, entries = ledger.read()
        self._endpoint = endpoint
        self._api, self._inventory, self._holds = Api(http), Inventory(http), Holds(http, header["run"])
        self._held = [entry["hold"] for entry in entries if "hold" in entry]
        self._jobs = {entry["job"] for entry in entries if "job" in entry}
        self._changes: dict[str, list[dict[str, Any]]] = {}
        for entry in entries:
            if "node" in entry:
                self._changes.setdefault(entry["node"], []).append(entry)
        self._stopped: list[str] = []
        self._left: list[str] = []

    def run(self) -> list[str]:
        """Returns what it left because someone else has changed it since. Running it twice does no harm."""
        self._all(
            *(partial(self._restore_node, node_id) for node_id in self._changes),
            *(partial(self._stop, job) for job in sorted(self._jobs)),
        )
        # Purging a job while a plan for it is under way crashes the leader of 1.11.2 and 1.11.3.
        self._all(self._await_end)
        self._all(*(partial(self._inventory.stop_job, job, purge=True) for job in self._stopped))
        self._all(*(partial(self._holds.release, node_id) for node_id in self._held))
        return self._left

    def _all(self, *steps: Callable[[], None]) -> None:
        """Goes on past a step that fails, so that as little as possible is left."""
        errors = []
        for step in steps:
            try:
                step()
            except NomadError as error:
                errors.append(error)
        if errors:
            raise Inconclusive(
                f"clean-up of {self._endpoint.address} is not finished: {errors[0]}. Run `drainproof clean`"
            )

    def _restore_node(self, node_id: str) -> None:
        node, changes = self._inventory.node(node_id), self._changes[node_id]
        eligible = changes[0]["eligible"]
        if node is None or (node.eligible == eligible and not node.draining):
            return
        if changed_by_others(node, changes[-1]):
            self._left.append(f"{node.name} stays as it is, since someone else has changed it")
        elif node.draining:
            self._api.cancel_drain(node_id, keep_ineligible=not eligible)
        else:
            self._api.set_eligible(node_id, eligible)

    def _stop(self, job_id: str) -> None:
        self._inventory.stop_job(job_id)  # first, so that it launches no more children
        children = self._inventory.children_of(job_id)
        for child in children:
            self._inventory.stop_job(child)
        self._stopped += [*children, job_id]

    def _await_end(self) -> None:
        def running() -> list[str]:
            found = (work.allocation for node in self._held for work in self._inventory.work_on(node))
            namespace = self._endpoint.namespace
            names = [a.name for a in found if a.namespace == namespace and belongs(a.job_id, self._jobs)]
            return names or [job for job in self._stopped if self._inventory.is_being_scheduled(job)]

        if names := waiting.until(running, _STOP_TIMEOUT, every=0.2, done=lambda names: not names):
            raise NomadError(f"{', '.join(names)} had not ended after {_STOP_TIMEOUT:g} s")


def changed_by_others(node: NodeFacts, latest: dict[str, Any]) -> bool:
    """`latest` is our last entry for the node. Until it is `answered`, one more switch may be ours."""
    ours = 0 if latest.get("answered") else 1
    return sum(switch > latest["index"] for switch in node.switches) > ours
