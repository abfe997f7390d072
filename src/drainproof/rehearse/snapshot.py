"""A cluster's nodes and work, as far as they decide a drain. docs/guides/rehearsing.md describes the file."""

import os
import sys
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.history.names import job_name
from drainproof.history.records import JobKey
from drainproof.nomad.api import shapes
from drainproof.support import files, redaction, userfiles, versions

VERSION = 2  # 1 says nothing of checks, of idle jobs or of allocations that ail
MAX_BYTES = 256 * 1024 * 1024

# One that ails serves nobody: it waits to restart, or fails its checks. A shaky one may be about to.
Condition = Literal["well", "shaky", "ailing"]


class Pace(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How long a live allocation took, in seconds. None where it did not show."""

    start: float | None = None  # until its tasks ran
    had_image: bool = False  # that time has no pull in it, which another node may need
    checks: float | None = None  # from then until its checks passed
    work: float | None = None  # until batch work had finished


class Placed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    namespace: str
    job: str
    group: str
    name: str
    node_id: str
    status: Literal["pending", "running", "complete"]
    share: shapes.Share
    healthy: bool | None = None
    condition: Condition = "well"
    age: float = 0.0  # for how long its tasks have run
    pace: Pace = Pace()

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job


class Idle(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A periodic or parameterized job. Its runs are jobs of their own."""

    job: shapes.Job
    work: float | None = None  # how long its longest earlier run took


class Omission(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that the twin does not model. If it is about a job, it counts when a drain touches that."""

    what: str
    job: JobKey | None = None
    decisive: bool = False  # it could change the answer

    def __str__(self) -> str:
        return f"{job_name(self.job)}: {self.what}" if self.job else self.what


class Snapshot(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    taken_at: float = 0.0
    nomad_version: str = ""
    scheduler: shapes.Scheduler = msgspec.field(default_factory=shapes.Scheduler)
    nodes: tuple[shapes.Node, ...]
    draining: tuple[str, ...] = ()  # ids of nodes
    jobs: tuple[shapes.Job, ...] = ()
    idle: tuple[Idle, ...] = ()
    allocations: tuple[Placed, ...] = ()
    volumes: tuple[shapes.CsiVolume, ...] = ()
    omissions: tuple[Omission, ...] = ()

    @property
    def may_lack_jobs(self) -> bool:
        """Then a name that matches no job may be right, and the verdict is never safe anyway."""
        return any(omission.decisive and not omission.job for omission in self.omissions)

    def save(self, path: Path) -> None:
        """Privately, as it lists a cluster's machines and jobs."""
        self.check_place(path)
        if path == userfiles.DASH:
            sys.stdout.buffer.write(redaction.scrub(f"{files.as_json(self)}\n").encode())
            sys.stdout.buffer.flush()
        else:
            files.write(Path(os.path.realpath(path)), [files.as_json(self), "\n"], mode=0o600)

    @staticmethod
    def check_place(path: Path) -> None:
        """A snapshot replaces only a snapshot, of any version, or an empty file."""
        if path == userfiles.DASH:
            return
        if not files.can_write_in(Path(os.path.realpath(path)).parent):
            raise BadInput(f"cannot write {path}: it is not in a folder that you can write to")
        if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_snapshot(path))):
            raise BadInput(f"{path} is not a snapshot, and will not be replaced: name another file, or -")

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        document = userfiles.load_json(path, MAX_BYTES)
        if not (isinstance(document, dict) and isinstance(document.get("version"), int)):
            raise BadInput(f"{path} is not a snapshot: take one with `drainproof snapshot`")
        if document["version"] > VERSION:
            raise BadInput(
                f"{path} has format version {document['version']}: read it with a newer drainproof"
            )
        try:
            snapshot = msgspec.convert(document, cls)
            versions.Release.of(snapshot.nomad_version)
        except (msgspec.ValidationError, BadInput) as error:
            raise BadInput(f"{path} is not a whole snapshot: {error}") from None
        nodes = {node.ID for node in snapshot.nodes}
        groups = {(job.key, group.Name) for job in snapshot.jobs for group in job.TaskGroups}
        for placed in snapshot.allocations:
            if placed.node_id not in nodes or (placed.job_key, placed.group) not in groups:
                lacks = "job" if placed.node_id in nodes else "node"
                raise BadInput(f"{path} is not a whole snapshot: it lacks the {lacks} of {placed.name}")
        return snapshot


def _is_snapshot(path: Path) -> bool:
    try:
        document = userfiles.load_json(path, MAX_BYTES)
    except BadInput:
        return False
    return isinstance(document, dict) and {"version", "taken_at", "nodes"} <= document.keys()
