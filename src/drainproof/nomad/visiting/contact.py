"""First contact with a cluster that we did not start: its endpoint, and what is wrong with it."""

import os
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from requests.utils import should_bypass_proxies

from drainproof.errors import BadInput, Inconclusive, NomadError
from drainproof.nomad.api.endpoint import VARIABLES, Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.support import redaction

_PROMPT = 5.0
_FILES = {field: VARIABLES[field] for field in ("ca_cert", "ca_path", "client_cert", "client_key")}
_CLIENT_CERTIFICATE = "it may want a client certificate: check NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY"
_ADVICE = {
    "answered 401": "it wants a user and password: check NOMAD_HTTP_AUTH",
    "answered 429": "it is refusing requests for being too many",
    "tunnel connection failed": "the proxy refused: check HTTPS_PROXY",
    "mismatch": "its certificate is for another name: set NOMAD_TLS_SERVER_NAME",
    "certificate_verify_failed": "its certificate is not trusted: check NOMAD_CACERT",
    "http request to an https server": "it wants TLS: use https://",
    "wrong_version_number": "it does not speak TLS: use http://",
    "record_layer_failure": "it does not speak TLS: use http://",
    "alert": _CLIENT_CERTIFICATE,
    "eof occurred": _CLIENT_CERTIFICATE,
    "no path to region": "check NOMAD_REGION",
}


def endpoint_at(address: str) -> Endpoint:
    """All but the address comes from the variables that Nomad's CLI reads."""
    files = {field: _file(variable) for field, variable in _FILES.items()}
    if bool(files["client_cert"]) != bool(files["client_key"]):
        raise BadInput("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither")
    skip_verify = _variable("NOMAD_SKIP_VERIFY").lower()
    if skip_verify not in ("", "0", "f", "false", "1", "t", "true"):
        raise BadInput(f"NOMAD_SKIP_VERIFY must be true or false, not {skip_verify!r}")
    server_name, skips = _variable("NOMAD_TLS_SERVER_NAME"), skip_verify.startswith(("1", "t"))
    address = _url(address, tls=any([*files.values(), server_name, skips]))
    endpoint = Endpoint(
        address=address,
        namespace=_variable("NOMAD_NAMESPACE").strip("*") or "default",
        region=_variable("NOMAD_REGION"),
        server_name=server_name,
        skip_verify=skips,
        **files,
        **secrets_for(address),
    )
    try:
        endpoint.tls_context()
    except OSError as error:
        named = ", ".join(variable for field, variable in _FILES.items() if files[field])
        raise BadInput(f"cannot load the certificates that {named} name: {error}") from None
    return endpoint


def secrets_for(address: str) -> dict[str, Any]:
    token, http_auth = clean_token(_variable("NOMAD_TOKEN")), _variable("NOMAD_HTTP_AUTH")
    return {"token": token, "http_auth": http_auth, "proxy": _proxy_for(address)}


def _proxy_for(address: str) -> str:
    """As in Go: the variable of the address's scheme, unless NO_PROXY names its host or that is this one."""
    url = urlsplit(address)
    proxy = getproxies_environment().get(url.scheme, "")
    if not proxy or _is_loopback(url.hostname or "") or should_bypass_proxies(address, None):
        return ""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        if (parts := urlsplit(proxy)).scheme == "http" and parts.hostname and parts.port != 0:
            return proxy
    raise BadInput(f"{url.scheme.upper()}_PROXY must be an address such as http://proxy.example:3128")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def clean_token(token: str) -> str:
    """Checked here, since an HTTP library would quote it in its complaint."""
    token = redaction.protect(str(token).strip())
    if not (token.isascii() and token.isprintable()):
        raise BadInput("the token holds characters that no Nomad token has")
    return token


def greet(endpoint: Endpoint) -> None:
    """Raises within seconds unless Nomad answers there and knows the token."""
    http = Transport(lambda: endpoint, patience=0, timeout=_PROMPT)
    try:
        http.get("status", "leader")
        rejected = Permissions(http).token_is_rejected()
    except NomadError as error:
        advice = next((advice for sign, advice in _ADVICE.items() if sign in str(error).lower()), None)
        problem = f"cannot use Nomad at {endpoint.address}: {advice or 'check the address'} ({error})"
        raise Inconclusive(problem) from None
    if rejected:
        why = "does not know the token, or it has expired" if endpoint.token else "wants a token"
        raise BadInput(f"Nomad at {endpoint.address} {why}: check NOMAD_TOKEN")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _file(variable: str) -> str:
    if not (name := _variable(variable)):
        return ""
    if not os.access(name, os.R_OK):
        raise BadInput(f"{variable} names {name}, which cannot be read")
    return str(Path(name).absolute())


def _url(address: str, *, tls: bool) -> str:
    address = address.strip()
    if address.startswith("unix:///"):
        return address
    if "@" in address:
        raise BadInput("a Nomad address takes no user or password: set NOMAD_HTTP_AUTH or NOMAD_TOKEN")
    bare = "://" not in address
    try:
        url = urlsplit(f"{'https' if tls else 'http'}://{address}" if bare else address)
        port = ":4646" if url.port is None and bare else ""
    except ValueError:
        url = None
    if not (url and url.scheme in ("http", "https") and url.hostname) or url.query:
        raise BadInput(f"{address!r} is not a Nomad address such as https://nomad.example:4646")
    return f"{url.scheme}://{url.netloc}{port}{url.path.rstrip('/')}"
