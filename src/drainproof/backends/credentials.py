"""What keeps the machine's other users out of a cluster: certificates for HTTP and RPC, and a gossip key.

ACLs would not do: they guard neither Raft nor gossip, and let anyone register a node.
"""

import os
import uuid
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import NamedTuple

from drainproof.nomad.api.endpoint import Endpoint
from drainproof.support import redaction

NOMAD_NAMES = ("server.global.nomad", "client.global.nomad")  # those that its agents ask of each other


class Certificates(NamedTuple):
    ca: Path
    agent: Path  # each of these two holds a certificate and its key
    user: Path

    def presenting(self, own: Path, address: str = "") -> Endpoint:
        return Endpoint(address=address, ca_cert=str(self.ca), client_cert=str(own), client_key=str(own))


def issue(folder: Path) -> Certificates:
    """Into a private folder. The authority's own key is never stored."""
    import trustme  # slow to import

    authority = trustme.CA(organization_name="drainproof")
    agent = authority.issue_cert(*NOMAD_NAMES, "server.dc1.consul", "localhost", "127.0.0.1")
    user = authority.issue_cert("cli.global.nomad")
    files = Certificates(folder / "ca.pem", folder / "agent.pem", folder / "user.pem")
    authority.cert_pem.write_to_path(files.ca)
    for leaf, path in (agent, files.agent), (user, files.user):
        # In this order: Nomad takes a file's first block for the certificate.
        path.write_bytes(leaf.cert_chain_pems[0].bytes() + leaf.private_key_pem.bytes())
    return files


# Each of these serves all of this process's clusters. Every secret makes redaction slower, and a night's
# search starts thousands.
@cache
def bootstrap_token() -> str:
    return redaction.protect(str(uuid.uuid4()))


@cache
def gossip_key() -> str:
    return redaction.protect(b64encode(os.urandom(32)).decode())
