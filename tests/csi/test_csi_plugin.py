"""The plugin's real process, called over its socket as Nomad would call it."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import msgspec
import pytest
from google.protobuf.message_factory import GetMessageClass

from drainproof.csi import handles
from drainproof.history.records import CsiNote
from drainproof.programs import csi_plugin, mounts, wire
from drainproof.programs.storage import Storage

METHODS = {
    method.name: method for service in csi_plugin.SERVICES["monolith"] for method in wire.methods(service)
}
WRITER = {"mount": {}, "access_mode": {"mode": 1}}
STAGING = "/local/csi/staging"


class Instance:
    def __init__(self, undo, storage, folder, node, role="monolith", lacks=()):
        self.storage, self.node, self.root = storage, node, folder / node
        self.root.mkdir()
        socket = self.root / "csi.sock"
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "drainproof.programs.csi_plugin",
                role,
                storage.folder,
                "link",
                *lacks,
            ],
            cwd=self.root,
            env=os.environ | {"NODE_ID": node, "NOMAD_ALLOC_ID": node, "CSI_ENDPOINT": "unix://csi.sock"},
        )
        undo.callback(self.process.wait)
        undo.callback(self.process.kill)
        # Through a descriptor, as the folder's own path may be too long for a socket.
        descriptor = os.open(self.root, os.O_RDONLY)
        undo.callback(os.close, descriptor)
        while not socket.exists():
            assert self.process.poll() is None
            time.sleep(0.01)
        self.channel = undo.enter_context(grpc.insecure_channel(f"unix:/proc/self/fd/{descriptor}/csi.sock"))

    def call(self, name, /, **fields):
        method = METHODS[name]
        send = self.channel.unary_unary(f"/{method.containing_service.full_name}/{name}")
        request = GetMessageClass(method.input_type)(**fields).SerializeToString()
        return GetMessageClass(method.output_type).FromString(send(request, timeout=30, wait_for_ready=True))

    def refusal(self, step, *arguments, **fields):
        with pytest.raises(grpc.RpcError) as refused:
            step(*arguments, **fields)
        return refused.value.code().name

    def target(self, volume, user="user"):
        return self.root / "per-alloc" / user / volume

    def attach(self, volume):
        self.call("ControllerPublishVolume", volume_id=volume, node_id=f"host-{self.node}", usage=WRITER)

    def stage(self, volume):
        self.call("NodeStageVolume", volume_id=volume, staging_path=STAGING, usage=WRITER)

    def publish(self, volume, user="user", **fields):
        self.target(volume, user).parent.mkdir(parents=True, exist_ok=True)
        request = {"staging_path": STAGING, "target_path": str(self.target(volume, user)), "usage": WRITER}
        self.call("NodePublishVolume", volume_id=volume, **request | fields)

    def unpublish(self, volume):
        self.call("NodeUnpublishVolume", volume_id=volume, target_path=str(self.target(volume)))

    def unstage(self, volume):
        self.call("NodeUnstageVolume", volume_id=volume, staging_path=STAGING)

    def detach(self, volume):
        self.call("ControllerUnpublishVolume", volume_id=volume, node_id=f"host-{self.node}")

    def mount(self, volume):
        for step in self.attach, self.stage, self.publish:
            step(volume)

    def notes(self, call):
        notes = msgspec.json.Decoder(CsiNote).decode_lines(self.storage.notes.read_bytes())
        return [note for note in notes if note.call == call and note.plugin_allocation_id == self.node]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    storage, folder = Storage(tmp_path_factory.mktemp("storage")), tmp_path_factory.mktemp("nodes")
    with ExitStack() as undo:
        yield lambda node, **settings: Instance(undo, storage, folder, node, **settings)


@pytest.fixture(scope="module")
def a(start):
    return start("a")


@pytest.fixture(scope="module")
def b(start):
    return start("b")


@pytest.fixture
def volume(a):
    name = os.urandom(4).hex()
    a.storage.create(name)
    return name


def test_data_written_on_one_node_is_read_on_the_next(a, b, volume):
    a.mount(volume)
    (mounts.resolve(a.target(volume)) / "file").write_text("kept")
    for step in a.unpublish, a.unstage, a.detach:
        step(volume)
    b.mount(volume)
    assert (mounts.resolve(b.target(volume)) / "file").read_text() == "kept"
    assert not a.target(volume).exists()


def test_every_call_may_be_repeated(a, volume):
    for step in a.attach, a.stage, a.publish, a.unpublish, a.unstage, a.detach:
        step(volume)
        step(volume)
    for step in a.unpublish, a.unstage:
        step(volume)
    assert a.storage.attached_to(volume) is None


def test_a_volume_that_is_attached_elsewhere_is_refused(a, b, volume):
    a.attach(volume)
    b.detach(volume)  # it is not b's to detach
    assert b.refusal(b.attach, volume) == "FAILED_PRECONDITION"
    assert b.refusal(b.stage, volume) == "FAILED_PRECONDITION"
    assert a.storage.attached_to(volume) == "a"


def test_of_two_nodes_that_ask_at_once_one_gets_the_volume(a, b, volume):
    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(instance.attach, volume) for instance in (a, b)]
    assert sorted(attempt.exception() is None for attempt in attempts) == [False, True]


def test_steps_out_of_order_are_refused(a, volume):
    assert a.refusal(a.stage, volume) == "FAILED_PRECONDITION"
    a.attach(volume)
    assert a.refusal(a.publish, volume) == "FAILED_PRECONDITION"
    a.mount(volume)
    for _ in range(2):
        assert a.refusal(a.unstage, volume) == "FAILED_PRECONDITION"


@pytest.mark.parametrize(
    ("name", "code"), [("missing", "NOT_FOUND"), ("..", "NOT_FOUND"), ("", "INVALID_ARGUMENT")]
)
def test_a_volume_must_exist(a, volume, name, code):
    assert [a.refusal(step, name) for step in (a.attach, a.stage, a.unpublish)] == [code] * 3


def test_only_file_systems_for_one_node_or_for_many_writers_are_offered(a, volume):
    def confirms(usage):
        return a.call("ValidateVolumeCapabilities", volume_id=volume, usages=[usage]).HasField("confirmed")

    one_writer_of_many = WRITER | {"access_mode": {"mode": 4}}
    assert confirms(WRITER)
    assert confirms(WRITER | {"access_mode": {"mode": 5}})
    assert not confirms(one_writer_of_many)
    assert not confirms({"block": {}, "access_mode": {"mode": 1}})
    request = {"volume_id": volume, "node_id": "a", "usage": one_writer_of_many}
    assert a.refusal(a.call, "ControllerPublishVolume", **request) == "INVALID_ARGUMENT"


def test_a_second_target_is_for_shared_volumes_alone(a, volume):
    a.mount(volume)
    assert a.refusal(a.publish, volume, "second") == "FAILED_PRECONDITION"
    assert not a.target(volume, "second").exists()
    a.unpublish(volume)
    for user in "second", "third":
        a.publish(volume, user, usage=WRITER | {"access_mode": {"mode": 5}})
        assert mounts.resolve(a.target(volume, user)) == a.storage.path_of(volume)


def test_a_repeated_publish_may_not_change_its_terms(a, volume):
    a.mount(volume)
    assert a.refusal(a.publish, volume, read_only=True) == "ALREADY_EXISTS"


def test_a_publish_that_cannot_mount_does_not_keep_the_next_out(a, volume):
    a.attach(volume)
    a.stage(volume)
    assert a.refusal(a.publish, volume, target_path=str(a.root / "no/such/folder")) == "INTERNAL"
    a.publish(volume)


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("NodeStageVolume", {"staging_path": STAGING}),
        ("NodePublishVolume", {"target_path": "/target"}),
        ("NodeUnpublishVolume", {}),
        ("ValidateVolumeCapabilities", {}),
    ],
)
def test_a_missing_field_is_named_before_a_missing_volume(a, name, fields):
    assert a.refusal(a.call, name, volume_id="missing", **fields) == "INVALID_ARGUMENT"


def test_a_volume_cannot_be_attached_to_an_unknown_node(a, volume):
    request = {"volume_id": volume, "node_id": "nowhere", "usage": WRITER}
    assert a.refusal(a.call, "ControllerPublishVolume", **request) == "NOT_FOUND"


def test_nomads_id_of_a_node_detaches_nothing(a, volume):
    a.attach(volume)
    a.call("ControllerUnpublishVolume", volume_id=volume, node_id=a.node)
    assert a.storage.attached_to(volume) == a.node


def test_a_volume_is_made_once_and_deleted_once_it_is_free(a):
    def create(size):
        return a.call("CreateVolume", name="../any text", capacity={"at_least": size}, usages=[WRITER]).volume

    made = create(10)
    assert made.capacity == 10 and create(10) == made
    assert a.refusal(create, 20) == "ALREADY_EXISTS"
    a.attach(made.id)
    assert a.refusal(a.call, "DeleteVolume", volume_id=made.id) == "FAILED_PRECONDITION"
    a.detach(made.id)
    for name in made.id, made.id, "..":
        a.call("DeleteVolume", volume_id=name)
    assert a.refusal(a.attach, made.id) == "NOT_FOUND"


def test_it_can_do_without_attaching_and_staging(start, volume):
    node = start("plain", lacks=["attach", "stage"])
    assert not node.call("NodeGetCapabilities").capabilities
    assert [c.kind.type for c in node.call("ControllerGetCapabilities").capabilities] == [1]
    node.publish(volume, staging_path="")
    assert node.storage.attached_to(volume) == "plain"
    node.unpublish(volume)
    assert node.storage.attached_to(volume) is None


def test_a_published_target_cannot_be_deleted_as_nomad_tries_to(a, volume):
    a.mount(volume)
    for remove in a.target(volume).unlink, a.target(volume).rmdir:
        with pytest.raises(OSError):
            remove()


def test_a_call_that_is_made_to_fail_does_nothing_and_is_noted(a, volume):
    a.mount(volume)
    a.storage.set_fault("NodeUnpublishVolume", failures=1)
    assert a.refusal(a.unpublish, volume) == "INTERNAL"
    assert a.target(volume).exists()
    a.unpublish(volume)

    notes = [note for note in a.notes("NodeUnpublishVolume") if note.volume == volume]
    assert [(note.phase, bool(note.error)) for note in notes] == [
        ("begin", False), ("end", True), ("begin", False), ("end", False),
    ]  # fmt: skip
    assert notes[0].serial == notes[1].serial != notes[2].serial
    assert {(note.node_id, note.allocation_id) for note in notes} == {("a", "user")}


def test_a_slow_call_goes_on_once_its_delay_is_lifted(tmp_path):
    storage, naps = Storage(tmp_path), []
    storage.set_fault("Probe", delay=600)

    def nap(seconds):
        naps.append(seconds)
        if len(naps) == 3:
            storage.set_fault("Probe", delay=0)
        return len(naps) > 9

    assert not storage.hold_up("Probe", nap)
    assert len(naps) == 3


def test_a_stop_cuts_a_slow_call_short(start):
    node = start("stopped", role="node")
    assert node.call("NodeGetInfo").node_id == "host-stopped"
    assert node.refusal(node.call, "ControllerGetCapabilities") == "UNIMPLEMENTED"
    node.storage.set_fault("NodeGetCapabilities", delay=600)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(node.call, "NodeGetCapabilities")
        while not (node.notes("NodeGetCapabilities") or slow.done()):
            time.sleep(0.01)
        node.process.send_signal(signal.SIGINT)
    assert slow.exception()
    assert node.process.wait(30) == 0
    assert [len(node.notes(call)) for call in ("Start", "NodeGetCapabilities", "Stop")] == [1, 1, 1]


def test_a_scenario_can_name_every_call():
    assert set(handles.CALLS) == set(METHODS)


def test_the_descriptors_are_those_of_the_proto_files(tmp_path):
    subprocess.run([sys.executable, "-m", "drainproof.programs.wire", tmp_path / "fresh"], check=True)
    assert (tmp_path / "fresh").read_bytes() == wire.DESCRIPTORS.read_bytes()


def test_scenarios_do_not_pay_for_grpc():
    code = "import sys; from drainproof.csi import run_plugin; sys.exit('grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
