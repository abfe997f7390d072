"""First contact with a cluster that we did not start: its endpoint, and what is wrong with it."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from drainproof.errors import BadInput, Inconclusive, NomadError
from drainproof.nomad.endpoint import VARIABLES, Endpoint
from drainproof.nomad.permissions import Permissions
from drainproof.nomad.transport import Transport
from drainproof.support import redaction

_PROMPT = 5.0
_FILES = {field: VARIABLES[field] for field in ("ca_cert", "ca_path", "client_cert", "client_key")}
_CLIENT_CERTIFICATE = "it may want a client certificate: check NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY"
_ADVICE = {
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
    endpoint = Endpoint(
        address=_url(address, tls=any([*files.values(), server_name, skips])),
        token=token_from_environment(),
        namespace=_variable("NOMAD_NAMESPACE").strip("*") or "default",
        region=_variable("NOMAD_REGION"),
        server_name=server_name,
        skip_verify=skips,
        **files,
    )
    try:
        endpoint.tls_context()
    except OSError as error:
        named = ", ".join(variable for field, variable in _FILES.items() if files[field])
        raise BadInput(f"cannot load the certificates that {named} name: {error}") from None
    return endpoint


def token_from_environment() -> str:
    return clean_token(_variable("NOMAD_TOKEN"))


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
    if "@" in address:
        raise BadInput("a Nomad address takes no user or password: give the token in NOMAD_TOKEN")
    bare = "://" not in address
    try:
        url = urlsplit(f"{'https' if tls else 'http'}://{address}" if bare else address)
        port = ":4646" if url.port is None and bare else ""
    except ValueError:
        url = None
    if not (url and url.scheme in ("http", "https") and url.hostname) or url.query:
        raise BadInput(f"{address!r} is not a Nomad address such as https://nomad.example:4646")
    return f"{url.scheme}://{url.netloc}{port}{url.path.rstrip('/')}"
