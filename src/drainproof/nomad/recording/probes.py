"""Questions that the event stream does not answer. None of them changes anything."""

import hashlib
import stat
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from drainproof.history.records import Allocation, Disk, DiskEntry, JobState, Room
from drainproof.nomad.api import decode
from drainproof.nomad.api.transport import Transport

MAX_FOLDERS = 50
MAX_DIGESTED = 64 * 1024**2
LOG_BYTES = 16 * 1024


class Probes:
    def __init__(self, http: Transport) -> None:
        self._http = http

    def room_for(self, state: JobState, name: str, node_id: str = "") -> Room | None:
        """Plans one allocation of a copy of a group. None if the job's own allocations bear on the answer."""
        namespace = state.namespace
        job = self._http.get("job", state.id, namespace=namespace)
        groups = [group for group in job["TaskGroups"] if group["Name"] == name]
        owners = [job, *groups, *(task for group in groups for task in group["Tasks"])]
        operands = [rule["Operand"] for owner in owners for rule in owner.get("Constraints") or ()]
        volumes = [volume for group in groups for volume in (group.get("Volumes") or {}).values()]
        if (
            not groups
            or any(o.startswith("distinct_") for o in operands)
            or any(v.get("Sticky") for v in volumes)
        ):
            return None
        job |= {
            "ID": "drainproof-dry-run",
            "ParentID": "",
            "TaskGroups": [groups[0] | {"Count": 1, "Scaling": None}],
        }
        if node_id:
            here = {"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": node_id}
            job["Constraints"] = [*(job.get("Constraints") or ()), here]
        plan = self._http.put("job", job["ID"], "plan", body={"Job": job}, namespace=namespace)
        updates = (plan.get("Annotations") or {}).get("DesiredTGUpdates") or {}
        placed = updates.get(name, {}).get("Place", 0) > 0
        return Room(
            at=time.time(),
            namespace=namespace,
            job_id=state.id,
            group=name,
            node_id=node_id,
            fits=placed and not plan.get("FailedTGAllocs"),
        )

    def disk_of(self, allocation: Allocation, here: Path | None = None) -> Disk:
        """The folders that migrate: `alloc/data`, and each task's `local`. They may be `here` as well."""
        roots = ["alloc/data", *(f"{task}/local" for task in allocation.tasks)]
        entries = {root: _entry(self._files("stat", allocation, root)) for root in roots}
        waiting = deque(roots)
        for _ in range(MAX_FOLDERS):
            if not waiting:
                break
            folder = waiting.popleft()
            for found in self._files("ls", allocation, folder) or ():
                entries[f"{folder}/{found['Name']}"] = _entry(found)
                waiting += [f"{folder}/{found['Name']}"] if found["IsDir"] else []
        states = (
            self._http.get("allocation", allocation.id, namespace=allocation.namespace).get("TaskStates")
            or {}
        )
        said = (
            event.get("DisplayMessage") or "" for state in states.values() for event in state["Events"] or ()
        )
        return Disk(
            at=time.time(),
            allocation_id=allocation.id,
            entries={path: _read(entry, here / path) if here else entry for path, entry in entries.items()},
            unlisted=tuple(waiting),
            loss_reported=any("migrat" in text.lower() for text in said),
        )

    def log_tails(self, allocation: Allocation) -> dict[str, str]:
        """By names such as `app.stderr`. The newest file of each, unless it is empty."""
        tails = {}
        for found in sorted(self._files("ls", allocation, "alloc/logs") or (), key=lambda f: f["ModTime"]):
            if found["FileMode"].startswith("-") and (size := found["Size"]):
                start = max(size - LOG_BYTES, 0)
                where = {"path": f"alloc/logs/{found['Name']}", "offset": start, "limit": size - start}
                tail = self._http.read(
                    "client", "fs", "readat", allocation.id, namespace=allocation.namespace, **where
                )
                tails[found["Name"].rpartition(".")[0]] = tail.data.decode(errors="replace")
        return tails

    def _files(self, verb: str, allocation: Allocation, path: str) -> Any:
        return self._http.get("client", "fs", verb, allocation.id, path=path, namespace=allocation.namespace)


def _entry(found: decode.Json) -> DiskEntry:
    return DiskEntry(mode=found["FileMode"], size=found["Size"], modified_at=decode.moment(found["ModTime"]))


def _read(entry: DiskEntry, path: Path) -> DiskEntry:
    """Adds what Nomad's API does not tell. A task that still runs may write while we read."""
    with suppress(OSError):
        status, content = path.lstat(), ""
        if stat.S_ISLNK(status.st_mode):
            content = hashlib.sha256(bytes(path.readlink())).hexdigest()
        elif stat.S_ISREG(status.st_mode) and status.st_size <= MAX_DIGESTED:
            content = hashlib.sha256(path.read_bytes()).hexdigest()
        return replace(
            entry,
            owner=f"{status.st_uid}:{status.st_gid}",
            content=content[:16],
            modified_at=max(entry.modified_at, path.lstat().st_mtime),
        )
    return entry
