"""The configuration file of an agent that keeps to itself.

By default an agent binds every address, calls an update server, probes four clouds' metadata
addresses, and tries Consul and the Docker socket. All of that is turned off here.
"""

import json
from dataclasses import dataclass
from typing import Any

from drainproof.backends.profile import Config, Profile, merge
from drainproof.nomad.api.endpoint import quiet_environment

_LABELLED_BLOCKS = ("plugin", "host_volume", "host_network")
_NO_SOCKET = "unix:///nonexistent/drainproof.sock"
# On so small a heap, Go's default has agents and executors spend a tenth of a run's CPU on garbage.
_SMALL_HEAP = {"GOGC": "400"}


@dataclass(frozen=True, kw_only=True)
class Location:
    """Where an agent lives, as it sees it itself."""

    name: str
    data_dir: str
    http: int
    rpc: int
    serf: int
    task_ports: range
    host: str = "127.0.0.1"  # what it advertises
    bind: str = "127.0.0.1"
    interface: str
    consul: str = ""  # the address of its own Consul agent, if it has one

    @property
    def rpc_address(self) -> str:
        return f"{self.host}:{self.rpc}"


def environment(profile: Profile) -> dict[str, str]:
    # A client tries Docker even when the driver is not allowed.
    no_docker = {} if "docker" in profile.drivers else {"DOCKER_HOST": _NO_SOCKET}
    return quiet_environment() | no_docker | _SMALL_HEAP


def common(location: Location, profile: Profile) -> Config:
    return {
        "name": location.name,
        "data_dir": location.data_dir,
        "bind_addr": location.bind,
        "advertise": dict.fromkeys(("http", "rpc", "serf"), location.host),
        "ports": {"http": location.http, "rpc": location.rpc, "serf": location.serf},
        "log_level": "INFO",
        "disable_update_check": True,
        "consul": {"address": location.consul or _NO_SOCKET}
        | dict.fromkeys(("auto_advertise", "server_auto_join", "client_auto_join"), False),
        "limits": {"http_max_conns_per_client": 0, "rpc_max_conns_per_client": 0},  # all share one address
        "acl": {"enabled": profile.acl},
        "telemetry": {"collection_interval": "1h"},  # or each client and executor reads /proc every second
    }


def tls(location: Location, ca_file: str, own_file: str) -> Config:
    """`own_file` holds the agent's certificate and its key."""
    files = {"ca_file": ca_file, "cert_file": own_file, "key_file": own_file}
    demands = dict.fromkeys(("http", "rpc", "verify_server_hostname", "verify_https_client"), True)
    return {"tls": files | demands} | ({"consul": files | {"ssl": True}} if location.consul else {})


def server(location: Location, servers: list[Location], profile: Profile) -> Config:
    settings: Config = {"enabled": True, "bootstrap_expect": len(servers), "event_buffer_size": 10_000}
    if peers := [f"{peer.host}:{peer.serf}" for peer in servers if peer.name != location.name]:
        settings["server_join"] = {"retry_join": peers, "retry_interval": "200ms"}
    return merge({"server": settings}, profile.server_config)


def client(location: Location, servers: list[Location], profile: Profile) -> Config:
    settings = {
        "enabled": True,
        "servers": [peer.rpc_address for peer in servers],
        "network_interface": location.interface,
        "min_dynamic_port": location.task_ports[0],
        "max_dynamic_port": location.task_ports[-1],
        "cpu_total_compute": 10_000,
        # On a full disk, the client would collect an allocation's data before it has migrated.
        "gc_disk_usage_threshold": 100,
        "gc_inode_usage_threshold": 100,
        "options": {
            "fingerprint.denylist": "env_aws,env_gce,env_azure,env_digitalocean,vault"
            + ("" if location.consul else ",consul"),
            "driver.allowlist": ",".join(profile.drivers),
        },
    }
    plugins: Config = {"raw_exec": {"config": {"enabled": True}}}
    if "docker" in profile.drivers:
        # The engine is shared: its images and other clusters' containers are not ours to collect.
        plugins["docker"] = {"config": {"gc": {"image": False, "dangling_containers": {"enabled": False}}}}
    return merge({"client": settings, "plugin": plugins}, profile.client_config)


def render(config: Config, indent: str = "") -> str:
    lines = []
    for key, value in config.items():
        if isinstance(value, dict):
            blocks = value.items() if key in _LABELLED_BLOCKS else [(None, value)]
            for label, body in blocks:
                title = _literal(str(key)) + (f" {_literal(label)}" if label else "")
                lines.append(f"{indent}{title} {{\n{render(body, indent + '  ')}{indent}}}\n")
        elif value is not None:
            lines.append(f"{indent}{_literal(str(key))} = {_literal(value)}\n")
    return "".join(lines)


def _literal(value: Any) -> str:
    # HCL treats `${` specially even inside quotes.
    return json.dumps(value, ensure_ascii=False, default=str).replace("${", "\\u0024{")
