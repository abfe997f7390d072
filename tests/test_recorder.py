"""The recorder, against a server that streams what each test tells it to."""

import json
import queue
import socketserver
import threading
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from drainproof import Inconclusive, eventually
from drainproof.history import actions
from drainproof.history.records import Action, Allocation, Fault, JobState, NodeState
from drainproof.nomad.api import decode
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.recording.recorder import Recorder

OK = "HTTP/1.1 200 OK"
START = NodeState(at=0, index=10, id="n", name="start", status="ready", eligible=True)


def frame(index, name):
    node = {"ID": "n", "Name": name, "Status": "ready", "SchedulingEligibility": "eligible"}
    return json.dumps({"Index": index, "Events": [{"Index": index, "Payload": {"Node": node}}]})


class Stream(socketserver.StreamRequestHandler):
    def handle(self):
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        if urlsplit(target).path == "/v1/namespaces":
            index = self.server.known.pop(0) if "stale" in target and self.server.known else 7
            self.wfile.write(f"{OK}\r\nX-Nomad-Index: {index}\r\nConnection: close\r\n\r\n[]".encode())
            return
        self.server.behind.append(len(self.server.known))
        self.server.asked.append(int(parse_qs(urlsplit(target).query)["index"][0]))
        try:
            status, *lines = self.server.answers.get_nowait()
        except queue.Empty:
            self.server.exhausted.set()
            status, lines = "HTTP/1.1 500 Gone", []
        chunks = [f"{len(line) + 1:x}\r\n{line}\n\r\n" for line in lines]
        self.wfile.write(f"{status}\r\nTransfer-Encoding: chunked\r\n\r\n{''.join(chunks)}0\r\n\r\n".encode())


@pytest.fixture
def server():
    with socketserver.TCPServer(("127.0.0.1", 0), Stream) as server:
        server.answers, server.asked, server.exhausted = queue.Queue(), [], threading.Event()
        server.known, server.behind = [], []  # the indexes of its namespaces while it catches up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def record(server):
    """Each answer is one connection's status line and lines. Returns the names recorded, and any gap."""
    endpoint = Endpoint(address=f"http://127.0.0.1:{server.server_address[1]}")
    recorder = Recorder(lambda: endpoint, lambda _: True)

    def record(*answers):
        for answer in answers:
            server.answers.put(answer)
        recorder.start([START])
        eventually(lambda: server.exhausted.is_set() or recorder.gap)
        states = recorder.all(NodeState)
        assert [state.at for state in states] == sorted({state.at for state in states})
        return "".join(state.name for state in states[1:]), recorder.gap and recorder.gap.reason

    yield record
    recorder.stop()


@pytest.mark.parametrize("status", [OK, "HTTP/0.0 200 OK"])
def test_every_frame_after_the_start_is_kept_in_order(record, status):
    lines = [frame(9, "old"), frame(10, "old"), "{}", frame(11, "a"), frame(11, "b"), "", frame(15, "c")]

    assert record([status, *lines]) == ("abc", None)


def test_it_resumes_at_the_last_index_and_takes_nothing_twice(record, server):
    first = [OK, frame(10, "old"), frame(11, "a"), frame(11, "b")]
    second = [OK, frame(11, "a"), frame(11, "b"), frame(11, "c"), frame(12, "d")]

    assert record(first, ["HTTP/1.1 500 No leader", "no leader"], second) == ("abcd", None)
    assert server.asked[:4] == [10, 11, 11, 12]


def test_it_resumes_only_once_the_server_knows_every_namespace_again(record, server):
    server.known += [1, 3]

    assert record([OK, frame(11, "a")], [OK, frame(11, "a"), frame(12, "b")]) == ("ab", None)
    assert server.behind[:2] == [2, 0]


@pytest.mark.parametrize("last_words", ["subscription closed by server", '{"Index": 12, "Eve'])
def test_an_overflow_or_a_torn_line_loses_nothing_if_the_index_is_still_there(record, last_words):
    assert record([OK, frame(11, "a"), last_words], [OK, frame(11, "a"), frame(12, "b")]) == ("ab", None)


def test_an_evicted_index_is_a_gap(record):
    assert record([OK, frame(11, "a")], [OK, frame(40, "b")]) == (
        "a",
        "the event stream resumed at index 40, not at 11",
    )


def test_an_index_that_comes_back_only_in_part_is_a_gap(record):
    names, gap = record([OK, frame(11, "a"), frame(11, "b")], [OK, frame(11, "b"), frame(12, "c")])

    assert (names, bool(gap)) == ("ab", True)


def test_an_event_that_cannot_be_read_is_a_gap(record):
    _, gap = record(
        [OK, json.dumps({"Index": 11, "Events": [{"Index": 11, "Payload": {"Node": {"ID": 1}}}]})]
    )

    assert "could not be read" in gap


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ([OK], "it closed at once, as on a denial"),
        (["HTTP/1.1 403 Forbidden", "Permission denied"], "denied"),
    ],
)
def test_a_refusal_is_not_an_empty_history(record, answer, message):
    with pytest.raises(Inconclusive, match=f"cannot record a history: .*{message}"):
        record(answer)


@pytest.mark.parametrize("by", ["purge", "gc"])
def test_a_deletion_is_not_put_down_to_a_collection_that_the_allocation_outlived(by):
    recorder, now = Recorder(lambda: None, lambda _: True), time.time()
    names = {"id": "x", "name": "j.g[0]", "job_id": "j", "group": "g", "node_id": "n"}
    listed = [Allocation(at=now - 9, index=1, desired="stop", status="running", **names)]
    recorder.keep(*listed)
    recorder.add(Fault(at=now - 8, name="gc"))
    recorder.watch_removals(listed.copy)

    now = time.time()
    if by == "purge":
        recorder.keep(JobState(at=now, index=2, id="j", type="batch", version=0, stopped=True, purged=True))
    else:
        recorder.add(Fault(at=now, name="gc"))
    listed.clear()
    recorder.watch_removals(listed.copy)
    recorder.stop()

    assert (recorder.latest(Allocation)["x"].status, recorder.latest(Allocation)["x"].at) == ("removed", now)


def test_a_slow_collection_is_dated_by_the_last_listing_and_not_by_the_next_collection():
    recorder, now = Recorder(lambda: None, lambda _: True), time.time()
    names = {"id": "x", "name": "j.g[0]", "job_id": "j", "group": "g", "node_id": "n"}
    listed = [Allocation(at=now - 0.1, index=1, desired="stop", status="pending", **names)]
    recorder.add(Fault(at=now - 0.8, name="gc"))
    recorder.keep(*listed)
    recorder.watch_removals(listed.copy)

    recorder.add(Fault(at=(next_at := time.time()), name="gc"))
    listed.clear()
    recorder.watch_removals(listed.copy)
    recorder.stop()

    assert now <= recorder.latest(Allocation)["x"].at < next_at


def test_a_deletion_is_not_put_down_to_a_collection_while_a_purge_is_under_way():
    recorder, now = Recorder(lambda: None, lambda _: True), time.time()
    names = {"id": "x", "name": "j.g[0]", "job_id": "j", "group": "g", "node_id": "n"}
    recorder.keep(Allocation(at=now - 9, index=1, desired="run", status="running", **names))
    recorder.add(Fault(at=now - 0.2, name="gc"))
    recorder.add(Action(at=now, asked=actions.Purge("j")))
    recorder.watch_removals(list)
    recorder.keep(JobState(at=now, index=2, id="j", type="batch", version=0, stopped=True, purged=True))

    recorder.watch_removals(list)
    recorder.stop()

    assert recorder.latest(Allocation)["x"].at == now


def test_a_deletion_comes_after_an_event_that_the_listing_overtook():
    recorder, now = Recorder(lambda: None, lambda _: True), time.time()
    names = {"id": "x", "name": "j.g[0]", "job_id": "j", "group": "g", "node_id": "n", "status": "pending"}
    recorder.keep(Allocation(at=now - 9, index=1, desired="run", **names))
    recorder.add(Fault(at=now - 0.2, name="gc"))
    recorder.watch_removals(list)

    recorder.keep(Allocation(at=now, index=2, desired="stop", **names))
    recorder.watch_removals(list)
    recorder.stop()

    states = [(state.desired, state.status) for state in recorder.all(Allocation)]
    assert states == [("run", "pending"), ("stop", "pending"), ("stop", "removed")]


def test_a_deployment_with_a_null_group_is_read():
    deployment = {"ID": "d", "JobID": "j", "Namespace": "default", "Status": "running"}
    groups = {"none": None, "web": {"DesiredCanaries": 1}}

    event = decode.event({"Index": 7, "Payload": {"Deployment": deployment | {"TaskGroups": groups}}}, 0)

    assert event.unpromoted
