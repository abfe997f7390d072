"""What a scenario asks for: the arguments of `@pytest.mark.nomad`."""

from pathlib import Path

from msgspec import Struct

from drainproof.backends.base import Backend, Capability
from drainproof.backends.profile import Config, Profile
from drainproof.errors import Unsupported
from drainproof.support.versions import Release


class Needs(Struct, frozen=True, kw_only=True):
    clients: int | None = None
    profile: str | None = None  # added to the run's own
    server_config: Config = {}
    client_config: Config = {}
    needs: tuple[Capability, ...] = ()
    since: tuple[str, ...] = ()  # the release that it needs, and the backports of what it needs
    upgrade: bool = False  # its agents start on the build that --upgrade-from names
    exercises: tuple[str, ...] = ()  # the rules that must have had something to judge, for it to pass
    seconds: float = 8.0  # about how long it takes, so that long ones can start first

    def shape(self, base: Profile, home: Path = Path()) -> Profile:
        own = Profile(server_config=self.server_config, client_config=self.client_config)
        if self.profile:
            own = Profile.load(self.profile, home).plus(own)
        if base.dev and (own.servers > 1 or self.client_config):
            raise Unsupported(
                "needs agents that a dev agent cannot stand in for: run it without --cluster dev"
            )
        return base.plus(own, clients=base.clients if self.clients is None else self.clients)

    def check(self, backend: Backend, version: str) -> None:
        if self.since and not Release.of(version).includes(*self.since):
            raise Unsupported(f"needs Nomad {min(self.since, key=Release.of)} or later")
        if self.profile or self.server_config or self.client_config:
            backend.require(Capability.OWN_CLUSTER)
        backend.require(*self.needs)
