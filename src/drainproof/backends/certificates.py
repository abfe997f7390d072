"""A certificate authority that lives as long as one cluster."""

from pathlib import Path
from typing import NamedTuple

import trustme


class Files(NamedTuple):
    ca: Path
    agent: Path  # each of these two holds a key and its certificate
    user: Path


def issue(folder: Path) -> Files:
    authority = trustme.CA(organization_name="drainproof")
    agent = authority.issue_cert("server.global.nomad", "client.global.nomad", "localhost", "127.0.0.1")
    user = authority.issue_cert("cli.global.nomad")
    files = Files(folder / "ca.pem", folder / "agent.pem", folder / "user.pem")
    authority.cert_pem.write_to_path(files.ca)
    agent.private_key_and_cert_chain_pem.write_to_path(files.agent)
    user.private_key_and_cert_chain_pem.write_to_path(files.user)
    return files
