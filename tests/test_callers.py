"""What a caller makes of servers that are slow, silent or gone. These are stubs on loopback."""

import base64
import http.server
import random
import socket
import threading
from contextlib import ExitStack

import pytest

from drainproof import BadInput, eventually
from drainproof.callers.caller import NOBODY, Caller
from drainproof.callers.request import Request, Target
from drainproof.history.calls import Calls
from drainproof.history.records import Requests, Service
from drainproof.live.probes import Probes


@pytest.fixture
def serve():
    """Starts a server that answers with what `answer` returns: a status, or bytes to send as they are."""
    with ExitStack() as stack:

        def serve(answer=lambda request: 200):
            class Handler(http.server.BaseHTTPRequestHandler):
                def do_GET(self):
                    said = answer(self)
                    self.wfile.write(said if isinstance(said, bytes) else b"HTTP/1.0 %d X\r\n\r\n" % said)

            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return Target.at(f"http://127.0.0.1:{server.server_port}/")

        yield serve


@pytest.fixture
def deaf():
    """An address that is ours, where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield Target.at(f"http://127.0.0.1:{held.getsockname()[1]}/")


@pytest.fixture
def call():
    with ExitStack() as stack:

        def call(listed, warm_up=0, **request):
            caller = Caller("c", lambda: list(listed), Request(**{"rate": 100} | request), warm_up)
            stack.callback(caller.stop)
            return caller

        yield call


def made_by(caller, once):
    eventually(lambda: once(Calls(caller.records())))
    caller.stop()
    return Calls(caller.records())


def test_an_outage_that_never_ends_lasts_until_the_last_request(serve, call):
    caller = call(listed := [serve()])
    eventually(caller.records)
    listed.clear()

    made = made_by(caller, lambda made: made.failed >= 50)

    answers, failures = made.records
    assert (answers.error, failures.error) == ("", NOBODY)
    assert made.outage == failures.until - failures.at > 0.4


def test_slow_answers_overlap_and_are_no_outage(serve, call):
    together = threading.Barrier(5)  # nobody is answered until five are waiting
    released = threading.Event()

    def answer(_):
        if not released.is_set():
            together.wait(20)
            released.set()
        return 200

    made = made_by(call([serve(answer)], rate=10, timeout=25), lambda made: made.answered >= 5)

    assert (made.failed, made.outage, len(made.records)) == (0, 0, 1)
    assert made.slowest > 0.3


def test_a_listed_address_where_nothing_listens_fails_after_its_warm_up(serve, deaf, call):
    caller = call([serve(), deaf], warm_up=0.3)

    made = made_by(caller, lambda made: made.failed >= 3)

    assert {(r.address, r.error) for r in made.records if r.error} == {(deaf.address, "connection refused")}


def test_it_fails_even_if_the_traffic_ends_within_its_warm_up(serve, deaf, call):
    made = made_by(call([serve(), deaf], warm_up=1), lambda made: made.answered)

    assert made.failed >= 1


def test_an_address_that_answers_within_its_warm_up_costs_nothing(serve, call):
    statuses = iter([503] * 3)

    made = made_by(call([serve(lambda _: next(statuses, 200))], warm_up=30), lambda made: made.answered)

    assert made.failed == 0


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (204, ""),
        (200, "status 200"),
        (b"HTTP/1.0 302 X\r\nLocation: /\r\n\r\n", "status 302"),
        (b"HTTP/1.0 200 X\r\nContent-Length: 9\r\n\r\nhalf", "the connection broke"),
        (b"", "the connection broke"),
        (b"SSH-2.0\r\n", "the connection broke"),
    ],
)
def test_only_a_whole_answer_with_the_expected_status_counts(serve, answer, error):
    assert Request(status=204).send(serve(lambda _: answer)) == error


@pytest.mark.parametrize("start", [b"", b"HTTP/1.0 200 X\r\n\r\n"], ids=["silent", "endless"])
def test_an_answer_that_does_not_end_times_out(serve, start):
    done = threading.Event()

    def answer(request):
        request.wfile.write(start)
        while not done.wait(0.02):
            request.wfile.write(b"." * bool(start))
        return b""

    try:
        assert Request(timeout=0.2).send(serve(answer)) == "no whole answer in 0.2 s"
    finally:
        done.set()


def test_a_password_and_a_query_are_sent_but_not_recorded(serve, call):
    seen = []
    plain = serve(lambda request: seen.append((request.path, request.headers["Authorization"])) or 200)
    url = plain.url.replace("//", "//me:p%40ss-hunter2@") + "a b?token=hunter2"

    made = made_by(call([Target.at(url)]), lambda made: made.answered)

    assert seen[0] == ("/a%20b?token=hunter2", f"Basic {base64.b64encode(b'me:p@ss-hunter2').decode()}")
    assert "hunter2" not in repr(made)


def test_an_ipv6_address_gets_its_brackets():
    service = Service(
        at=0, index=0, id="", name="", job_id="", allocation_id="", address="::1:80", registered=True
    )

    assert Target.of(service, "/x").url == "http://[::1]:80/x"


@pytest.mark.parametrize("url", ["", "lb:8080", "ftp://lb/", "http://", "http://me:hunter2@lb:port/"])
def test_a_wrong_url_is_refused_without_being_repeated(url):
    with pytest.raises(BadInput, match="the URL to call") as refusal:
        Target.at(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "wrong",
    [{"rate": 0}, {"rate": 201}, {"rate": float("nan")}, {"rate": "5"}, {"status": "200"}, {"timeout": 31}],
)
def test_a_request_past_its_limits_is_refused(wrong):
    with pytest.raises(BadInput, match=next(iter(wrong))):
        Request(**wrong)


def test_a_probe_that_fails_from_the_start_is_named(serve, deaf):
    probes = Probes([serve().url, deaf.url], Request())

    assert probes.complaints() == [f"{deaf.address} fails already: connection refused."]


@pytest.mark.parametrize("seed", range(20))
def test_the_outage_of_the_short_record_is_that_of_the_single_requests(seed):
    """Two addresses in turn, each up or down for a while."""
    chance, up, singles = random.Random(seed), {"a": True, "b": True}, []
    for moment in range(200):
        address = "ab"[moment % 2]
        up[address] ^= chance.random() < 0.1
        singles.append((moment, address, up[address]))
    records, latest = [], {}
    for moment, address, answered in singles:
        if address in latest and (not latest[address]["error"]) == answered:
            latest[address]["until"] = moment
        else:
            latest[address] = {"at": moment, "until": moment, "error": "" if answered else "x"}
            records.append(latest[address])
    longest = max(map(len, "".join(" " if answered else "x" for *_, answered in singles).split()))

    made = Calls([Requests(count=1, slowest=0, caller="c", **record) for record in records])

    assert made.outage == pytest.approx(longest, abs=1)
