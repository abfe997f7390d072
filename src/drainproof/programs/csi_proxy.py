"""Runs someone else's CSI plugin, and stands between Nomad and its socket to note each call.

Messages pass as the bytes that they are, so calls and fields that our `.proto` lacks pass too.
"""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import msgspec
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from drainproof.programs import call_log, launch, wire
from drainproof.programs.call_log import CallLog
from drainproof.programs.csi_plugin import SERVICES
from drainproof.programs.storage import Storage
from drainproof.support import redaction

_KNOWN = {f"/{s}/{method.name}": method for s in SERVICES["monolith"] for method in wire.methods(s)}
_ANY_SIZE = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]
_AS_IT_CAME = [*_ANY_SIZE, ("grpc.enable_retries", 0), ("grpc.default_authority", "localhost")]
_NO_DEADLINE = 1e9  # without one, gRPC counts to the end of time
_LISTEN_POLL = 0.02


class Proxy(grpc.GenericRpcHandler):
    def __init__(self, storage: Storage, log: CallLog, plugin_socket: str) -> None:
        self._storage = storage
        self._log = log
        self._plugin = grpc.insecure_channel(f"unix:{plugin_socket}", _AS_IT_CAME)

    def service(self, details: Any) -> Any:
        # On the wire, a call with one message each way is a stream like any other.
        return grpc.stream_stream_rpc_method_handler(partial(self._relay, details.method))

    def _relay(self, path: str, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        call, method, request = path.rpartition("/")[2], _KNOWN.get(path), None
        if method:
            first = list(itertools.islice(requests, 1))
            requests, request = itertools.chain(first, requests), _decode(method.input_type, b"".join(first))
        subject = self._log.begin(call, self._subject(request))
        error, answer = "CANCELLED: the caller hung up", b""
        hung_up = threading.Event()
        try:
            if context.add_callback(hung_up.set) and self._storage.hold_up(call, hung_up.wait):
                code, details = grpc.StatusCode.INTERNAL, call_log.MADE_TO_FAIL
            elif not context.is_active():
                return
            else:
                forwarded = self._forward(path, requests, context)
                with suppress(grpc.RpcError):  # its status is passed on below
                    if headers := forwarded.initial_metadata():
                        context.send_initial_metadata(headers)
                    for answer in forwarded:
                        yield answer
                code, details = forwarded.code(), forwarded.details() or ""
                if code != grpc.StatusCode.OK and not context.is_active():
                    return  # that status is gRPC's word for the hang-up, and not the plugin's answer
                context.set_trailing_metadata(forwarded.trailing_metadata() or ())
            context.set_code(code)
            context.set_details(details)
            if code != grpc.StatusCode.OK:
                error = f"{code.name}: {redaction.scrub(details)}"
            elif method and request is not None:
                error = self._learn(call, request, _decode(method.output_type, answer))
            else:
                error = ""
        finally:
            self._log.end(call, subject, error)

    def _forward(self, path: str, requests: Iterator[bytes], context: Any) -> Any:
        remaining = context.time_remaining()
        send: Any = self._plugin.stream_stream(path)
        timeout = remaining if remaining < _NO_DEADLINE else None
        forwarded = send(requests, timeout=timeout, metadata=context.invocation_metadata())
        if not context.add_callback(forwarded.cancel):
            forwarded.cancel()
        return forwarded

    def _subject(self, request: Any) -> call_log.Subject:
        """A controller is told the plugin's own name for a node, and the history goes by Nomad's."""
        subject = call_log.subject(request)
        if "node_id" in subject:
            by_name = {name: node_id for node_id, name in self._storage.read("node_names").items()}
            subject["node_id"] = by_name.get(subject["node_id"], subject["node_id"])
        return subject

    def _learn(self, call: str, request: Any, response: Any) -> str:
        """Keeps what the harness needs of a call that succeeded. Returns what is wrong with it even so."""
        if call == "NodeGetInfo" and response is not None:
            with self._storage.table("node_names") as names:
                names[self._log.node_id] = response.node_id
        elif call in ("NodeGetCapabilities", "ControllerGetCapabilities") and response is not None:
            with self._storage.table("declared") as declared:
                declared[call] = sorted(capability.kind.type for capability in response.capabilities)
        elif call in ("NodePublishVolume", "NodeUnpublishVolume"):
            with self._storage.table("mounts") as mounts:
                targets = mounts.setdefault(request.volume_id, {})
                if call == "NodeUnpublishVolume":
                    targets.pop(request.target_path, None)
                    return call_log.missed(request, targets)
                targets[request.target_path] = os.getpid(), os.path.realpath(request.target_path)
        return ""


def _decode(kind: Descriptor, data: bytes) -> Any:
    with suppress(DecodeError):  # that is for the receiver to complain of
        return GetMessageClass(kind).FromString(data)
    return None


def _start(plan: launch.Launch, role: str, variables: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    program, environment = plan.programs[role], {**os.environ, **variables}
    environment |= {name: launch.expand(value, environment) for name, value in program.env.items()}
    return subprocess.Popen([launch.expand(word, environment) for word in program.command], env=environment)


def main(role: str, folder: str, attributes: Sequence[str]) -> int:
    storage = Storage(Path(folder))
    plan = msgspec.json.decode((storage.folder / launch.FILE).read_bytes(), type=launch.Launch)
    for secret in plan.secrets:
        redaction.protect(secret)
    log = CallLog(storage, os.environ["NODE_ID"], os.environ["NOMAD_ALLOC_ID"])
    plugin_socket = str(storage.folder / f"{os.getpid()}.sock")
    variables = {"ROLE": role, "CSI_SOCKET": plugin_socket, "CSI_ENDPOINT": f"unix://{plugin_socket}"}
    variables |= plan.variables | dict(zip(plan.attributes, attributes, strict=True))
    log.note("Start", "begin")
    try:
        plugin = _start(plan, role, variables)
    except OSError as error:
        log.note("Stop", "begin", error=redaction.scrub(f"it could not be started: {error}"))
        return 1
    asked_to_stop = threading.Event()

    def pass_on(number: int, _: object) -> None:
        if not asked_to_stop.is_set():
            asked_to_stop.set()
            log.note("Stop", "begin")
        plugin.send_signal(number)

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, pass_on)
    while plugin.poll() is None and not wire.listens(plugin_socket):
        time.sleep(_LISTEN_POLL)
    server = grpc.server(
        ThreadPoolExecutor(wire.THREADS), [Proxy(storage, log, plugin_socket)], options=_ANY_SIZE
    )
    server.add_insecure_port("unix:" + os.environ["CSI_ENDPOINT"].removeprefix("unix://"))
    server.start()
    status = plugin.wait()  # for as long as the plugin serves, so does the proxy
    if not asked_to_stop.is_set():
        log.note("Stop", "begin", error=f"it exited unasked, with status {status}")
    server.stop(grace=0.2).wait(0.5)  # for its last answers
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    os._exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
