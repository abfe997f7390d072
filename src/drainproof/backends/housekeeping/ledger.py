"""A ledger is a note on disk of what must be undone, written before it is done.

Its owner holds a lock on it for as long as it lives, so `drainproof clean` can tell a running
scenario from one that was kept or killed.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from drainproof.errors import BadInput
from drainproof.support import places

VERSION = 2
MAX_BYTES = 16 * 1024**2
LABEL = "drainproof.cluster"  # on all that a cluster has in a Docker engine


class Ledger:
    """A file of JSON lines: a header that names the backend, then one entry for each change."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor

    @classmethod
    def create(cls, backend: str, folder: Path | None = None, **details: Any) -> "Ledger":
        path = (folder or places.state_dir()) / f"{backend}-{os.urandom(6).hex()}.jsonl"
        draft = path.with_suffix(".new")  # so that nobody sees it before it is locked
        ledger = cls(path, os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600))
        fcntl.flock(ledger._descriptor, fcntl.LOCK_EX)
        ledger._write(version=VERSION, backend=backend, **details)
        draft.rename(path)
        return ledger

    @classmethod
    def abandoned(cls) -> Iterator["Ledger"]:
        """The ledgers whose owners are gone, each now locked by the caller."""
        for path in sorted(places.state_dir().glob("*.jsonl")):
            with suppress(FileNotFoundError):
                ledger = cls(path, os.open(path, os.O_WRONLY | os.O_APPEND))
                try:
                    fcntl.flock(ledger._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if path.exists():
                        yield ledger
                except BlockingIOError:
                    pass
                finally:
                    ledger.release()

    def add(self, **entry: Any) -> None:
        self._write(**entry)
        os.fsync(self._descriptor)  # a change to another machine outlives a crash of this one

    def _write(self, **entry: Any) -> None:
        os.write(self._descriptor, json.dumps(entry).encode() + b"\n")

    def read(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The header and the entries. A last line cut short is a change that was never made."""
        from drainproof.support import userfiles  # slow to import, and every cluster's keeper loads this file

        try:
            header, *entries = map(json.loads, userfiles.read_bytes(self.path, MAX_BYTES).split(b"\n")[:-1])
            version = int(header["version"])
        except (ValueError, KeyError, TypeError):
            raise BadInput(f"{self.path} is not a clean-up ledger") from None
        if version > VERSION:
            raise BadInput(f"{self.path} has format version {version}: clean it with a newer drainproof")
        return header, entries

    def cluster_folder(self) -> Path:
        """It is about to be deleted, so a damaged ledger must not pass off another folder as ours."""
        folder = Path(str(self.read()[0].get("path")))
        if not (folder.is_absolute() and folder.name.startswith("drainproof-")):
            raise BadInput(f"{self.path} names {folder}, which is not a cluster's folder")
        return folder

    def cgroups(self) -> list[Path]:
        """All in them is about to be killed, so they too must bear the cluster's name."""
        groups = [Path(str(group)) for group in self.read()[0].get("cgroups") or ()]
        for group in groups:
            if group.name != self.cluster_folder().name:
                raise BadInput(f"{self.path} names {group}, which is not a cluster's cgroup")
        return groups

    def settle(self) -> None:
        """Everything in it has been undone."""
        self.path.unlink(missing_ok=True)
        self.release()

    def release(self) -> None:
        """Leaves it to `drainproof clean`."""
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
