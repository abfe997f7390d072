"""What results say of the binary under test."""

from msgspec import Struct

from drainproof.support import versions


class Build(Struct, frozen=True):
    spec: str  # what `--nomad` takes to get this build again
    version: str
    path: str  # runs on this machine; where agents cannot run it, it is only their command line
    sha256: str
    covered: bool = False  # built with `go build -cover`

    @property
    def release(self) -> versions.Release:
        return versions.Release.of(self.version)

    def __str__(self) -> str:
        return f"Nomad {self.version} at {self.path} (SHA-256 {self.sha256})"


class Coverage(Struct, frozen=True, kw_only=True):
    version: str
    folder: str  # of Go's data, below the artifacts
    packages: dict[str, float] = {}  # the percentage of each one's statements
    unreached: tuple[str, ...] = ()  # the functions that bear on drains, and never ran
    problem: str = ""
