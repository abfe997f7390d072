"""The services that Nomad has put into Consul's catalogue, read through Consul's HTTP API."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import urllib3
from msgspec.structs import replace

from drainproof.errors import Inconclusive
from drainproof.history.records import Allocation, Service
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.recording.recorder import Recorder

_OF_AN_ALLOCATION = re.compile(r"_nomad-task-([0-9a-f-]{36})-")
_WAIT = 1  # for a change, in seconds


class Catalogue:
    def __init__(self, agent: Endpoint) -> None:
        pools = urllib3.PoolManager(ssl_context=agent.tls_context(), timeout=30, maxsize=3, retries=False)
        self._http = pools.connection_from_url(agent.address)

    def _get(self, path: str, **parameters: str) -> tuple[Any, str]:
        """The answer, and the index from which to wait for another."""
        try:
            response = self._http.request("GET", f"/v1/{path}", fields=parameters)
        except urllib3.exceptions.HTTPError as error:
            raise Inconclusive(f"Consul does not answer: {error}") from None
        if response.status != 200:
            raise Inconclusive(f"Consul answered {response.status}: {response.data.decode(errors='replace')}")
        return response.json(), response.headers.get("X-Consul-Index", "0")

    def has_node(self, name: str) -> bool:
        """Whether that agent is in the catalogue, and counts as alive."""
        with suppress(Inconclusive):
            checks, _ = self._get(f"health/node/{name}")
            return any((check["CheckID"], check["Status"]) == ("serfHealth", "passing") for check in checks)
        return False

    def own_allocations(self) -> set[str]:
        """Those whose services this agent holds itself. The catalogue may be behind."""
        return {owner[1] for id_ in self._get("agent/services")[0] if (owner := _OF_AN_ALLOCATION.match(id_))}

    def await_change(self, path: str, index: str) -> str:
        return self._get(path, index=index, wait=f"{_WAIT}s")[1]

    def instances(self) -> Iterator[Any]:
        names, _ = self._get("catalog/services")
        for name in names.keys() - {"consul"}:
            yield from self._get(f"health/service/{quote(name, safe='')}")[0]


class CatalogueFollower:
    """Records each change to those services, as the event stream does for Nomad's own."""

    def __init__(self, agent: Endpoint, recorder: Recorder) -> None:
        self._catalogue, self._recorder = Catalogue(agent), recorder
        self._reading = threading.Lock()
        self._stopping = threading.Event()
        for path in "catalog/services", "health/state/any":
            threading.Thread(target=self._follow, args=[path], daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _follow(self, path: str) -> None:
        index = "0"
        try:
            while not self._stopping.is_set():
                index = self._catalogue.await_change(path, index)
                self.catch_up()
        except Inconclusive as error:
            if not self._stopping.is_set():
                self._recorder.note_gap(str(error))

    def catch_up(self) -> None:
        with self._reading:
            listed = {service.id: service for service in self._listed()}
            gone = [
                replace(service, at=time.time(), registered=False)
                for service in self._recorder.latest(Service).values()
                if service.provider == "consul" and service.id not in listed
            ]
            self._recorder.keep(*listed.values(), *gone)
            self._recorder.changed.set()

    def _listed(self) -> Iterator[Service]:
        for instance in self._catalogue.instances():
            service = instance["Service"]
            owner = _OF_AN_ALLOCATION.match(service["ID"])
            # If Consul knows of it before we do, the next reading has it.
            if allocation := owner and self._recorder.latest(Allocation).get(owner[1]):
                yield Service(
                    at=time.time(),
                    index=0,
                    id=service["ID"],
                    name=service["Service"],
                    job_id=allocation.job_id,
                    allocation_id=allocation.id,
                    address=f"{service['Address'] or instance['Node']['Address']}:{service['Port']}",
                    registered=True,
                    namespace=allocation.namespace,
                    provider="consul",
                    passing=all(check["Status"] == "passing" for check in instance["Checks"]),
                )
