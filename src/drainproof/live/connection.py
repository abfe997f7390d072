"""The way to a live cluster."""

import os
from dataclasses import replace
from pathlib import Path

from drainproof.errors import BadInput
from drainproof.live.holders import POLICY
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.nomad.visiting.survey import Survey

DEFAULT_ADDRESS = "http://127.0.0.1:4646"  # as for Nomad's own command


def connect(address: str | None, policy: Path = POLICY) -> Survey:
    """A drain moves every namespace's work, so NOMAD_NAMESPACE narrows nothing."""
    if address is None:
        address = os.environ.get("NOMAD_ADDR", "").strip() or DEFAULT_ADDRESS
    endpoint = replace(contact.endpoint_at(address), namespace="")
    contact.greet(endpoint)
    http = Transport(lambda: endpoint)
    if not Permissions(http).may_read_nodes():
        raise BadInput(f"the token may not read nodes. {policy} is the smallest policy that works")
    return Survey(http)
