"""The proxy's real process, between a caller and a stub that shows what reaches a plugin."""

import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import msgspec
import pytest

from drainproof.history.records import CsiNote
from drainproof.programs import launch
from drainproof.programs.storage import Storage

SECRET = "hunter2"
UNSTAGE = "/csi.v1.Node/NodeUnstageVolume"
ANY_SIZE = [("grpc.max_receive_message_length", -1)]


def field(number, text):
    return bytes([number << 3 | 2, len(text)]) + text.encode()


class Rig(grpc.GenericRpcHandler):
    """The plugin's command only links its socket to this stub, which does what `behave` says."""

    def __init__(self, undo, first="sleep 600", then="wait"):
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # short, for sockets
        self.storage, self.behave = Storage(folder), None
        stub = grpc.server(ThreadPoolExecutor(), [self], options=ANY_SIZE)
        stub.add_insecure_port(f"unix:{folder}/stub")
        stub.start()
        undo.callback(stub.stop, None)
        script = f"trap 'kill $!; exit 7' INT TERM; {first} & ln -s {folder}/stub ${{CSI_SOCKET}}; {then}"
        program = launch.Program(("sh", "-c", script), {})
        plan = launch.Launch(programs={"node": program}, variables={}, secrets=(SECRET,))
        (folder / launch.FILE).write_bytes(msgspec.json.encode(plan))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "drainproof.programs.csi_proxy", "node", folder],
            env=os.environ | {"NODE_ID": "a", "NOMAD_ALLOC_ID": "p", "CSI_ENDPOINT": f"unix://{folder}/csi"},
        )
        undo.callback(self.process.wait)
        undo.callback(self.process.terminate)
        while not (folder / "csi").exists() and self.process.poll() is None:
            time.sleep(0.01)
        self.channel = undo.enter_context(grpc.insecure_channel(f"unix:{folder}/csi", ANY_SIZE))

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(lambda requests, context: self.behave(requests, context))

    def call(self, path, request=b"", **options):
        return self.channel.unary_unary(path).future(request, wait_for_ready=True, **options)

    def notes(self):
        return msgspec.json.Decoder(CsiNote).decode_lines(self.storage.notes.read_bytes())

    def ending(self, volume):
        give_up = time.monotonic() + 30
        while not (ends := [note for note in self.notes() if note.volume == volume and note.phase == "end"]):
            assert time.monotonic() < give_up
            time.sleep(0.01)
        return ends[-1]


def echo(requests, _):
    yield from requests


@pytest.fixture(scope="module")
def rig():
    with ExitStack() as undo:
        yield Rig(undo)


@pytest.fixture
def undo():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (UNSTAGE, field(15, "unknown, and out of order") + field(1, "v")),
        (UNSTAGE, b"\xff not protobuf"),
        ("/csi.v1.Controller/CreateSnapshot", b"x" * 5_000_000),
    ],
    ids=["unknown-field", "malformed", "unknown-call-past-grpcs-limit"],
)
def test_messages_pass_byte_for_byte(rig, path, message):
    rig.behave = echo
    assert rig.call(path, message).result() == message
    assert [(n.call, n.phase, n.error) for n in rig.notes()[-2:]] == [
        (path.rpartition("/")[2], phase, "") for phase in ("begin", "end")
    ]


def test_a_stream_passes(rig):
    rig.behave = echo
    assert list(rig.channel.stream_stream("/other.Service/Chat")(iter([b"1", b"2"]))) == [b"1", b"2"]


def test_a_refusal_passes_whole_and_is_noted_without_secrets(rig):
    def refuse(_, context):
        context.send_initial_metadata([("asked-by", dict(context.invocation_metadata())["caller"])])
        context.set_trailing_metadata([("more-bin", b"\0\1")])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"{SECRET} is over its quota")

    rig.behave = refuse
    call = rig.call(UNSTAGE, field(1, "refused") + field(5, "unlisted-secret"), metadata=[("caller", "me")])

    assert (call.code().name, call.details()) == ("RESOURCE_EXHAUSTED", f"{SECRET} is over its quota")
    assert dict(call.initial_metadata()) == {"asked-by": "me"}
    assert dict(call.trailing_metadata()) == {"more-bin": b"\0\1"}
    assert rig.ending("refused").error == "RESOURCE_EXHAUSTED: <redacted> is over its quota"
    assert "unlisted-secret" not in rig.storage.notes.read_text()


@pytest.mark.parametrize("timeout", [500, None])
def test_a_deadline_and_a_cancellation_reach_the_plugin(rig, timeout):
    remaining, ended = queue.Queue(), threading.Event()

    def hang(_, context):
        context.add_callback(ended.set)
        remaining.put(context.time_remaining())
        ended.wait(60)
        return iter(())

    rig.behave = hang
    call = rig.call(UNSTAGE, field(1, f"hung-{timeout}"), timeout=timeout)
    seconds = remaining.get(timeout=30)
    call.cancel()

    assert 400 < seconds < 520 if timeout else seconds > 1e9
    assert ended.wait(30)
    assert rig.ending(f"hung-{timeout}").error.startswith("CANCELLED")


def test_a_hang_up_in_mid_request_is_not_noted_as_the_plugins_error(rig):
    reached, more = threading.Event(), queue.Queue()
    more.put(field(1, "half-sent"))
    rig.behave = lambda requests, _: reached.set() or iter(list(requests))
    call = rig.channel.stream_unary(UNSTAGE).future(iter(more.get, None))
    assert reached.wait(30)
    call.cancel()
    more.put(None)
    assert rig.ending("half-sent").error == "CANCELLED: the caller hung up"


def test_a_call_that_is_made_to_fail_or_to_wait_does_not_reach_the_plugin(rig):
    reached, path = [], "/csi.v1.Node/NodeStageVolume"
    rig.behave = lambda requests, _: reached.extend(requests) or iter([b""])
    rig.storage.set_fault("NodeStageVolume", failures=1)
    assert rig.call(path, field(1, "failed")).code().name == "INTERNAL"
    assert rig.call(path, field(1, "passed")).code().name == "OK"
    rig.storage.set_fault("NodeStageVolume", delay=600)
    assert rig.call(path, field(1, "slow"), timeout=0.5).code().name == "DEADLINE_EXCEEDED"

    assert rig.ending("slow").error.startswith("CANCELLED")
    assert reached == [field(1, "passed")]


def test_a_stop_is_the_plugins_to_handle(undo):
    rig = Rig(undo)
    rig.behave = echo
    rig.call(UNSTAGE, timeout=30).result()
    rig.process.send_signal(signal.SIGINT)
    assert rig.process.wait(30) == 7
    assert [note.error for note in rig.notes() if note.call == "Stop"] == [""]


def test_a_plugin_that_exits_unasked_takes_the_proxy_with_it(undo):
    rig = Rig(undo, first="true", then="exit 3")
    assert rig.process.wait(30) == 3
    assert rig.notes()[-1].error == "it exited unasked, with status 3"
