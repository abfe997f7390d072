"""Traffic to real tasks on each backend, and the Consul beside a local cluster."""

import ctypes
import os
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from staging import assert_nowhere, staging

from drainproof import BadInput, eventually
from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.settings import Settings
from drainproof.errors import Unsupported
from drainproof.history.file import History
from drainproof.history.records import Requests
from drainproof.history.timeline import Timeline
from drainproof.report import picture
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs
from drainproof.support import places

HTTPD = """
job "httpd" {
  group "app" {
    network {
      port "http" {}
    }
    service {
      name     = "httpd"
      provider = "nomad"
      port     = "http"
    }
    task "app" {
      driver = "raw_exec"
      config {
        command = "/bin/httpd"
        args    = ["-f", "-p", "${NOMAD_PORT_http}", "-h", "/etc"]
      }
    }
  }
}
"""


@pytest.fixture
def start(nomad, tmp_path):
    with ExitStack() as stack:

        def start(settings, **needs):
            trial = Trial("traffic", settings, nomad, Needs(clients=1, **needs), tmp_path / "artifacts")
            stack.callback(trial.close)
            return trial, trial.start()

        yield start


def test_consul_keeps_to_loopback_and_requests_through_it_are_recorded_and_drawn(start, tmp_path):
    trial, cluster = start(Settings(), profile="consul")
    job = cluster.run("web", count=1, provider="consul", python=sys.executable, sick_while=tmp_path)

    with job.traffic(warm_up=30) as plain, job.traffic(path="/health", status=503, warm_up=30) as sick:
        (service,) = job.services()
        with job.traffic(url=f"http://{service.address}/?key=hunter2", rate=100) as fixed:
            eventually(lambda: fixed.successes > 20)

    folder = str(trial._backend.shared_folder())
    ours = [p for p in psutil.Process().children(recursive=True) if p.name() == "consul"]
    sockets = [s for p in ours if folder in " ".join(p.cmdline()) for s in p.net_connections()]
    assert {address.ip for s in sockets for address in (s.laddr, s.raddr) if address} == {"127.0.0.1"}
    assert (plain.failures, sick.failures, fixed.failures) == ([], [], [])
    assert plain.served_by == sick.served_by == {service.allocation_id}
    trial.finish(None)
    timeline = Timeline(History.load(trial.folder / "history.jsonl"))
    callers = [job.id, f"{job.id} (2)", f"http://{service.address}/"]
    assert [record.caller for record in timeline.all(Requests)] == callers
    assert f"{fixed.successes} answered, 0 failed" in picture.draw(timeline)
    assert_nowhere("hunter2", trial.folder, "")
    for wrong in {"path": "health"}, {"url": "http://127.0.0.1:9", "discovery_lag": 2}, {"discovery_lag": -1}:
        with pytest.raises(BadInput):
            job.traffic(**wrong)


@pytest.mark.parametrize(
    ("named", "complaint"), [("/bin/true", "is not Consul"), ("/no/consul", "name a Consul binary")]
)
def test_a_wrong_consul_stops_the_run(drainproof, named, complaint):
    done = drainproof("run", "e2e/test_consul.py", "--consul", named)

    assert (done.returncode, complaint in done.output) == (4, True), done.output


def test_requests_reach_the_tasks_of_an_attached_cluster(start, nomad, tmp_path):
    (tmp_path / "web.hcl").write_text((places.JOBS / "web.nomad.hcl").read_text())
    with staging(nomad, clients=1, secure=False) as theirs:
        trial, cluster = start(Settings(attachment=Attachment.of(theirs.address, ["name=client-1"], False)))
        with closing(trial):
            job = cluster.run(tmp_path / "web.hcl", count=1, python=sys.executable, shutdown_delay=0)

            with job.traffic(service="web", warm_up=30) as traffic:
                assert traffic.served_by == {job.allocations()[0].id}


def enter_the_engines_network():
    """For this thread, and those that it starts. `.ci/with-docker` gives its engine a network of its own."""
    with socket.socket(socket.AF_UNIX) as engine:
        engine.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
        pid, _, _ = struct.unpack("3i", engine.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    with Path(f"/proc/{pid}/ns/net").open() as network:
        assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0


def test_requests_go_to_containers_only_from_their_network(engine, start, tmp_path):
    if not os.environ.get("DRAINPROOF_REQUIRE_DOCKER"):
        pytest.skip("needs the engine and the base image of .ci/with-docker")
    (tmp_path / "httpd.hcl").write_text(HTTPD)
    _, cluster = start(Settings(backend="docker"))
    job = cluster.run(tmp_path / "httpd.hcl")

    def call():
        with job.traffic(path="/passwd", warm_up=30) as traffic:
            return traffic.served_by

    with pytest.raises(Unsupported, match="not on the containers' network"):
        call()
    with ThreadPoolExecutor(1, initializer=enter_the_engines_network) as inside:
        assert inside.submit(call).result() == {job.allocations()[0].id}
