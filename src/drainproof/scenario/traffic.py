"""Real HTTP requests to a job, routed as a load balancer that watches Nomad's service discovery would."""

import http.client
import itertools
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from drainproof.history.records import Service

_INTERVAL = 0.05
_TIMEOUT = 5.0


class Traffic:
    """Twenty requests a second, in turn to each registered address, and none is retried.

    Nomad registers a service before its task listens, so an address joins after its first answer.
    """

    def __init__(self, discover: Callable[[], list[Service]]) -> None:
        self.failures: list[str] = []
        self.served_by: set[str] = set()  # allocation ids
        self._answered_at: list[float] = []
        self._discover = discover
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)

    def __repr__(self) -> str:
        return f"<traffic: {self.successes} answered, {len(self.failures)} failed>"

    @property
    def successes(self) -> int:
        return len(self._answered_at)

    @property
    def outage(self) -> float:
        """The longest time between two answers, in seconds."""
        return max((later - earlier for earlier, later in itertools.pairwise(self._answered_at)), default=0.0)

    def _start(self) -> None:
        self._thread.start()

    def _stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _send(self) -> None:
        joined: set[str] = set()
        for turn in itertools.count():
            if self._stopping.wait(_INTERVAL):
                return
            services = self._discover()
            joined |= {service.id for service in services if service.id not in joined and _answers(service)}
            if pool := [service for service in services if service.id in joined]:
                self._request(pool[turn % len(pool)])
            elif self._answered_at:
                self.failures.append("no instance was in service")

    def _request(self, service: Service) -> None:
        if _answers(service):
            self._answered_at.append(time.time())
            self.served_by.add(service.allocation_id)
        else:
            self.failures.append(
                f"{service.allocation_id[:8]} at {service.address} was listed but did not answer"
            )


def _answers(service: Service) -> bool:
    connection = http.client.HTTPConnection(service.address, timeout=_TIMEOUT)
    with closing(connection), suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/")
        return connection.getresponse().status == 200
    return False
