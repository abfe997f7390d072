"""The Docker backend, on the engine that DOCKER_HOST names."""

import os
import signal
from contextlib import suppress

import pytest
from staging import await_file, running
from stranger import doors_of, gets_through

from drainproof import eventually
from drainproof.backends.docker import docker_engine
from drainproof.backends.docker.backend import DockerBackend
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.backends.profile import Profile
from drainproof.backends.settings import default_docker_base
from drainproof.errors import BadInput, Unsupported

WAITS = """
import pathlib, time, pytest

@pytest.mark.nomad(clients=1)
def test_it(cluster):
    pathlib.Path("up").touch()
    time.sleep(600)
"""


def the_cluster(state_dir):
    (path,) = state_dir.glob("docker-*.jsonl")
    return os.path.basename(Ledger(path, -1).read()[0]["path"])  # noqa: PTH119


def parts(engine, cluster):
    """Its containers, networks and volumes."""
    api, ours = engine.client.api, {"label": f"{docker_engine.LABEL}={cluster}"}
    volumes = api.volumes(filters=ours)["Volumes"] or []
    return api.containers(all=True, filters=ours), api.networks(filters=ours), volumes


def test_the_core_suites_pass_whatever_proxy_docker_is_given(engine, drainproof, state_dir, tmp_path):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "http://127.0.0.1:9"}}}')
    env = {"DOCKER_CONFIG": str(tmp_path)}

    done = drainproof("run", "-m", "core", "--backend", "docker", "-n3", env=env, timeout=600)

    assert "6 passed, 0 failed, 0 known, 0 skipped, 0 inconclusive" in done.output, done.output
    assert list(state_dir.iterdir()) == []


def test_containers_are_confined_and_go_when_the_run_is_killed(engine, tmp_path, state_dir):
    (tmp_path / "test_it.py").write_text(WAITS)
    with running(tmp_path, "test_it.py", "-n0", "--backend", "docker") as run:
        await_file(run, tmp_path / "up")
        cluster = the_cluster(state_dir)
        containers, networks, volumes = parts(engine, cluster)
        assert (len(containers), len(networks), len(volumes)) == (2, 1, 1)
        for container in containers:
            details = engine.client.api.inspect_container(container["Id"])
            assert (details["Config"]["User"], details["HostConfig"]["Privileged"]) == ("65534:65534", False)
            assert [port["IP"] for port in container["Ports"]] == ["127.0.0.1"]

    eventually(lambda: not list(state_dir.iterdir()), timeout=90)
    assert parts(engine, cluster) == ([], [], [])


def test_faults_work_on_a_secured_cluster_and_clean_removes_it(engine, nomad, drainproof, state_dir):
    backend = DockerBackend(nomad, Profile(clients=1, acl=True, tls=True), default_docker_base())
    try:
        backend.start(120)
        cluster, node_id = the_cluster(state_dir), backend.nodes["client-1"]
        backend.set_connected("client-1", False)
        assert backend._containers["client-1"].exec_run("ls /sys/class/net").output.count(b"eth") == 0
        backend.set_connected("client-1", True)
        backend.await_agent("client-1", 60)

        backend.signal("client-1", signal.SIGKILL)
        assert eventually(lambda: backend.exit_code("client-1")) == -signal.SIGKILL
        backend.relaunch("client-1", None)
        backend.await_agent("client-1", 60)
        assert (backend.nodes["client-1"], backend.exit_code("client-1")) == (node_id, None)
    finally:
        backend.close(keep=True)
        kept = parts(engine, the_cluster(state_dir))
        done = drainproof("clean")

    assert all(kept)
    assert (done.returncode, parts(engine, cluster)) == (0, ([], [], [])), done.output


def test_a_stranger_gets_in_neither_by_a_published_port_nor_by_the_network(engine, nomad):
    backend = DockerBackend(nomad, Profile(clients=1), default_docker_base())
    try:
        backend.start(120)
        doors = [("http", "127.0.0.1", port) for port in backend._ports.values()]
        with suppress(Unsupported):  # with some engines, this machine is not on the containers' network
            backend.reach_tasks()
            doors += doors_of(backend)

        assert gets_through(doors) == []
    finally:
        backend.close(keep=False)


def test_the_image_is_built_once(engine, nomad):
    tag = docker_engine.image(engine, nomad, default_docker_base())
    made = engine.client.images.get(tag).attrs["Metadata"]["LastTagTime"]

    assert docker_engine.image(engine, nomad, default_docker_base()) == tag
    assert engine.client.images.get(tag).attrs["Metadata"]["LastTagTime"] == made
    with pytest.raises(BadInput, match="--docker-base"):
        docker_engine.image(engine, nomad, "Not An Image")


def test_without_an_engine_there_is_one_clear_message(drainproof, tmp_path):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}

    done = drainproof("run", "--backend", "docker", "-n0", env=nowhere)
    examined = drainproof("doctor", "--backend", "docker", env=nowhere)

    assert (done.returncode, done.output.count("no Docker engine answers")) == (4, 1), done.output
    assert (examined.returncode, "docker:   no, no Docker engine" in examined.output) == (3, True)
