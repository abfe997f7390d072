"""`cluster.request`: a request for which there is no handle."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode

from drainproof.backends.base import Capability
from drainproof.errors import BadInput, NomadError, unknown
from drainproof.history import actions
from drainproof.nomad.api.transport import Transport
from drainproof.scenario.context import Context
from drainproof.support import redaction

_METHODS = ("get", "put", "post", "delete")  # Nomad's API has no other


def send(
    context: Context,
    method: str,
    path: str,
    body: object,
    parameters: Mapping[str, object],
    *,
    agent: str | None,
    token: str | None,
) -> Any:
    if (verb := str(method).lower()) not in _METHODS:
        raise BadInput(unknown("HTTP method", str(method), _METHODS))
    if "://" in (route := path.partition("?")[0]):
        raise BadInput(f"a request goes to the scenario's own cluster: give only the path of {route}")
    if verb != "get" or agent:  # nobody can tell what it would do to other people's work
        context.backend.require(Capability.OWN_CLUSTER)
    if body is not None and verb not in ("put", "post"):
        raise BadInput(f"a {verb.upper()} request has no body")
    route = route.strip("/").removeprefix("v1/")
    query: dict[str, Any] = parse_qs(path.partition("?")[2], keep_blank_values=True)
    query |= {k: str(v).lower() if isinstance(v, bool) else v for k, v in parameters.items() if v is not None}
    _protect_tokens(body)

    # The body stays out of the history, as it may hold secrets.
    context.act(actions.Request((verb.upper(), f"/v1/{route}?{urlencode(query, doseq=True)}".rstrip("?"))))
    http = Transport(lambda: context.backend.endpoint(agent))
    http = http if token is None else http.with_token(token)
    try:
        answer = http.send(verb, *map(unquote, route.split("/")), body=body, params=query)
    except NomadError as error:
        if not error.unreachable:
            context.refused()
        raise
    _protect_tokens(answer)
    if verb != "get":
        _keep_up(context, route, query)
    return answer


def _keep_up(context: Context, route: str, query: Mapping[str, object]) -> None:
    """Does what the handles do after a change of which the event stream would not tell."""
    if route.startswith("namespace"):
        context.recorder.reconnect()
    if route == "system/gc" or "purge" in query:
        context.recorder.watch_removals(context.api.allocations)
    context.disturbed |= route.endswith("/drain")


def _protect_tokens(document: object) -> None:
    try:
        text = "" if isinstance(document, bytes) else json.dumps(document)
    except (TypeError, ValueError) as error:
        raise BadInput(f"a request's body must be JSON or bytes: {error}") from None
    for secret in re.findall(r'"(?:SecretID|BootstrapSecret|OneTimeSecretID)": "([^"]+)"', text):
        redaction.protect(secret)
