"""The storage system behind the plugin: a folder that all its instances and the harness share.

Each volume is a folder, and can be attached to one node at a time. Every change is idempotent.
"""

import fcntl
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_VOLUME_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


class Refusal(Exception):
    """`code` is the name of a gRPC status."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(f"{code}: {reason}")
        self.code = code
        self.reason = reason


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.notes = folder / "notes.jsonl"

    def path_of(self, volume: str) -> Path:
        return self.folder / "volumes" / volume

    def create(self, volume: str) -> None:
        self.path_of(volume).mkdir(parents=True, exist_ok=True)
        self.path_of(volume).chmod(0o777)  # under `exec`, tasks run as nobody

    def require(self, volume: str) -> None:
        if not (_VOLUME_NAME.fullmatch(volume) and self.path_of(volume).is_dir()):
            raise Refusal("NOT_FOUND", f"there is no volume {volume!r}")

    def attached_to(self, volume: str) -> str | None:
        """The first node that has it."""
        with self._table("attachments") as attachments:
            return next(iter(attachments.get(volume, ())), None)

    def attach(self, volume: str, node: str, *, shared: bool = False) -> None:
        self.require(volume)
        with self._table("attachments") as attachments:
            holders = attachments.setdefault(volume, {})
            if holders and node not in holders and not shared:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is still attached to node {min(holders)}")
            holders.setdefault(node, {})

    def detach(self, volume: str, node: str) -> None:
        """From every node if none is named. Like a cloud's disks, it does not ask whether it is mounted."""
        with self._table("attachments") as attachments:
            attachments[volume] = {
                n: staged for n, staged in attachments.get(volume, {}).items() if node not in ("", n)
            }

    def stage(self, volume: str, node: str, staging: str) -> None:
        with self._staged(volume, node) as staged:
            if staged is None:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is not attached to this node")
            staged.setdefault(staging, [])

    def unstage(self, volume: str, node: str, staging: str) -> None:
        with self._staged(volume, node) as staged:
            if staged and (targets := staged.pop(staging, None)):
                raise Refusal("FAILED_PRECONDITION", f"{volume} is still published at {targets[0]}")

    def publish(self, volume: str, node: str, staging: str, target: str) -> None:
        with self._staged(volume, node) as staged:
            if not staged or staging not in staged:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is not staged at {staging}")
            staged[staging] = sorted({*staged[staging], target})

    def unpublish(self, volume: str, node: str, target: str) -> None:
        with self._staged(volume, node) as staged:
            for targets in (staged or {}).values():
                if target in targets:
                    targets.remove(target)

    def targets(self, volume: str, node: str) -> list[str]:
        with self._staged(volume, node) as staged:
            return [target for targets in (staged or {}).values() for target in targets]

    def set_fault(self, call: str, **fault: float) -> None:
        """`delay` is in seconds, and `failures` is how many of the next calls fail."""
        with self._table("faults") as faults:
            faults.setdefault(call, {}).update(fault)

    def take_fault(self, call: str) -> tuple[float, bool]:
        """For how long this call is to hang, and whether it is then to fail."""
        with self._table("faults") as faults:
            fault = faults.get(call, {})
            if fails := fault.get("failures", 0) > 0:
                fault["failures"] -= 1
            return fault.get("delay", 0.0), fails

    @contextmanager
    def _staged(self, volume: str, node: str) -> Iterator[dict[str, list[str]] | None]:
        """The volume's targets by staging path, or None unless it is attached to that node."""
        self.require(volume)
        with self._table("attachments") as attachments:
            yield attachments.get(volume, {}).get(node)

    @contextmanager
    def _table(self, name: str) -> Iterator[dict[str, Any]]:
        """A transaction: one process at a time, and nothing changes if the block raises or is killed."""
        path = self.folder / f"{name}.json"
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            before = path.read_text() if path.exists() else "{}"
            table = json.loads(before)
            yield table
            if (after := json.dumps(table)) != before:
                path.with_suffix(".new").write_text(after)
                path.with_suffix(".new").replace(path)
