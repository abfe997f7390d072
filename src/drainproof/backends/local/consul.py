"""Consul beside a local cluster: one server, and an agent for each client.

Clients cannot share an agent, since each removes from it the services that it does not know.
"""

import json
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drainproof.backends.credentials import Certificates, gossip_key
from drainproof.backends.local.ports import PortTaken
from drainproof.errors import Inconclusive
from drainproof.history.outages import consul_of
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.builds import agent_log
from drainproof.nomad.recording.catalogue import Catalogue
from drainproof.support import waiting
from drainproof.support.builds import Build

SERVER = "consul-server"

_LOOPBACK = "127.0.0.1"
_START_TIMEOUT = 60.0


class Consul:
    def __init__(
        self,
        build: Build,
        folder: Path,
        certificates: Certificates | None,
        tell: Callable[..., Any],
        claim_ports: Callable[[], range],
    ) -> None:
        """`tell` gives an order to the cluster's keeper."""
        self.build, self._certificates = build, certificates
        self._folder, self._tell, self._claim_ports = folder, tell, claim_ports
        self._ports: dict[str, range] = {}
        self._leaving: set[str] = set()  # we have asked them to end
        self._add(SERVER)

    def _address(self, agent: str) -> str:
        return f"{_LOOPBACK}:{self._ports[agent][0]}"

    def endpoint(self, agent: str = SERVER) -> Endpoint:
        if files := self._certificates:
            return files.presenting(files.user, f"https://{self._address(agent)}")
        return Endpoint(address=f"http://{self._address(agent)}")

    def add_agent(self, client: str) -> str:
        """Returns its address once it is ready, since a client looks for Consul only every 15 s."""
        self._add(consul_of(client))
        return self._address(consul_of(client))

    def _add(self, agent: str) -> None:
        self._ports[agent] = self._claim_ports()
        (self._folder / f"{agent}.json").write_text(json.dumps(self._config(agent)))
        self.start(agent)
        self.await_agent(agent, _START_TIMEOUT)

    def _config(self, agent: str) -> dict[str, Any]:
        """By default, Consul gossips on every address, serves DNS and calls an update server."""
        http, serf, rpc = self._ports[agent][:3]
        unused = [
            "dns",
            "http",
            "https",
            "grpc",
            "serf_wan",
            *(["grpc_tls"] if self.build.release.includes("1.14.0") else []),
        ]
        used = {"https" if self._certificates else "http": http, "serf_lan": serf, "server": rpc}
        config = {
            "node_name": agent,
            "bind_addr": _LOOPBACK,
            "advertise_addr": _LOOPBACK,
            "client_addr": _LOOPBACK,
            "ports": dict.fromkeys(unused, -1) | used,
            "connect": {"enabled": False},
            "disable_update_check": True,
            "log_level": "INFO",
            **self._credentials(),
        }
        if agent == SERVER:
            return config
        return config | {
            "data_dir": str(self._folder / agent),
            "retry_join": [f"{_LOOPBACK}:{self._ports[SERVER][1]}"],
            "retry_interval": "200ms",
        }

    def _credentials(self) -> dict[str, Any]:
        if not (files := self._certificates):
            return {}
        return {
            "ca_file": str(files.ca),
            **dict.fromkeys(("cert_file", "key_file"), str(files.agent)),
            **dict.fromkeys(("verify_incoming", "verify_outgoing", "verify_server_hostname"), True),
            "encrypt": gossip_key(),
        }

    def start(self, agent: str) -> None:
        # A dev server elects itself at once. The agents keep their services on disk, as real ones do.
        arguments = [
            "agent",
            *(["-dev"] if agent == SERVER else []),
            f"-config-file={self._folder / agent}.json",
        ]
        environment = {"PATH": os.defpath, "CHECKPOINT_DISABLE": "1"}
        self._tell("start", agent, [self.build.path, *arguments], environment, f"{self._folder / agent}.log")
        self._leaving.discard(agent)

    def await_agent(self, agent: str, timeout: float) -> None:
        catalogue = Catalogue(self.endpoint(agent))
        waiting.until(
            lambda: catalogue.has_node(agent) or self.exit_code(agent) is not None, timeout, every=0.05
        )
        if not catalogue.has_node(agent):
            log = self.logs()[agent]
            error = PortTaken if "address already in use" in log else Inconclusive
            raise error(f"{agent} did not start. Its log ends:\n{agent_log.last_lines(log)}")

    def signal(self, agent: str, number: signal.Signals) -> None:
        self._leaving.add(agent)
        self._tell("send", agent, number)

    def exit_code(self, agent: str) -> int | None:
        code: int | None = self._tell("exit_codes").get(agent)
        return code

    def unasked_exits(self) -> list[str]:
        return sorted((self._ports.keys() - self._leaving) & self._tell("exit_codes").keys())

    def logs(self) -> dict[str, str]:
        return {agent: (self._folder / f"{agent}.log").read_text(errors="replace") for agent in self._ports}
