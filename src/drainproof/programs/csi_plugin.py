"""The CSI plugin's process, as jobs/csi_plugin.nomad.hcl runs it."""

import itertools
import json
import os
import re
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc

from drainproof.programs import mounts, wire
from drainproof.programs.storage import Refusal, Storage
from drainproof.programs.wire import Fields

SERVICES = {
    "node": ["csi.v1.Identity", "csi.v1.Node"],
    "controller": ["csi.v1.Identity", "csi.v1.Controller"],
    "monolith": ["csi.v1.Identity", "csi.v1.Controller", "csi.v1.Node"],
}

# Values of the CSI specification's enumerations.
_CONTROLLER_SERVICE = 1
_PUBLISH_UNPUBLISH = 2
_STAGE_UNSTAGE = 1
_SINGLE_NODE_MODES = (1, 2)
_MULTI_WRITER = 5
_UNSUPPORTED = "these volumes are file systems, for a single node or for writers on many"


class Calls:
    """One method for each CSI call. Paths in requests are relative to `root`, the task's folder."""

    def __init__(self, storage: Storage, node_id: str, root: Path, *, bind: bool) -> None:
        self._storage = storage
        self._node = node_id
        self._root = root
        self._bind = bind

    def GetPluginInfo(self, _: Any) -> Fields:
        return {"name": "csi.drainproof.test", "vendor_version": "1"}

    def GetPluginCapabilities(self, _: Any) -> Fields:
        return _capability(_CONTROLLER_SERVICE)

    def Probe(self, _: Any) -> None:
        """An empty answer means ready."""

    def ControllerGetCapabilities(self, _: Any) -> Fields:
        return _capability(_PUBLISH_UNPUBLISH)

    def ValidateVolumeCapabilities(self, request: Any) -> Fields:
        self._storage.require(request.volume_id)
        if all(map(_supported, _given(request, "usages"))):
            return {"confirmed": {"usages": request.usages}}
        return {"message": _UNSUPPORTED}

    def ControllerPublishVolume(self, request: Any) -> None:
        if not _supported(request.usage):
            raise Refusal("INVALID_ARGUMENT", _UNSUPPORTED)
        self._storage.attach(request.volume_id, _given(request, "node_id"), shared=_is_shared(request))

    def ControllerUnpublishVolume(self, request: Any) -> None:
        self._storage.detach(request.volume_id, request.node_id)

    def NodeGetInfo(self, _: Any) -> Fields:
        return {"node_id": self._node}

    def NodeGetCapabilities(self, _: Any) -> Fields:
        return _capability(_STAGE_UNSTAGE)

    def NodeStageVolume(self, request: Any) -> None:
        self._storage.stage(request.volume_id, self._node, _given(request, "staging_path"))

    def NodeUnstageVolume(self, request: Any) -> None:
        self._storage.unstage(request.volume_id, self._node, _given(request, "staging_path"))

    def NodePublishVolume(self, request: Any) -> None:
        target = self._target(request)
        self._storage.publish(request.volume_id, self._node, request.staging_path, request.target_path)
        mounts.mount(self._storage.path_of(request.volume_id), target, bind=self._bind)

    def NodeUnpublishVolume(self, request: Any) -> None:
        self._storage.require(request.volume_id)
        mounts.unmount(self._storage.path_of(request.volume_id), self._target(request))
        self._storage.unpublish(request.volume_id, self._node, request.target_path)

    def _target(self, request: Any) -> Path:
        return self._root / str(_given(request, "target_path")).lstrip("/")


def _capability(number: int) -> Fields:
    return {"capabilities": [{"kind": {"type": number}}]}


def _supported(usage: Any) -> bool:
    return bool(usage.HasField("mount") and usage.access_mode.mode in (*_SINGLE_NODE_MODES, _MULTI_WRITER))


def _is_shared(request: Any) -> bool:
    return hasattr(request, "usage") and request.usage.access_mode.mode == _MULTI_WRITER


def _given(request: Any, field: str) -> Any:
    if value := getattr(request, field):
        return value
    raise Refusal("INVALID_ARGUMENT", f"the request has no {field}")


class Instance:
    """Notes each call for the history, and gives it the fault that the scenario asked for."""

    def __init__(self, storage: Storage, calls: Calls, node_id: str, allocation_id: str) -> None:
        self._storage = storage
        self._calls = calls
        self._identity = {"node_id": node_id, "plugin_allocation_id": allocation_id}
        self._serials = itertools.count(1)
        self._notes = os.open(storage.notes, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def note(self, call: str, phase: str, **fields: object) -> None:
        note = {"kind": "csi", "at": time.time(), "call": call, "phase": phase, **self._identity, **fields}
        os.write(self._notes, json.dumps(note).encode() + b"\n")

    def answer(self, call: str, request: Any, context: grpc.ServicerContext) -> Any:
        subject = {"serial": next(self._serials), **_subject(request)}
        self.note(call, "begin", **subject)
        try:
            response = self._perform(call, request)
        except Refusal as refusal:
            self.note(call, "end", **subject, error=str(refusal))
            context.abort(grpc.StatusCode[refusal.code], refusal.reason)
        self.note(call, "end", **subject, **self._missed(call, request))
        return response

    def _missed(self, call: str, request: Any) -> dict[str, str]:
        """An unpublish of the wrong path succeeds, as the specification asks, but frees nothing."""
        if call == "NodeUnpublishVolume" and (user := _user_of(request.target_path)):
            for target in self._storage.targets(request.volume_id, self._identity["node_id"]):
                if _user_of(target) == user:
                    return {"error": f"it named another path than {target}"}
        return {}

    def _perform(self, call: str, request: Any) -> Any:
        delay, fails = self._storage.take_fault(call)
        time.sleep(delay)
        if fails:
            raise Refusal("INTERNAL", "the scenario made this call fail")
        if hasattr(request, "volume_id"):
            _given(request, "volume_id")
        try:
            return getattr(self._calls, call)(request)
        except OSError as error:
            raise Refusal("INTERNAL", str(error)) from None


def _user_of(target: str) -> str:
    """CSI knows no allocations, but Nomad names each target after one."""
    allocation = re.search(r"/per-alloc/([^/]+)/", target)
    return allocation[1] if allocation else ""


def _subject(request: Any) -> dict[str, object]:
    found = {
        "volume": getattr(request, "volume_id", ""),
        "node_id": getattr(request, "node_id", ""),
        "allocation_id": _user_of(getattr(request, "target_path", "")),
        "shared": _is_shared(request),
    }
    return {name: value for name, value in found.items() if value}


def main(role: str, folder: str, mounting: str, environment: Mapping[str, str]) -> None:
    storage, node_id = Storage(Path(folder)), environment["NODE_ID"]
    calls = Calls(storage, node_id, Path.cwd(), bind=mounting == "bind")
    instance = Instance(storage, calls, node_id, environment["NOMAD_ALLOC_ID"])
    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    instance.note("Start", "begin")
    server = wire.serve(environment["CSI_ENDPOINT"].removeprefix("unix://"), SERVICES[role], instance.answer)
    signal.sigwait(stop_signals)
    instance.note("Stop", "begin")
    server.stop(grace=None)
    os._exit(0)  # calls in flight die with it: finishing them would hide that it was stopped too soon


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], os.environ)
