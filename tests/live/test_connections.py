"""What stands between an operator and a real cluster: ACLs, TLS, proxies, rate limits and load balancers."""

import itertools
import json
import os
import socket
import ssl
import tempfile
import threading
import uuid
from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import pytest
from relay import relay_to
from staging import assert_nowhere

from drainproof import Acl, eventually
from drainproof.errors import Inconclusive
from drainproof.live.holders import POLICY
from drainproof.nomad.api import transport
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.recording.stream import EventStream
from drainproof.nomad.visiting import contact
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.nomad.visiting.survey import Survey, in_parallel

NODES = 'node { policy = "read" }\n'
EVERY_JOB = 'namespace "*" { capabilities = ["read-job"] }\n'


def agent():
    return contact.endpoint_at(os.environ["NOMAD_ADDR"])


def every_other_is_refused():
    turn = itertools.count()
    return lambda _: 429 if next(turn) % 2 == 0 else None


def watch_a_drain(cluster, watch, drainproof, **env):
    """Both commands, with those variables, from before a drain until the node is safe."""
    source, _ = cluster.nodes
    cluster.run("stateful", on=source).wait_healthy()
    batch = cluster.run("batch", on=source)
    batch.wait_running()
    watcher = watch(source.name, **env)
    source.drain()
    held = drainproof("why", env=env)
    assert (held.returncode, "batch" in held.stdout) == (1, True), held.output
    batch.stop()
    assert drainproof("why", source.name, "--wait", "1m", env=env).returncode == 0
    assert watcher.finish() == 0
    return watcher


def test_both_only_get_under_acls_and_mutual_tls_with_the_shipped_policy(start, watch, drainproof):
    cluster = start(clients=2, profile="secure")
    token = Acl(cluster).token(POLICY.read_text()).secret
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=agent().ca_cert)
    tls.load_cert_chain(Path(agent().ca_cert).with_name("agent.pem"))
    tls.verify_mode = ssl.CERT_REQUIRED

    with relay_to(agent(), tls=tls) as relay:
        watcher = watch_a_drain(cluster, watch, drainproof, NOMAD_ADDR=relay.address, NOMAD_TOKEN=token)

    assert {(r.method, r.headers["X-Nomad-Token"]) for r in relay.requests} == {("GET", token)}
    assert any("/event/stream" in request.target for request in relay.requests)
    assert_nowhere(token, watcher.artifacts, watcher.output)


def test_a_token_that_cannot_see_every_namespace_never_hears_safe(start, drainproof):
    cluster = start(clients=1, profile="secure")
    (node,) = cluster.nodes
    node.drain().wait_complete()

    def ask(rules):
        token = Acl(cluster).token(rules).secret
        done = drainproof("why", node.name, "--json", "--wait", "1m", env={"NOMAD_TOKEN": token})
        return done.returncode, [
            holder["reason"] for holder in json.loads(done.stdout or '{"holders":[]}')["holders"]
        ]

    assert ask(NODES + EVERY_JOB) == (0, [])
    assert ask(NODES + EVERY_JOB.replace("*", "default")) == (3, ["hidden"])
    assert ask(NODES + EVERY_JOB + 'namespace "vault-*" { policy = "deny" }') == (3, ["hidden"])
    assert ask(EVERY_JOB) == (2, [])

    # No failed request may stand in for an answer.
    token = Acl(cluster).token(NODES + EVERY_JOB + 'namespace "vault-*" { policy = "deny" }').secret
    http = Transport(lambda: replace(agent(), token=token, namespace=""), patience=0)
    send = http._send
    for part, status in itertools.product(("policies", "policy", "job"), (404, 500)):

        def failing(method, path, *rest, part=part, status=status):
            if part in path:
                raise transport.NomadError("from a proxy", status)
            return send(method, path, *rest)

        http._send = failing
        with pytest.raises(transport.NomadError, match="from a proxy"):
            Survey(http).blind_spots()


def test_an_https_proxy(start, watch, drainproof):
    cluster = start(clients=2, profile="secure")

    with relay_to(agent()) as proxy:
        watcher = watch_a_drain(
            cluster,
            watch,
            drainproof,
            NOMAD_ADDR="https://nomad.invalid:4646",  # only the proxy knows where that is
            NOMAD_TLS_SERVER_NAME="localhost",
            https_proxy=proxy.address.replace("//", "//me:proxy-hunter2@"),
            no_proxy="",
        )

    credentials = f"Basic {b64encode(b'me:proxy-hunter2').decode()}"
    assert {(r.method, r.target, r.headers["Proxy-Authorization"]) for r in proxy.requests} == {
        ("CONNECT", "nomad.invalid:4646", credentials)
    }
    assert_nowhere("hunter2", watcher.artifacts, watcher.output)


def test_a_busy_unix_socket_that_wants_a_password(start, watch, drainproof):
    cluster = start(clients=2)
    wanted, busy = f"Basic {b64encode(b'me:hunter2').decode()}", every_other_is_refused()

    with tempfile.TemporaryDirectory() as folder, relay_to(agent(), path=f"{folder}/api.sock") as relay:
        relay.refuse = lambda request: (
            busy(request) if request.headers.get("Authorization") == wanted else 401
        )
        refused = drainproof("why", "--address", relay.address)
        env = {"NOMAD_ADDR": relay.address, "NOMAD_HTTP_AUTH": "me:hunter2"}
        watcher = watch_a_drain(cluster, watch, drainproof, **env)

    assert (refused.returncode, "NOMAD_HTTP_AUTH" in refused.stderr) == (3, True)
    assert_nowhere("hunter2", watcher.artifacts, watcher.output)


def test_the_permission_probes_and_an_attached_run_survive_429(start, drainproof, tmp_path, monkeypatch):
    cluster = start(clients=2)
    scenario = "e2e/test_kill_signal.py"

    with relay_to(agent()) as relay:
        relay.refuse = every_other_is_refused()
        done = drainproof("run", scenario, "--attach", relay.address, "--drain-nodes", "pool=default")
        assert done.returncode == 0, done.output

        relay.refuse = lambda _: 429
        monkeypatch.setattr(transport, "BUSY_PATIENCE", 0)
        with pytest.raises(transport.NomadError, match="429"):
            Permissions(Transport(lambda: contact.endpoint_at(relay.address))).to_drain()

    assert cluster.read("jobs") == []
    assert all(node["SchedulingEligibility"] == "eligible" for node in cluster.read("nodes"))


def test_a_list_is_whole_and_only_nomad_can_say_that_a_thing_is_gone(start):
    start(clients=1)
    http, names = Transport(agent), [(space, f"job-{n}") for space in ("prod", "prod-eu") for n in range(510)]
    group = {"Name": "g", "Tasks": [{"Name": "t", "Driver": "raw_exec", "Config": {"command": "true"}}]}
    idle = {"Type": "batch", "ParameterizedJob": {}, "TaskGroups": [group]}
    for space in "prod", "prod-eu":
        http.put("namespace", space, body={"Name": space})
    in_parallel(lambda key: http.put("jobs", body={"Job": {**idle, "ID": key[1]}}, namespace=key[0]), names)

    assert sorted((job["Namespace"], job["ID"]) for job in http.all("jobs", namespace="*")) == sorted(names)
    with pytest.raises(Inconclusive, match="not the whole list"):
        http.all("jobs", namespace="*", per_page=7)

    for kind in ("job",), ("node",), ("allocation",), ("namespace",), ("volume", "csi"), ("plugin", "csi"):
        assert http.find(*kind, str(uuid.uuid4())) is None
    with relay_to(agent()) as relay, pytest.raises(transport.NomadError, match="404"):
        relay.refuse = lambda _: 404
        Transport(lambda: contact.endpoint_at(relay.address)).find("job", "job-1", namespace="prod")


def test_a_stream_may_hold_lines_that_are_no_frames():
    frame = {"Index": 7, "Events": [{"Topic": "Job"}]}
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as client:
                client.recv(65536)
                client.sendall(f"HTTP/1.1 200 OK\r\n\r\n{{}}\nnull\n[]\n{json.dumps(frame)}\n".encode())

        threading.Thread(target=answer).start()
        stream = EventStream(Endpoint(address=f"http://127.0.0.1:{server.getsockname()[1]}"), 1)

        assert [frame.index for _, frame in stream] == [7]


@pytest.mark.parametrize(("changes", "status"), [(0, 0), (60, 3)], ids=["resumed", "evicted"])
def test_a_stream_that_a_load_balancer_closes(start, watch, changes, status):
    cluster = start(clients=2, server_config={"server": {"event_buffer_size": 50}})
    source, spare = cluster.nodes
    job = cluster.run("service", on=source)
    job.wait_healthy()

    with relay_to(agent()) as relay:
        watcher = watch(source.name, NOMAD_ADDR=relay.address)
        source.drain()
        watcher.wait_for(f"{source.name} is draining")
        relay.refuse = lambda request: 503 if "/event/stream" in request.target else None
        relay.close_streams()
        eventually(lambda: not source.draining and job.running(on=spare))
        for change in range(changes):
            spare.set_eligible(change % 2 == 1)
        relay.refuse = lambda _: None

        assert watcher.finish() == status
    assert ("the history has a gap" in watcher.output) == bool(status)
