"""The request that a caller repeats, and where it goes."""

import time
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError

from drainproof.errors import BadInput
from drainproof.history.records import Service
from drainproof.support import redaction

MAX_RATE = 200
MAX_TIMEOUT = 30  # each request that hangs holds a thread


class Target(NamedTuple):
    url: str
    address: str  # as a history shows it
    service_id: str = ""
    allocation_id: str = ""

    @classmethod
    def of(cls, service: Service, path: str) -> "Target":
        host, _, port = service.address.rpartition(":")
        address = f"[{host}]:{port}" if ":" in host else service.address
        return cls(f"http://{address}{path}", address, service.id, service.allocation_id)

    @classmethod
    def at(cls, url: str) -> "Target":
        """A password and a query may be secrets, so they are sent but never shown."""
        wanted = "give one such as http://127.0.0.1:8080/health"
        try:
            parts = urllib3.util.parse_url(url.strip())
        except LocationParseError:
            raise BadInput(f"the URL to call has a malformed host or port: {wanted}") from None
        if parts.scheme not in ("http", "https") or not parts.host:
            raise BadInput(f"the URL to call lacks http:// or https://, or a host: {wanted}")
        return cls(parts.url, parts._replace(auth=None, query=None, fragment=None).url)


@dataclass(frozen=True, kw_only=True)
class Request:
    """A GET on a connection of its own, which is never retried or redirected."""

    status: int = 200
    rate: float = 20
    timeout: float = 5

    def __post_init__(self) -> None:
        if type(self.status) is not int or not 200 <= self.status <= 599:
            raise BadInput(f"the expected status must be a number from 200 to 599, not {self.status!r}")
        for name, value, most in ("rate", self.rate, MAX_RATE), ("timeout", self.timeout, MAX_TIMEOUT):
            if not isinstance(value, int | float) or not 0 < value <= most:
                raise BadInput(f"the {name} of requests must be above 0 and at most {most}, not {value!r}")

    def send(self, target: Target) -> str:
        """Returns what went wrong, or nothing."""
        give_up, too_slow = time.monotonic() + self.timeout, f"no whole answer in {self.timeout:g} s"
        login = urllib3.util.parse_url(target.url).auth
        headers = urllib3.make_headers(basic_auth=login and unquote(login), basic_auth_encoding="utf-8")
        try:
            with (
                urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(total=self.timeout)) as http,
                http.request("GET", target.url, headers=headers, preload_content=False) as response,
            ):
                while response.read1(1 << 16):  # an answer that is cut short is a failure too
                    if time.monotonic() > give_up:
                        return too_slow
        except NewConnectionError as error:
            return str(getattr(error.__cause__, "strerror", "") or "no connection").lower()
        except urllib3.exceptions.TimeoutError:
            return too_slow
        except urllib3.exceptions.SSLError as error:
            return redaction.scrub(f"TLS failed: {error}")
        except HTTPError:
            return "the connection broke"
        return "" if response.status == self.status else f"status {response.status}"
