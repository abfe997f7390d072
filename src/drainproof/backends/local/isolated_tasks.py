"""A local cluster whose tasks all run under `exec` or `docker`, as `--driver` asks."""

import os
from pathlib import Path

from drainproof.backends.base import Capability
from drainproof.backends.housekeeping.isolation import Isolation
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.profile import Config, Profile, merge
from drainproof.errors import BadInput, DrainproofError, Unsupported
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.support.builds import Build

_JOURNAL = "drainproof-journal"  # a host volume


def require_driver(driver: str, build: Build, image: str) -> None:
    """Raises unless this machine can run tasks under the driver, and hear their notes."""
    try:
        if driver == "exec":
            _try_exec(build)
        if driver == "docker":
            from drainproof.backends.docker import docker_engine  # slow to import

            docker_engine.require_precise_clock(image)
    except DrainproofError as error:
        raise BadInput(f"this machine cannot run {driver} tasks: {error}") from None


def why_no_exec(backend: LocalBackend) -> str:
    """Of a running cluster whose profile allows the driver. Empty if it works."""
    if backend.api.ready_nodes("exec"):
        return ""
    if backend.isolation == Isolation.CGROUPS:
        return "Nomad wants the cgroup controllers cpuset, cpu, io, memory and pids"
    return f"it needs root and cgroups on Linux, but {backend.isolation}"


def _try_exec(build: Build) -> None:
    backend = LocalBackend(build, Profile(clients=1, dev=True, drivers=("raw_exec", "exec")))
    try:
        backend.start(timeout=60)
        if reason := why_no_exec(backend):
            raise BadInput(reason)
    finally:
        backend.close(keep=False)


class IsolatedTasksBackend(LocalBackend):
    def __init__(self, build: Build, profile: Profile, consul: Build | None, driver: str, image: str) -> None:
        super().__init__(build, profile.plus(Profile(drivers=(driver,))), consul)
        self.driver = driver
        self._image = image

    def require(self, *needs: Capability) -> None:
        if {Capability.LOOPBACK, Capability.CSI}.intersection(needs):
            raise Unsupported("its tasks use this machine's Python or files: run it without --driver")
        super().require(*needs)

    def reach_tasks(self) -> None:
        if self.driver == "docker":
            raise Unsupported("sends requests to tasks, which have no network: run it without --driver")

    def _open(self) -> Path:
        folder = super()._open()
        (folder / "journal").touch()
        (folder / "journal").chmod(0o666)  # tasks run as other users
        return folder

    def _driver_settings(self) -> Config:
        journal = {"client": {"host_volume": {_JOURNAL: {"path": str(self._folder / "journal")}}}}
        return merge(super()._driver_settings(), journal)

    def admit(self, spec: JobSpec, *, bundled: bool) -> None:
        moved = [task for task in spec.tasks() if task["Driver"] != self.driver]
        spec.insist_on_driver(self.driver, self._image)
        if self.driver == "docker":
            for task in moved:
                task["Config"]["network_mode"] = "none"
                task["User"] = f"{os.getuid()}:{os.getgid()}"  # or we could not delete what it writes
        super().admit(spec, bundled=bundled)
        spec.mount_journal(_JOURNAL)
