"""One connection to Nomad's event stream, which another thread can end."""

import http.client
import io
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast
from urllib.parse import urlencode, urlsplit

import msgspec

from drainproof.errors import NomadError
from drainproof.history.records import Event
from drainproof.nomad.api import decode
from drainproof.nomad.api.endpoint import Endpoint

TOPICS = ("Node", "Job", "Allocation", "Deployment", "Service")
_SILENCE = 45.0  # Nomad sends a heartbeat every 30 s, and one at once
_OFF = "Nomad sends no events: its servers have enable_event_broker = false, or a proxy holds them back"


class NoStream(NomadError):
    """The servers keep no events."""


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

    def __init__(
        self, endpoint: Endpoint, index: int, topics: Sequence[str] = TOPICS, patience: float = 10.0
    ) -> None:
        self.broke: NomadError | None = None  # if it ended otherwise than by silence
        self._silent = False
        query = {"index": index, "namespace": endpoint.namespace or "*", "topic": topics}
        if endpoint.region:
            query["region"] = endpoint.region
        connection, base, headers = _route(endpoint)
        try:
            self._socket = _connect(connection, endpoint)
            connection.request("GET", f"{base}/v1/event/stream?{urlencode(query, True)}", headers=headers)
            self._response = http.client.HTTPResponse(self._socket)
            self._response.fp = _Reader(self._response.fp.detach())
            self._response.begin()
            self._first = self._first_line(patience)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise NomadError(f"no event stream from {endpoint.address}: {error}") from None
        # Without a broker, 1.11.3 answers 200 and then says nothing.
        if (not self._first and self._silent) or b"EventBroker not configured" in self._first:
            self._close()
            raise NoStream(_OFF)
        # A denial is 500 up to 1.5, 403 in 1.9, and an empty 200 in 1.11.3.
        if self._response.status != 200 or not self._first.startswith(b"{"):
            self._close()
            said = self._first.decode(errors="replace").strip() or "it closed at once, as on a denial"
            raise NomadError(f"Nomad refused the event stream: {said}", self._response.status)

    def _first_line(self, patience: float) -> bytes:
        self.end_after_silence(patience)
        try:
            return self._response.readline()
        except TimeoutError:
            self._silent = self._response.status == 200
            return b""
        finally:
            self.end_after_silence(_SILENCE)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        """Each frame with its time of arrival, until the connection ends for whatever reason."""
        line = self._first
        try:
            while line:
                at = time.time()
                frame = msgspec.json.decode(line) if line.strip() else None
                if isinstance(frame, dict) and frame.get("Events"):
                    yield at, Frame(frame["Index"], frame["Events"])
                line = self._response.readline()
            self.broke = NomadError("the event stream was closed")
        except TimeoutError:
            return
        except (OSError, ValueError, msgspec.DecodeError, http.client.HTTPException) as error:
            self.broke = NomadError(f"the event stream broke off: {error}")
        finally:
            self._close()

    def end_after_silence(self, seconds: float) -> None:
        self._socket.settimeout(seconds)

    def interrupt(self) -> None:
        """Ends the iteration, from any thread."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _close(self) -> None:
        self._response.close()
        self._socket.close()


def _route(endpoint: Endpoint) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
    """A connection that is yet to be made, what comes before a request's path, and its headers."""
    url = urlsplit("http://localhost" if endpoint.socket_path else endpoint.address)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    headers = {"Host": url.netloc, **endpoint.headers()}
    if not endpoint.proxy:
        return http.client.HTTPConnection(host, port, _SILENCE), url.path, headers
    proxy, for_proxy = urlsplit(endpoint.proxy), endpoint.proxy_headers()
    connection = http.client.HTTPConnection(proxy.hostname or "", proxy.port or 80, _SILENCE)
    if url.scheme == "http":
        return connection, endpoint.address, headers | for_proxy
    connection.set_tunnel(host, port, for_proxy)
    return connection, url.path, headers


def _connect(connection: http.client.HTTPConnection, endpoint: Endpoint) -> socket.socket:
    if endpoint.socket_path:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(_SILENCE)
        connection.sock.connect(endpoint.socket_path)
    else:
        connection.connect()
    if tls := endpoint.shared_tls_context():
        name = endpoint.server_name or urlsplit(endpoint.address).hostname
        connection.sock = tls.wrap_socket(connection.sock, server_hostname=name)
    return cast(socket.socket, connection.sock)
