"""The machine's other users cannot get into a cluster, unless its profile says so."""

import os
import stat
from contextlib import closing

import psutil
import pytest
from stranger import doors_of, gets_through

from drainproof.backends import credentials
from drainproof.backends.profile import Profile
from drainproof.backends.settings import Settings
from drainproof.rehearse.twin import Twin
from drainproof.running.trial import Trial
from drainproof.scenario.needs import Needs
from drainproof.support import redaction


@pytest.fixture
def trial(nomad, tmp_path):
    def make(run, scenario=None):
        settings = Settings(profile=Profile.load(run))
        return closing(Trial("test", settings, nomad, Needs(clients=1, profile=scenario), tmp_path))

    return make


def assert_closed(backend):
    doors, folder = doors_of(backend), backend.shared_folder()
    processes = psutil.Process(backend._keeper.pid).children(recursive=True)
    listening = {s.laddr.port for p in processes for s in p.net_connections("tcp") if s.status == "LISTEN"}
    assert listening == {port for _, _, port in doors}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    if os.geteuid() == 0:
        doors += [("file", str(path)) for path in (folder, *folder.rglob("*"))]
    assert gets_through(doors) == []


@pytest.mark.parametrize("profile", ["default", "dev", "consul"])
def test_a_stranger_finds_every_door_shut_and_no_key_among_the_artifacts(trial, profile, tmp_path):
    with trial(profile) as running:
        cluster = running.start()
        assert_closed(running._backend)

        keys = cluster.cli("operator", "gossip", "keyring", "list").check()
        own = (running._backend.shared_folder() / "agent.pem").read_text()
        running.finish(None)

    saved = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "<redacted>" in keys
    assert [secret for secret in (credentials.gossip_key(), own.splitlines()[-3]) if secret in saved] == []


def test_a_stranger_cannot_read_the_twin(nomad):
    twin = Twin(nomad)
    try:
        twin.open()
        assert_closed(twin)
    finally:
        twin.close(keep=False)


def test_an_open_cluster_lets_the_same_stranger_in(trial):
    with trial("open", "consul") as running:
        running.start()
        doors = doors_of(running._backend)

        assert gets_through(doors) == doors


@pytest.mark.parametrize(
    ("one", "other", "closed"),
    [("default", "ha", True), ("open", "ha", False), ("open", "secure", True), ("csi-acl", "default", True)],
)
def test_only_a_profile_that_asks_for_it_opens_a_cluster(one, other, closed):
    one, other = Profile.load(one), Profile.load(other)

    assert (one.plus(other).closed, other.plus(one).closed) == (closed, closed)


def test_one_more_cluster_brings_no_more_secrets_to_redact(trial):
    counts = []
    for _ in range(2):
        with trial("secure") as running:
            assert running.start().nodes[0].eligible
        counts.append(len(redaction._secrets))

    assert counts[0] == counts[1]
