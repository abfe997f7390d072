"""The choices that hold for a whole run."""

from dataclasses import dataclass, field

from drainproof.backends.base import Backend
from drainproof.backends.local import LocalBackend
from drainproof.nomad.build import Build
from drainproof.profile import Profile


@dataclass(frozen=True, kw_only=True)
class Settings:
    backend: str = "local"
    profile: Profile = field(default_factory=Profile)
    time_scale: float = 1.0
    keep: bool = False

    def make_backend(self, build: Build, profile: Profile) -> Backend:
        return LocalBackend(build, profile)
