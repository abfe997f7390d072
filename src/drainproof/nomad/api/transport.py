"""HTTP requests to Nomad through python-nomad, without its habits.

Its client reads NOMAD_* variables over explicit settings and does not verify TLS, so we use only
its `Requester`, and hand it everything.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

import requests
import tenacity
from nomad.api.base import Requester
from nomad.api.exceptions import BaseNomadException
from requests.adapters import HTTPAdapter
from requests_unixsocket import UnixAdapter

from drainproof.errors import Inconclusive, NomadError
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.support import redaction

TIMEOUT = 20.0
BUSY_PATIENCE = 60.0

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

    def read(self, *path: str, **params: Any) -> requests.Response:
        """Reads are retried while Nomad is unreachable or between leaders. Writes are not."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=tenacity.stop_after_delay(self.patience),
            wait=tenacity.wait_exponential(0.05, max=1),
            reraise=True,
        )
        return retrying(self._request, "get", path, params)

    def put(self, *path: str, body: Any = None, **params: Any) -> Any:
        response = self._request("put", path, params, body)
        return response.json() if response.content else None

    def delete(self, *path: str, **params: Any) -> None:
        self._request("delete", path, params)

    def send(self, method: str, *path: str, body: Any, params: dict[str, Any]) -> Any:
        """Any request, sent once. A body and an answer are JSON, or else bytes."""
        response = self._request(method, path, params, body)
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        return (_json(response, path) if is_json else response.content) if response.content else None

    def _request(
        self, method: str, path: tuple[str, ...], params: dict[str, Any], body: Any = None
    ) -> requests.Response:
        return when_not_busy(lambda: self._send(method, path, params, body))

    def _send(
        self, method: str, path: tuple[str, ...], params: dict[str, Any], body: Any
    ) -> requests.Response:
        endpoint = self.locate()
        socket = endpoint.socket_path
        params = {"namespace": endpoint.namespace or None, **params}
        first, *rest = (quote(part, safe="") for part in path)
        requester = Requester(
            address=f"http+unix://{quote(socket, safe='')}" if socket else endpoint.address,
            region=endpoint.region,
            timeout=self.timeout,
            verify=not endpoint.skip_verify,
            session=_session(endpoint),
        )
        requester.ENDPOINT = first
        content = {"data" if isinstance(body, bytes) else "json": body}
        try:
            response: requests.Response = requester.request(*rest, method=method, params=params, **content)
        except BaseNomadException as error:
            request = f"{method.upper()} /v1/{'/'.join(path)}"
            raise _explain(request, endpoint, error.nomad_resp) from None
        return response


def when_not_busy(request: Callable[[], T]) -> T:
    """A request that got 429 was not carried out, so even a write may be sent again."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, NomadError) and error.status == 429
        ),
        stop=tenacity.stop_after_delay(BUSY_PATIENCE),
        wait=tenacity.wait_exponential(0.1, max=5) + tenacity.wait_random(0, 0.1),
        reraise=True,
    )
    return retrying(request)


def _json(response: requests.Response, path: tuple[str, ...]) -> Any:
    try:
        return response.json()
    except requests.JSONDecodeError:
        raise NomadError(f"GET /v1/{'/'.join(path)}: the answer is not Nomad's JSON") from None


def _explain(request: str, endpoint: Endpoint, cause: requests.Response | BaseException) -> NomadError:
    if isinstance(cause, requests.Response):
        answer = redaction.scrub(cause.text.strip()[:2000])
        kind = Absent if cause.status_code == 404 and "X-Nomad-Index" in cause.headers else NomadError
        return kind(
            f"{request}: Nomad answered {cause.status_code}: {answer}", cause.status_code, said=answer
        )
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return NomadError(
        redaction.scrub(f"{request}: no answer from {endpoint.address}: {cause}"), unreachable=True
    )


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, NomadError):
        return False
    final = ("Permission denied", "token not found", "token expired", "CERTIFICATE_VERIFY_FAILED")
    return (error.status is None or error.status >= 500) and not any(text in str(error) for text in final)


class _TlsAdapter(HTTPAdapter):
    """Trusts exactly what the endpoint's own TLS context trusts."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._tls: dict[str, Any] = {
            "ssl_context": endpoint.tls_context(),
            "server_hostname": endpoint.server_name or None,
        }
        super().__init__()

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **(kwargs | self._tls))

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        return super().proxy_manager_for(proxy, **(kwargs | self._tls))

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Left alone, requests would add its bundle of public authorities to our context."""


@lru_cache(maxsize=96)  # more than the agents that an explorer has at once
def _session(endpoint: Endpoint) -> requests.Session:
    session = requests.Session()
    session.trust_env = False
    session.headers.update(endpoint.headers())
    session.proxies = {"all": endpoint.proxy} if endpoint.proxy else {}
    session.mount("http+unix://", UnixAdapter(TIMEOUT))
    if "//127.0.0.1:" in endpoint.address:
        session.headers["Accept-Encoding"] = "identity"  # on loopback, compressing only costs CPU
    if endpoint.address.startswith("https:"):
        session.mount("https://", _TlsAdapter(endpoint))
    return session
