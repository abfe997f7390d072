"""The notes that the test plugin and the proxy both keep of each CSI call, for the history."""

import itertools
import json
import os
import re
import time
from collections.abc import Iterable
from typing import Any

from drainproof.programs.storage import Storage

MADE_TO_FAIL = "the scenario made this call fail"

# Values of the CSI specification's enumerations: a controller's capabilities, a node's, and access modes.
CREATE_DELETE, PUBLISH_UNPUBLISH = 1, 2
STAGE_UNSTAGE = 1
_MULTI_NODE_MODES = (3, 4, 5)

Subject = dict[str, object]


class CallLog:
    """One instance's share of the file that all instances append to."""

    def __init__(self, storage: Storage, node_id: str, allocation_id: str) -> None:
        self.node_id = node_id
        self._identity = {"node_id": node_id, "plugin_allocation_id": allocation_id}
        self._serials = itertools.count(1)
        self._file = os.open(storage.notes, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def note(self, call: str, phase: str, **fields: object) -> None:
        note = {"kind": "csi", "at": time.time(), "call": call, "phase": phase, **self._identity, **fields}
        os.write(self._file, json.dumps(note).encode() + b"\n")

    def begin(self, call: str, about: Subject) -> Subject:
        """Returns what `end` takes."""
        about = {"serial": next(self._serials), **about}
        self.note(call, "begin", **about)
        return about

    def end(self, call: str, about: Subject, error: str) -> None:
        self.note(call, "end", **about, error=error)


def subject(request: Any) -> Subject:
    """All that is noted of a request. Its secrets, parameters and contexts are never even decoded."""
    found = {
        "volume": getattr(request, "volume_id", ""),
        "node_id": getattr(request, "node_id", ""),
        "allocation_id": _user_of(getattr(request, "target_path", "")),
        "shared": is_shared(request),
    }
    return {name: value for name, value in found.items() if value}


def is_shared(request: Any) -> bool:
    return hasattr(request, "usage") and request.usage.access_mode.mode in _MULTI_NODE_MODES


def missed(unpublish: Any, targets_left: Iterable[str]) -> str:
    """An unpublish of the wrong path succeeds, as the specification asks, but frees nothing."""
    for target in targets_left:
        if _user_of(target) and _user_of(target) == _user_of(unpublish.target_path):
            return f"it named another path than {target}"
    return ""


def _user_of(target: str) -> str:
    """CSI knows no allocations, but Nomad names each target after one."""
    allocation = re.search(r"/per-alloc/([^/]+)/", target)
    return allocation[1] if allocation else ""
