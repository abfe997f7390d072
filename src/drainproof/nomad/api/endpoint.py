"""How to reach one agent's HTTP API."""

import os
import ssl
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from drainproof.support import redaction

# The variable that Nomad's CLI reads for each field.
VARIABLES = {
    "address": "NOMAD_ADDR",
    "token": "NOMAD_TOKEN",
    "namespace": "NOMAD_NAMESPACE",
    "region": "NOMAD_REGION",
    "ca_cert": "NOMAD_CACERT",
    "ca_path": "NOMAD_CAPATH",
    "client_cert": "NOMAD_CLIENT_CERT",
    "client_key": "NOMAD_CLIENT_KEY",
    "server_name": "NOMAD_TLS_SERVER_NAME",
    "skip_verify": "NOMAD_SKIP_VERIFY",
    "http_auth": "NOMAD_HTTP_AUTH",
}
SECRETS = ("token", "http_auth", "proxy")  # the fields that are never stored


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    address: str
    token: str = field(default="", repr=False)
    namespace: str = ""
    region: str = ""
    ca_cert: str = ""
    ca_path: str = ""
    client_cert: str = ""
    client_key: str = ""
    server_name: str = ""
    skip_verify: bool = False
    http_auth: str = field(default="", repr=False)  # USER:PASSWORD
    proxy: str = field(default="", repr=False)  # its URL may hold a password too

    def __post_init__(self) -> None:
        redaction.protect(self.token)

    @property
    def socket_path(self) -> str | None:
        return self.address.removeprefix("unix://") if self.address.startswith("unix://") else None

    def headers(self) -> dict[str, str]:
        headers = {"X-Nomad-Token": self.token, "Authorization": self.http_auth and basic(self.http_auth)}
        return {name: value for name, value in headers.items() if value}

    def proxy_headers(self) -> dict[str, str]:
        credentials = unquote(urlsplit(self.proxy).netloc.rpartition("@")[0])
        return {"Proxy-Authorization": basic(credentials)} if credentials else {}

    def variables(self) -> dict[str, str]:
        """The environment variables that point Nomad's CLI here."""
        values = {name: getattr(self, field) for field, name in VARIABLES.items()}
        values |= {"HTTP_PROXY": self.proxy, "HTTPS_PROXY": self.proxy}
        return {name: "true" if value is True else value for name, value in values.items() if value}

    def tls_context(self) -> ssl.SSLContext | None:
        if not self.address.startswith("https:"):
            return None
        context = ssl.create_default_context(cafile=self.ca_cert or None)
        if self.ca_path and not self.ca_cert:
            # Nomad reads every file below the folder, where OpenSSL wants them named by hash.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            for path in _files_below(self.ca_path):
                context.load_verify_locations(path)
        # Python 3.13 is stricter than Go about extensions, and would refuse certificates that Nomad takes.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts an intermediate without its root
        if self.client_cert:
            context.load_cert_chain(self.client_cert, self.client_key or None)
        if self.skip_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context

    def shared_tls_context(self) -> ssl.SSLContext | None:
        """To load certificates costs as much as several requests, and a cluster's agents want the same."""
        return _tls_context(replace(self, address=f"{urlsplit(self.address).scheme}:", token=""))


_tls_context = lru_cache(maxsize=128)(Endpoint.tls_context)


def basic(credentials: str) -> str:
    """A header's value for USER:PASSWORD, or for a user alone."""
    pair = credentials if ":" in credentials else f"{credentials}:"
    return f"Basic {redaction.protect(b64encode(os.fsencode(pair)).decode())}"


def _files_below(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            yield from _files_below(entry.path)
        elif entry.is_file():
            yield entry.path


def quiet_environment() -> dict[str, str]:
    """For any Nomad process: no inherited address, token or proxy, and no call to an update server."""
    inherited = {
        name: os.environ[name] for name in ("PATH", "HOME", "LANG", "TZ", "GOCOVERDIR") if name in os.environ
    }
    # A race is a finding of its own, and must not also change an exit status, or delay the exit.
    inherited["GORACE"] = "exitcode=0 atexit_sleep_ms=0"
    return {"PATH": os.defpath, **inherited, "CHECKPOINT_DISABLE": "1", "NOMAD_CLI_NO_COLOR": "1"}
