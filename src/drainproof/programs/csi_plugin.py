"""The CSI plugin's process, as jobs/csi_plugin.nomad.hcl runs it."""

import hashlib
import os
import signal
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import grpc

from drainproof.programs import call_log, mounts, wire
from drainproof.programs.call_log import CallLog
from drainproof.programs.storage import Refusal, Storage
from drainproof.programs.wire import Fields

SERVICES = {
    "node": ["csi.v1.Identity", "csi.v1.Node"],
    "controller": ["csi.v1.Identity", "csi.v1.Controller"],
    "monolith": ["csi.v1.Identity", "csi.v1.Controller", "csi.v1.Node"],
}

# Values of the CSI specification's enumerations.
_CONTROLLER_SERVICE = 1
_SINGLE_NODE_MODES = (1, 2)
_MULTI_WRITER = 5
_UNSUPPORTED = "these volumes are file systems, for a single node or for writers on many"

# Real storage has names of its own for nodes, so it would show if Nomad sent its id in their place.
_NAME_PREFIX = "host-"


class Calls:
    """One method for each CSI call. `lacks` may hold "attach" and "stage", steps to do without."""

    def __init__(self, storage: Storage, node_id: str, *, bind: bool, lacks: Collection[str]) -> None:
        self._storage = storage
        self._node = node_id
        self._bind = bind
        self._attaches, self._stages = "attach" not in lacks, "stage" not in lacks

    def GetPluginInfo(self, _: Any) -> Fields:
        return {"name": "csi.drainproof.test", "vendor_version": "1"}

    def GetPluginCapabilities(self, _: Any) -> Fields:
        return _capabilities(_CONTROLLER_SERVICE)

    def Probe(self, _: Any) -> None:
        """An empty answer means ready."""

    def ControllerGetCapabilities(self, _: Any) -> Fields:
        return _capabilities(
            call_log.CREATE_DELETE, *([call_log.PUBLISH_UNPUBLISH] if self._attaches else [])
        )

    def CreateVolume(self, request: Any) -> Fields:
        name = _given(request, "name")
        for usage in _given(request, "usages"):
            _check(usage)
        # A name may be any text, and an id is the name of a folder.
        volume = "volume-" + hashlib.sha256(name.encode()).hexdigest()[:12]
        capacity = self._storage.create(volume, request.capacity.at_least, request.capacity.at_most)
        return {"volume": {"id": volume, "capacity": capacity}}

    def DeleteVolume(self, request: Any) -> None:
        self._storage.delete(request.volume_id)

    def ValidateVolumeCapabilities(self, request: Any) -> Fields:
        usages = _given(request, "usages")
        self._storage.require(request.volume_id)
        return (
            {"confirmed": {"usages": usages}} if all(map(_supported, usages)) else {"message": _UNSUPPORTED}
        )

    def ControllerPublishVolume(self, request: Any) -> None:
        _check(request.usage)
        self._storage.require_node(node := _node_named(_given(request, "node_id")))
        self._storage.attach(request.volume_id, node, shared=call_log.is_shared(request))

    def ControllerUnpublishVolume(self, request: Any) -> None:
        self._storage.detach(request.volume_id, _node_named(request.node_id))

    def NodeGetInfo(self, _: Any) -> Fields:
        return {"node_id": _NAME_PREFIX + self._node}

    def NodeGetCapabilities(self, _: Any) -> Fields:
        return _capabilities(*([call_log.STAGE_UNSTAGE] if self._stages else []))

    def NodeStageVolume(self, request: Any) -> None:
        staging = _given(request, "staging_path")
        _check(request.usage)
        self._stage(request.volume_id, staging)

    def NodeUnstageVolume(self, request: Any) -> None:
        self._storage.unstage(request.volume_id, self._node, _given(request, "staging_path"))
        self._let_go(request.volume_id)

    def NodePublishVolume(self, request: Any) -> None:
        volume, target = request.volume_id, _given(request, "target_path")
        _check(request.usage)
        if not self._stages:
            self._stage(volume, request.staging_path)
        terms = [request.usage.access_mode.mode, request.read_only]
        shared = call_log.is_shared(request)
        self._storage.publish(volume, self._node, request.staging_path, target, terms, shared=shared)
        try:
            mounts.mount(self._storage.path_of(volume), Path(target), bind=self._bind)
        except OSError:
            self._storage.unpublish(volume, self._node, target)  # or it would keep the next target out
            raise

    def NodeUnpublishVolume(self, request: Any) -> None:
        volume, target = request.volume_id, _given(request, "target_path")
        self._storage.require(volume)
        mounts.unmount(self._storage.path_of(volume), Path(target))
        self._storage.unpublish(volume, self._node, target)
        if not self._stages:
            self._let_go(volume)

    def _stage(self, volume: str, staging: str) -> None:
        if not self._attaches:
            self._storage.attach(volume, self._node, shared=True)
        self._storage.stage(volume, self._node, staging)

    def _let_go(self, volume: str) -> None:
        if not self._attaches and not self._storage.targets(volume, self._node):
            self._storage.detach(volume, self._node)


def _node_named(name: str) -> str:
    """Nomad's id of that node. No name stays none, and a foreign name gives an id that no node has."""
    return name.removeprefix(_NAME_PREFIX) if name.startswith(_NAME_PREFIX) or not name else f"{name}?"


def _capabilities(*numbers: int) -> Fields:
    return {"capabilities": [{"kind": {"type": number}} for number in numbers]}


def _supported(usage: Any) -> bool:
    return bool(usage.HasField("mount") and usage.access_mode.mode in (*_SINGLE_NODE_MODES, _MULTI_WRITER))


def _check(usage: Any) -> None:
    if not _supported(usage):
        raise Refusal("INVALID_ARGUMENT", _UNSUPPORTED)


def _given(request: Any, field: str) -> Any:
    if value := getattr(request, field):
        return value
    raise Refusal("INVALID_ARGUMENT", f"the request has no {field}")


class Instance:
    """Notes each call for the history, and gives it the fault that the scenario asked for."""

    def __init__(self, storage: Storage, calls: Calls, log: CallLog) -> None:
        self._storage = storage
        self._calls = calls
        self._log = log

    def answer(self, call: str, request: Any, context: grpc.ServicerContext) -> Any:
        subject = call_log.subject(request)
        if "node_id" in subject:
            subject["node_id"] = _node_named(request.node_id)
        subject = self._log.begin(call, subject)
        try:
            response = self._perform(call, request)
        except Refusal as refusal:
            self._log.end(call, subject, str(refusal))
            context.abort(grpc.StatusCode[refusal.code], refusal.reason)
        unpublished = call == "NodeUnpublishVolume"
        left = self._storage.targets(request.volume_id, self._log.node_id) if unpublished else []
        self._log.end(call, subject, call_log.missed(request, left))
        return response

    def _perform(self, call: str, request: Any) -> Any:
        if self._storage.hold_up(call):
            raise Refusal("INTERNAL", call_log.MADE_TO_FAIL)
        if hasattr(request, "volume_id"):
            _given(request, "volume_id")
        try:
            return getattr(self._calls, call)(request)
        except OSError as error:
            raise Refusal("INTERNAL", str(error)) from None


def main(
    role: str, folder: str, mounting: str, lacks: Collection[str], environment: Mapping[str, str]
) -> None:
    storage, node_id = Storage(Path(folder)), environment["NODE_ID"]
    calls = Calls(storage, node_id, bind=mounting == "bind", lacks=lacks)
    log = CallLog(storage, node_id, environment["NOMAD_ALLOC_ID"])
    instance = Instance(storage, calls, log)
    if role != "controller":
        storage.add_node(node_id)
    stop_signals = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
    log.note("Start", "begin")
    server = wire.serve(environment["CSI_ENDPOINT"].removeprefix("unix://"), SERVICES[role], instance.answer)
    signal.sigwait(stop_signals)
    log.note("Stop", "begin")
    server.stop(grace=None)
    os._exit(0)  # calls in flight die with it: finishing them would hide that it was stopped too soon


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:], os.environ)
