"""The choices that hold for a whole run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.attached.backend import AttachedBackend
from drainproof.backends.base import Backend
from drainproof.backends.housekeeping import host
from drainproof.backends.local import task_drivers
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.local.isolated_tasks import IsolatedTasksBackend, require_driver
from drainproof.backends.profile import Profile
from drainproof.errors import BadInput, Unsupported, unknown
from drainproof.nomad.builds.build import default_spec, resolve
from drainproof.support.builds import Build

BACKENDS = ("local", "docker")
DOCKER_BASE = "debian:13-slim"


def default_docker_base() -> str:
    return os.environ.get("DRAINPROOF_DOCKER_BASE") or DOCKER_BASE


@dataclass(frozen=True, kw_only=True)
class Settings:
    backend: str = "local"
    profile: Profile = field(default_factory=Profile)
    time_scale: float = 1.0
    keep: bool = False
    docker_base: str = field(default_factory=default_docker_base)
    attachment: Attachment | None = None  # with it, `backend` plays no part
    consul: str | None = None  # as --consul names it
    csi_plugin: Path | None = None  # describes a plugin to use in place of ours
    driver: str | None = None  # that every task must run under

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise BadInput(unknown("backend", self.backend, BACKENDS))
        if self.driver and self.driver not in task_drivers.CHOICES:
            raise BadInput(unknown("driver", self.driver, task_drivers.CHOICES))
        if self.backend == "docker" and self.driver not in (None, "raw_exec"):
            raise BadInput(
                f"--driver {self.driver} needs --backend local: agents in containers have no rights"
            )

    def check(self, builds: Sequence[Build]) -> None:
        """Raises if no scenario could run, so that it is said once and before anything is changed."""
        if self.consul:
            _ = self.consul_build
        if self.driver and self.attachment:
            self.attachment.require_driver(self.driver)
        elif self.driver:
            require_driver(self.driver, builds[0], self.docker_base)
        if self.backend == "docker":
            from drainproof.backends.docker import docker_engine

            for build in builds:
                docker_engine.image(docker_engine.connect(), build, self.docker_base)

    def resolve(self, spec: str) -> Build:
        """The build that `--nomad` names."""
        if self.backend == "docker" and not host.LINUX:
            from drainproof.backends.docker import docker_engine

            return docker_engine.resolve(spec, self.docker_base)
        return resolve(spec)

    @cached_property
    def consul_build(self) -> Build:
        """Fetched only once a scenario needs it. If none was named and none can be had, that is skipped."""
        try:
            return resolve(self.consul or default_spec("Consul"), "Consul")
        except BadInput as error:
            if self.consul:
                raise
            raise Unsupported(f"needs Consul: {error}") from None

    def make_backend(self, build: Build, profile: Profile) -> Backend:
        if self.attachment:
            return AttachedBackend(build, profile, self.attachment, self.docker_base, self.driver)
        if self.backend == "docker":
            from drainproof.backends.docker.backend import DockerBackend

            return DockerBackend(build, profile, self.docker_base)
        consul = self.consul_build if profile.consul else None
        if self.driver in (None, "raw_exec"):
            return LocalBackend(build, profile, consul)
        return IsolatedTasksBackend(build, profile, consul, self.driver, self.docker_base)
