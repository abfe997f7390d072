"""What is read from a live cluster, and how."""

import json

from estates import job, saved, task
from relay import relay_to
from staging import assert_nowhere

from drainproof import Acl, eventually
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
