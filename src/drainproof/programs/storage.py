"""The storage system behind the plugin: a folder that all its instances and the harness share.

Each volume is a folder, and can be attached to one node at a time. Every change is idempotent.
"""

import fcntl
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_VOLUME_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_FAULT_POLL = 0.2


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

    def create(self, volume: str, at_least: int = 0, at_most: int = 0) -> int:
        """Returns its capacity, which is only a figure. 0 means any."""
        with self.table("capacities") as capacities:
            capacity: int = capacities.setdefault(volume, at_least or at_most)
            if capacity and not at_least <= capacity <= (at_most or capacity):
                raise Refusal("ALREADY_EXISTS", f"{volume} has {capacity} bytes")
            self.path_of(volume).mkdir(parents=True, exist_ok=True)
            self.path_of(volume).chmod(0o777)  # under `exec`, tasks run as nobody
            return capacity

    def delete(self, volume: str) -> None:
        if node := self.attached_to(volume):
            raise Refusal("FAILED_PRECONDITION", f"{volume} is still attached to node {node}")
        with self.table("capacities") as capacities:
            if capacities.pop(volume, None) is not None:
                shutil.rmtree(self.path_of(volume))

    def add_node(self, node: str) -> None:
        with self.table("nodes") as nodes:
            nodes[node] = True

    def require_node(self, node: str) -> None:
        if node not in self.read("nodes"):
            raise Refusal("NOT_FOUND", f"there is no node {node!r}")

    def require(self, volume: str) -> None:
        if not (_VOLUME_NAME.fullmatch(volume) and self.path_of(volume).is_dir()):
            raise Refusal("NOT_FOUND", f"there is no volume {volume!r}")

    def attached_to(self, volume: str) -> str | None:
        """The first node that has it."""
        with self.table("attachments") as attachments:
            return next(iter(attachments.get(volume, ())), None)

    def attach(self, volume: str, node: str, *, shared: bool = False) -> None:
        self.require(volume)
        with self.table("attachments") as attachments:
            holders = attachments.setdefault(volume, {})
            if holders and node not in holders and not shared:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is still attached to node {min(holders)}")
            holders.setdefault(node, {})

    def detach(self, volume: str, node: str) -> None:
        """From every node if none is named. Like a cloud's disks, it does not ask whether it is mounted."""
        with self.table("attachments") as attachments:
            attachments[volume] = {
                n: staged for n, staged in attachments.get(volume, {}).items() if node not in ("", n)
            }

    def stage(self, volume: str, node: str, staging: str) -> None:
        with self._staged(volume, node) as staged:
            if staged is None:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is not attached to this node")
            staged.setdefault(staging, {})

    def unstage(self, volume: str, node: str, staging: str) -> None:
        with self._staged(volume, node) as staged:
            if staged and (targets := staged.pop(staging, None)):
                raise Refusal("FAILED_PRECONDITION", f"{volume} is still published at {min(targets)}")

    def publish(
        self, volume: str, node: str, staging: str, target: str, terms: object, *, shared: bool
    ) -> None:
        """`terms` are the rest of the request, which a repeat may not change."""
        with self._staged(volume, node) as staged:
            if not staged or staging not in staged:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is not staged at {staging}")
            others = [other for targets in staged.values() for other in targets if other != target]
            if others and not shared:
                raise Refusal("FAILED_PRECONDITION", f"{volume} is already published at {others[0]}")
            if staged[staging].setdefault(target, terms) != terms:
                raise Refusal("ALREADY_EXISTS", f"{volume} is published at {target} on other terms")

    def unpublish(self, volume: str, node: str, target: str) -> None:
        with self._staged(volume, node) as staged:
            for targets in (staged or {}).values():
                targets.pop(target, None)

    def targets(self, volume: str, node: str) -> list[str]:
        with self._staged(volume, node) as staged:
            return [target for targets in (staged or {}).values() for target in targets]

    def set_fault(self, call: str, **fault: float) -> None:
        """`delay` is in seconds, and `failures` is how many of the next calls fail."""
        with self.table("faults") as faults:
            entry = faults.setdefault(call, {})
            entry.update(fault, longest_delay=max(entry.get("longest_delay", 0), fault.get("delay", 0)))

    def hold_up(self, call: str, sleep: Callable[[float], object] = time.sleep) -> bool:
        """Waits out the call's delay, or until `sleep` gives True. Returns whether the call is to fail."""
        with self.table("faults") as faults:
            fault = faults.get(call, {})
            if fails := fault.get("failures", 0) > 0:
                fault["failures"] -= 1
        began, delay = time.monotonic(), fault.get("delay", 0)
        while (left := began + delay - time.monotonic()) > 0 and not sleep(min(left, _FAULT_POLL)):
            delay = min(delay, self.read("faults")[call]["delay"])
        return bool(fails)

    def read(self, name: str) -> dict[str, Any]:
        with self.table(name) as table:
            return table

    @contextmanager
    def _staged(self, volume: str, node: str) -> Iterator[dict[str, dict[str, object]] | None]:
        """The volume's targets by staging path, or None unless it is attached to that node."""
        self.require(volume)
        with self.table("attachments") as attachments:
            yield attachments.get(volume, {}).get(node)

    @contextmanager
    def table(self, name: str) -> Iterator[dict[str, Any]]:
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
