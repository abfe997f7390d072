"""A profile describes the cluster that each scenario gets."""

import re
from pathlib import Path
from typing import Any, ClassVar

from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.support import durations, places, userfiles

MAX_SERVERS = 7
MAX_CLIENTS = 32

Config = dict[str, Any]

# These keep an agent to itself, or let us find it and clean up after it.
_RESERVED = (
    "addresses advertise bind_addr consul data_dir disable_update_check name ports region tls vault "
    "acl.enabled client.alloc_dir client.enabled client.network_interface client.server_join "
    "client.servers client.state_dir client.options.fingerprint.denylist "
    "client.options.fingerprint.blacklist server.bootstrap_expect server.enabled server.server_join"
)

# Anything but a block here would replace drainproof's own settings, where a block adds to them.
_BLOCKS = r"acl|server|client|client\.options|plugin"
_LABELLED_BLOCKS = r"(plugin|client\.host_volume|client\.host_network)\.[^.]+"


class Profile(Struct, frozen=True, kw_only=True):
    TEXT_KEYS: ClassVar = ("meta", "node_class", "node_pool")  # in the agents' settings

    version: int = 1
    servers: int = 1
    clients: int = 2
    dev: bool = False
    acl: bool = False
    tls: bool | None = None  # None leaves it to the other profile, and in the end means yes
    consul: bool = False
    drivers: tuple[str, ...] = ("raw_exec",)
    server_config: Config = {}
    client_config: Config = {}

    def __post_init__(self) -> None:
        for name, count, most in (
            ("servers", self.servers, MAX_SERVERS),
            ("clients", self.clients, MAX_CLIENTS),
        ):
            if not 1 <= count <= most:
                raise BadInput(f"`{name}` must be between 1 and {most}, not {count}")
        if self.dev and self.servers > 1:
            raise BadInput("a `dev` cluster has exactly one server")
        refuse_reserved(self.server_config)
        refuse_reserved(self.client_config)

    @property
    def closed(self) -> bool:
        """To the machine's other users."""
        return self.tls is not False

    @classmethod
    def load(cls, name_or_path: str, home: Path = Path()) -> "Profile":
        path = places.bundled_or_path("profile", name_or_path, places.FIXTURES / "profiles", ".yaml", home)
        return userfiles.load_yaml(path, cls)

    def plus(self, other: "Profile", clients: int | None = None) -> "Profile":
        """A cluster that satisfies both profiles."""
        return Profile(
            clients=self.clients if clients is None else clients,
            servers=max(self.servers, other.servers),
            dev=self.dev or other.dev,
            acl=self.acl or other.acl,
            tls=max((tls for tls in (self.tls, other.tls) if tls is not None), default=None),
            consul=self.consul or other.consul,
            drivers=tuple(dict.fromkeys(self.drivers + other.drivers)),
            server_config=merge(self.server_config, other.server_config),
            client_config=merge(self.client_config, other.client_config),
        )


def merge(*configs: Config) -> Config:
    """Later values win; blocks are merged key by key."""
    merged: Config = {}
    for config in configs:
        for key, value in config.items():
            both_blocks = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both_blocks else value
    return merged


def refuse_reserved(config: Config, prefix: str = "") -> None:
    for key, value in config.items():
        path = f"{prefix}{key}".lower()
        if path in _RESERVED.split():
            raise BadInput(f"the agent setting `{path}` is drainproof's to set")
        if re.fullmatch(_BLOCKS, path) and not str(key).islower():
            raise BadInput(f"the agent setting `{path}` must be named in lower case")
        if re.fullmatch(f"{_BLOCKS}|{_LABELLED_BLOCKS}", path) and not isinstance(value, dict):
            raise BadInput(f"the agent setting `{path}` must be a block of `key: value` lines")
        if path == "client.max_kill_timeout" and not durations.is_duration(str(value)):
            raise BadInput(f'the agent setting `{path}` must be a duration such as "45s", not {value!r}')
        for block in value if isinstance(value, list) else [value]:
            if isinstance(block, dict):
                refuse_reserved(block, f"{path}.")
