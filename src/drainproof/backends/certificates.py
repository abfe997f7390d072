"""A certificate authority that lives as long as one cluster."""

from pathlib import Path
from typing import NamedTuple

import trustme


class Files(NamedTuple):
    ca: Path
    agent: Path  # each of these two holds a certificate and its key
    user: Path


def issue(folder: Path) -> Files:
    authority = trustme.CA(organization_name="drainproof")
    agent = authority.issue_cert("server.global.nomad", "client.global.nomad", "localhost", "127.0.0.1")
    user = authority.issue_cert("cli.global.nomad")
    files = Files(folder / "ca.pem", folder / "agent.pem", folder / "user.pem")
    authority.cert_pem.write_to_path(files.ca)
    for leaf, path in (agent, files.agent), (user, files.user):
        # In this order: Nomad takes a file's first block for the certificate.
        path.write_bytes(leaf.cert_chain_pems[0].bytes() + leaf.private_key_pem.bytes())
    return files
