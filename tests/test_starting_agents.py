"""Starting real agents when something is in the way."""

import math
import socket
import time
from contextlib import ExitStack, closing

import pytest

from drainproof import Inconclusive, eventually
from drainproof.backends.local import backend, ports
from drainproof.backends.profile import Profile
from drainproof.backends.settings import Settings
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs


@pytest.fixture
def trial(nomad, tmp_path):
    def make(**profile):
        settings = Settings(profile=Profile(**{"clients": 1} | profile))
        return closing(Trial("test", settings, nomad, Needs(), tmp_path))

    return make


def test_blocks_of_ports_are_disjoint_and_skip_a_port_in_use(monkeypatch):
    with ExitStack() as held:
        with ExitStack() as briefly:
            first, second = ports.claim(briefly), ports.claim(briefly)
            monkeypatch.setattr(ports, "_STARTS", range(first.start - 1, first.start))
            with pytest.raises(Inconclusive, match="no free ports"):
                ports.claim(held)
            held.enter_context(socket.create_server(("127.0.0.1", first[5])))
        with pytest.raises(Inconclusive, match="no free ports"):
            ports.claim(held)
    assert not set(first) & set(second)


@pytest.mark.parametrize(("agent", "port"), [(0, 1), (1, 0)], ids=["server-rpc", "client-http"])
def test_a_port_that_is_taken_at_the_last_moment_is_replaced(trial, monkeypatch, agent, port):
    blocks, claim = [], ports.claim
    with ExitStack() as squatters:

        def claim_and_lose(held):
            blocks.append(claim(held))
            if len(blocks) == agent + 1:
                squatters.enter_context(socket.create_server(("127.0.0.1", blocks[-1][port])))
            return blocks[-1]

        monkeypatch.setattr(ports, "claim", claim_and_lose)
        with trial() as running:
            assert [node.status for node in running.start().nodes] == ["ready"]
    assert len(blocks) > 2


def test_an_agent_that_dies_at_start_shows_its_last_lines(trial, state_dir):
    with trial(client_config={"no_such_setting": 1}) as running, pytest.raises(Inconclusive) as raised:
        running.start()

    assert "client-1 did not start: exit status 1" in str(raised.value)
    assert "no_such_setting" in str(raised.value)
    assert list(state_dir.iterdir()) == []


def test_a_dev_agent_is_joined_by_a_client_and_settings_stay_as_written(trial):
    odd = 'a "quoted" ${text} \\ with\nlines, and é'
    client = {"meta": {"odd": odd}, "gc_disk_usage_threshold": 99.5}
    with trial(dev=True, clients=2, client_config={"client": client}) as running:
        cluster = running.start()

        assert [server.name for server in cluster.servers] == ["client-1"]
        for node in cluster.nodes:
            shown = cluster.cli("node", "status", "-t", "{{.Meta.odd}}", node.id).check()
            assert shown.strip() == odd


def test_a_lone_server_is_told_to_elect_itself_only_while_it_cannot_be_the_leader(trial):
    with trial() as made:
        (server,) = made.start().servers
        rpc = made._backend.rpc_to(server.name)

        def elections():
            return server.log().count("entering candidate state")

        rpc.call_election(before=time.monotonic())
        assert elections() == 1

        rpc.call_election(before=math.inf)
        eventually(lambda: elections() == 2)


def test_a_client_that_is_spared_lsb_release_knows_its_system_as_well(trial, monkeypatch):
    def system():
        with trial() as running:
            node = running.start().nodes[0]
            attributes = running._backend.api.http.get("node", node.id)["Attributes"]
        return attributes["os.name"], attributes.get("os.version")

    spared = system()
    monkeypatch.setattr(backend, "_spare_lsb_release", lambda _: {})

    assert spared == system()
