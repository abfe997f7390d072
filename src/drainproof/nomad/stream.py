"""One connection to Nomad's event stream.

python-nomad's reader replays from the first index when it reconnects, dies silently and cannot be
stopped, so this one is our own.
"""

import http.client
import io
import json
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from drainproof.errors import NomadError
from drainproof.history.records import Event
from drainproof.nomad import decode
from drainproof.nomad.endpoint import Endpoint

_TOPICS = ("Node", "Job", "Allocation", "Deployment", "Service")
_SILENCE = 45.0  # Nomad sends a heartbeat every 30 s


@dataclass(frozen=True)
class Frame:
    index: int
    raw: list[decode.Json]

    def events(self, at: float) -> list[Event]:
        return [event for raw in self.raw if (event := decode.event(raw, at))]


class _Reader(io.BufferedReader):
    def readline(self, size: int | None = -1, /) -> bytes:
        """Nomad 1.11.2 answers with `HTTP/0.0`, which http.client refuses."""
        line = super().readline(size)
        return b"HTTP/1.1" + line[8:] if line.startswith(b"HTTP/0.0") else line


class EventStream:
    """Frames from `index` on, that one included. Nomad skips ahead in silence if it has evicted it."""

    def __init__(self, endpoint: Endpoint, index: int) -> None:
        url = urlsplit(endpoint.address)
        query = {"index": index, "namespace": endpoint.namespace or "*", "topic": _TOPICS}
        if endpoint.region:
            query["region"] = endpoint.region
        tls = endpoint.tls_context()
        host, port = url.hostname or "", url.port or (443 if tls else 80)
        connection = http.client.HTTPConnection(host, port)
        try:
            connection.sock = socket.create_connection((host, port), timeout=_SILENCE)
            if tls:
                connection.sock = tls.wrap_socket(
                    connection.sock, server_hostname=endpoint.server_name or host
                )
            self._socket = connection.sock
            headers = {"X-Nomad-Token": endpoint.token} if endpoint.token else {}
            connection.request("GET", f"{url.path}/v1/event/stream?{urlencode(query, True)}", headers=headers)
            self._response = http.client.HTTPResponse(self._socket)
            self._response.fp = _Reader(self._response.fp.detach())
            self._response.begin()
            self._first = self._response.readline()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise NomadError(f"no event stream from {endpoint.address}: {error}") from None
        # A denial is 500 up to 1.5, 403 in 1.9, and an empty 200 in 1.11.3.
        if self._response.status != 200 or not self._first.startswith(b"{"):
            self._close()
            said = self._first.decode(errors="replace").strip() or "it closed at once, as on a denial"
            raise NomadError(f"Nomad refused the event stream: {said}", self._response.status)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        """Each frame with its time of arrival, until the connection ends for whatever reason."""
        line = self._first
        try:
            with suppress(OSError, ValueError, http.client.HTTPException):
                while line:
                    at = time.time()
                    frame: dict[str, Any] = json.loads(line) if line.strip() else {}
                    if frame.get("Events"):
                        yield at, Frame(frame["Index"], frame["Events"])
                    line = self._response.readline()
        finally:
            self._close()

    def interrupt(self) -> None:
        """Ends the iteration, from any thread."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _close(self) -> None:
        self._response.close()
        self._socket.close()
