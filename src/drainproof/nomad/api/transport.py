"""HTTP requests to Nomad."""

import json
import random
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse as Response
from urllib3.connection import HTTPConnection

from drainproof.errors import Inconclusive, NomadError
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.support import redaction

TIMEOUT = 20.0
BUSY_PATIENCE = 60.0
_CONNECTIONS = 10  # that are kept open to one agent

T = TypeVar("T")


class Absent(NomadError):
    """Nomad looked, and says at which index. A proxy's 404 has none, nor has one for what is hidden."""


class Transport:
    """`locate` is asked before each request, since the server to use changes when one fails."""

    def __init__(
        self, locate: Callable[[], Endpoint], patience: float = 15.0, timeout: float = TIMEOUT
    ) -> None:
        self.locate = locate
        self.patience = patience
        self.timeout = timeout

    def with_token(self, token: str) -> "Transport":
        return Transport(lambda: replace(self.locate(), token=token), self.patience)

    def get(self, *path: str, **params: Any) -> Any:
        return _json(self.read(*path, **params), path)

    def all(self, *path: str, **params: Any) -> list[Any]:
        """A whole list, in one request, so of one moment.

        Nomad orders its page tokens otherwise than its entries (`prod-eu.` before `prod.`, `10.` before
        `9.`), so pages repeat and skip entries.
        """
        return self.listing(*path, **params)[0]

    def listing(self, *path: str, **params: Any) -> tuple[list[Any], int]:
        """As `all`, with the Raft index of the list's last change."""
        response = self.read(*path, **params)
        entries = _json(response, path)
        if response.headers.get("X-Nomad-NextToken") or not isinstance(entries, list | None):
            raise Inconclusive(f"GET /v1/{'/'.join(path)}: the answer is not the whole list")
        return entries or [], int(response.headers.get("X-Nomad-Index", 0))

    def find(self, *path: str, **params: Any) -> Any:
        """As `get`, but None if Nomad has no such thing. Any other 404 is an error."""
        try:
            return self.get(*path, **params)
        except Absent:
            return None

    def read(self, *path: str, **params: Any) -> Response:
        """Reads are retried while Nomad is unreachable or between leaders. Writes are not."""
        request = partial(self._request, "GET", path, params)
        return _insist(request, _may_pass, self.patience, pause=0.05, longest=1)

    def put(self, *path: str, body: Any = None, **params: Any) -> Any:
        response = self._request("PUT", path, params, body)
        return _json(response, path) if response.data else None

    def delete(self, *path: str, **params: Any) -> None:
        self._request("DELETE", path, params)

    def send(self, method: str, *path: str, body: Any, params: dict[str, Any]) -> Any:
        """Any request, sent once. A body and an answer are JSON, or else bytes."""
        response = self._request(method.upper(), path, params, body)
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        return (_json(response, path) if is_json else response.data) if response.data else None

    def _request(
        self, method: str, path: tuple[str, ...], params: dict[str, Any], body: Any = None
    ) -> Response:
        return when_not_busy(lambda: self._send(method, path, params, body))

    def _send(self, method: str, path: tuple[str, ...], params: dict[str, Any], body: Any) -> Response:
        endpoint = self.locate()
        pool, base = _connections(endpoint)
        params = {"namespace": endpoint.namespace or None, "region": endpoint.region or None, **params}
        query = urlencode({name: value for name, value in params.items() if value is not None}, doseq=True)
        url = f"{base}/v1/{'/'.join(quote(part, safe='') for part in path)}{query and '?'}{query}"
        headers = endpoint.headers()
        if "//127.0.0.1:" not in endpoint.address:  # on loopback, compressing only costs CPU
            headers["Accept-Encoding"] = "gzip"
        if not isinstance(body, bytes | None):
            body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        request = f"{method} /v1/{'/'.join(path)}"
        try:  # a redirect could take the token elsewhere
            response = pool.urlopen(
                method, url, body=body, headers=headers, timeout=self.timeout, retries=False, redirect=False
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise _unanswered(request, endpoint, error) from None
        if response.status >= 300:
            raise _refused(request, response)
        return response


def when_not_busy(request: Callable[[], T]) -> T:
    """A request that got 429 was not carried out, so even a write may be sent again."""
    return _insist(request, lambda error: error.status == 429, BUSY_PATIENCE, pause=0.1, longest=5)


def _insist(
    request: Callable[[], T],
    passes: Callable[[NomadError], bool],
    patience: float,
    pause: float,
    longest: float,
) -> T:
    """Nearly every request succeeds at once, and tenacity would add a quarter to its CPU."""
    give_up = time.monotonic() + patience
    while True:
        try:
            return request()
        except NomadError as error:
            if not passes(error) or time.monotonic() >= give_up:
                raise
        time.sleep(pause * random.uniform(1, 1.5))
        pause = min(2 * pause, longest)


def _json(response: Response, path: tuple[str, ...]) -> Any:
    try:
        return msgspec.json.decode(response.data)
    except (ValueError, msgspec.DecodeError):
        raise NomadError(f"/v1/{'/'.join(path)}: the answer is not Nomad's JSON") from None


def _refused(request: str, response: Response) -> NomadError:
    answer = redaction.scrub(response.data.decode(errors="replace").strip()[:2000])
    kind = Absent if response.status == 404 and "X-Nomad-Index" in response.headers else NomadError
    return kind(f"{request}: Nomad answered {response.status}: {answer}", response.status, said=answer)


def _unanswered(request: str, endpoint: Endpoint, cause: BaseException) -> NomadError:
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return NomadError(
        redaction.scrub(f"{request}: no answer from {endpoint.address}: {cause}"), unreachable=True
    )


def _may_pass(error: NomadError) -> bool:
    final = ("Permission denied", "token not found", "token expired", "CERTIFICATE_VERIFY_FAILED")
    return (error.status is None or error.status >= 500) and not any(text in str(error) for text in final)


class _UnixConnection(HTTPConnection):
    def __init__(self, *, path: str, **settings: Any) -> None:
        super().__init__(**settings)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT)
        self.sock.connect(self._path)


class _UnixPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _UnixConnection


@lru_cache(maxsize=128)  # more than the agents that an explorer has at once
def _connections(endpoint: Endpoint) -> tuple[urllib3.HTTPConnectionPool | urllib3.ProxyManager, str]:
    """What sends requests there, and what comes before their paths. It trusts what the endpoint trusts."""
    if endpoint.socket_path:
        return _UnixPool("localhost", maxsize=_CONNECTIONS, path=endpoint.socket_path), ""
    settings: dict[str, Any] = {"maxsize": _CONNECTIONS}
    if tls := endpoint.shared_tls_context():
        settings |= {"ssl_context": tls, "server_hostname": endpoint.server_name or None}
        settings["cert_reqs"] = tls.verify_mode
    if endpoint.proxy:
        manager = urllib3.ProxyManager(endpoint.proxy, proxy_headers=endpoint.proxy_headers(), **settings)
        return manager, endpoint.address
    return urllib3.connection_from_url(endpoint.address, **settings), urlsplit(endpoint.address).path
