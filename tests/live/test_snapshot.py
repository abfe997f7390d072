"""What is read from a live cluster, and how."""

import io
import json
import os
import sys
from pathlib import Path

import pytest
from estates import job, saved, task
from relay import relay_to
from staging import assert_nowhere

from drainproof import Acl, cli, eventually
from drainproof.live import connection
from drainproof.rehearse import copying
from drainproof.rehearse.snapshot import Snapshot


def secretive(folder):
    template = {"EmbeddedTmpl": "template-hunter2", "DestPath": "local/file"}
    app = task(script="exec sleep 3600 # hunter2", Env={"PASSWORD": "hunter2"}, Templates=[template])
    return saved(folder, job("secretive", 2, tasks=[app], Meta={"password": "hunter2"}, Namespace="shop"))


def test_it_sends_only_gets_under_the_shipped_policy_and_keeps_no_secret(start, drainproof, tmp_path):
    cluster = start(clients=2, profile="secure")
    cluster.cli("namespace", "apply", "shop").check()
    cluster.run(secretive(tmp_path)).wait_healthy()
    token, out = Acl(cluster).token(copying.POLICY.read_text()).secret, tmp_path / "out"

    with relay_to(cluster._backend.endpoint()) as relay:
        taken = drainproof(
            "snapshot", out / "fleet.json", env={"NOMAD_ADDR": relay.address, "NOMAD_TOKEN": token}
        )
    done = drainproof("rehearse", "--from", out / "fleet.json", "--artifacts", out, "--json")

    assert (taken.returncode, done.returncode) == (0, 0), taken.output + done.output
    assert {request.method for request in relay.requests} == {"GET"}
    (group,) = json.loads(done.stdout)["groups"]
    assert (group["namespace"], group["count"], group["fewest_running"]) == ("shop", 2, 1)
    for secret in "hunter2", token:
        assert_nowhere(secret, out, taken.output + done.output)


def test_a_token_that_sees_only_a_part_is_never_told_safe(start, drainproof, tmp_path):
    cluster = start(clients=2, profile="secure")
    cluster.cli("namespace", "apply", "shop").check()
    cluster.run(saved(tmp_path, job("single", Namespace="shop"))).wait_healthy()
    narrow = Acl(cluster).token(copying.POLICY.read_text().replace('"*"', '"default"'))

    address = cluster._backend.endpoint().address
    done = drainproof("rehearse", "--from", address, "--json", env={"NOMAD_TOKEN": narrow.secret})

    assert done.returncode == 3, done.output
    assert "may not see every namespace" in json.loads(done.stdout)["not_modelled"][0]


def test_a_deployment_under_way_makes_it_inconclusive(start, drainproof):
    cluster = start(clients=2)
    rolling = cluster.run("custom", groups={"app": {"count": 2, "canary": 1}})
    rolling.wait_healthy()
    rolling.update(release=2)
    eventually(lambda: len(rolling.running()) == 3)

    done = drainproof("rehearse", "--from", cluster._backend.endpoint().address)

    assert done.returncode == 3, done.output
    assert "its deployment is running" in done.stdout


def test_the_twin_runs_the_sources_version(start, drainproof, tmp_path):
    cluster = start("1.5.0", clients=2)
    cluster.run("stubborn", kill_timeout="8s").wait_healthy()
    assert drainproof("snapshot", "fleet.json").returncode == 0

    done = drainproof("rehearse", "--from", "fleet.json")

    assert Snapshot.load(tmp_path / "fleet.json").nomad_version == "1.5.0"
    assert "on Nomad 1.5.0" in done.stdout
    assert "known issue 14348" in done.stdout


SAMPLE = Path(__file__).parent.parent / "samples/snapshot-v1.json"


@pytest.mark.parametrize("name", ["web.nomad", "results.json", "folder", "pipe", "link", "web.nomad/below"])
def test_it_refuses_to_replace_anything_else_before_it_connects(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(connection, "connect", lambda *_: pytest.fail("it connected"))
    (tmp_path / "web.nomad").write_text('job "web" {}')
    (tmp_path / "results.json").write_text('{"version": 1}')
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("web.nomad")
    os.mkfifo(tmp_path / "pipe")

    assert cli.main(["snapshot", str(tmp_path / name)]) == 2
    assert name in capsys.readouterr().err
    assert (tmp_path / "web.nomad").read_text() == 'job "web" {}'


@pytest.mark.parametrize("before", ["", '{"nodes": [], "taken_at": 1, "version": 99}'])
def test_it_replaces_a_snapshot_with_a_private_file(tmp_path, before):
    (tmp_path / "monday.json").write_text(before)
    (tmp_path / "latest.json").symlink_to("monday.json")

    Snapshot.load(SAMPLE).save(tmp_path / "latest.json")

    assert Snapshot.load(tmp_path / "monday.json") == Snapshot.load(SAMPLE)
    assert (tmp_path / "monday.json").stat().st_mode & 0o777 == 0o600


def test_it_goes_through_a_pipe(start, drainproof, tmp_path, monkeypatch, capsys):
    start(clients=2).run(saved(tmp_path, job("single"))).wait_healthy()
    monkeypatch.chdir(tmp_path)

    taken = drainproof("snapshot", "-")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(taken.stdout.encode())))

    assert cli.main(["rehearse", "--from", "-"]) == 1
    assert "single" in capsys.readouterr().out
    assert "1 job(s)" in taken.stderr
    assert not (tmp_path / "-").exists()
