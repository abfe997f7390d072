"""What a scenario's author needs between one edit and the next."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from drainproof import cli
from drainproof.commands import track_record
from drainproof.errors import BadInput
from drainproof.judging.known_issues import KnownIssue, Signature
from drainproof.nomad.builds import build
from drainproof.support import places

SCENARIOS = """
import subprocess, pytest
from drainproof import NomadError, promise

@pytest.mark.nomad(clients=1, profile="locked.yaml")
def test_requests(cluster):
    (node,) = cluster.nodes
    assert cluster.request("PUT", "/v1/namespace/new", {"Name": "new"}) is None
    cluster.run("beside.nomad.hcl", namespace="new", count=1).wait_running()
    cluster.request("post", "var/a%2Fb?namespace=new", {"Items": {"password": "hunter2"}})
    assert cluster.request("GET", "var/a/b", namespace="new")["Items"] == {"password": "hunter2"}
    assert cluster.request("GET", "agent/self", on=node)["config"]["Client"]["Enabled"]
    assert cluster.request("GET", "operator/snapshot")[:2] == b"\\x1f\\x8b"
    secret = cluster.request("PUT", "acl/token", {"Type": "client", "Policies": ["none"]})["SecretID"]
    open("secret", "w").write(secret)
    print(secret)
    with pytest.raises(NomadError) as refusal:
        cluster.request("PUT", f"node/{node.id}/evaluate", token=secret)
    assert refusal.value.status == 403
    assert cluster.address.startswith("https://127.0.0.1:")
    listed = subprocess.check_output([cluster.build.path, "node", "status"], env=cluster.environment)
    assert node.name in listed.decode()
    cluster.measure("forbidden", 1)

@pytest.mark.nomad(clients=1)
def test_mine(cluster):
    with promise("my-promise"):
        assert open("in-the-first-folder").read() == "fine"
"""
RULES = """
from drainproof import Violation, rule
from drainproof.history.records import Measurement

@rule("nothing-measured", "nothing is measured")
def nothing_measured(timeline):
    for measurement in timeline.all(Measurement):
        yield Violation("something was measured", [measurement])
"""
KNOWN = f"""
issues:
  - id: OPS-7
    summary: It is so.
    signatures: [{{assertion: my-promise}}]
    shown_by: test_mine.py::test_mine
    red: {build.PINNED}
"""


@pytest.fixture
def mine(tmp_path):
    (folder := tmp_path / "my suite").mkdir()
    files = {"test_mine.py": SCENARIOS, "rules.py": RULES, "known.yaml": KNOWN, "locked.yaml": "acl: true"}
    for name, text in files.items():
        (folder / name).write_text(text)
    shutil.copy(places.JOBS / "service.nomad.hcl", folder / "beside.nomad.hcl")
    (tmp_path / "beside.nomad.hcl").write_text("not this one")
    (tmp_path / "in-the-first-folder").write_text("broken")
    return folder


def test_pdb_stops_at_a_broken_rule_while_requests_still_reach_the_cluster(mine, tmp_path, nomad):
    done = subprocess.run(
        [
            *(sys.executable, "-m", "drainproof", "run", f"{mine}/test_mine.py::test_requests", "--pdb"),
            *(f"--rules={mine}/rules.py", f"--nomad={nomad.path}", "--artifacts=out"),
        ],
        input="p 'it is ' + cluster.read(f'node/{node.id}')['Status']\ncontinue\n",
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    before, _, after = done.stdout.partition("(Pdb)")
    assert "something was measured" in before and "export NOMAD_ADDR=https://" in before, done.stdout
    assert "it is ready" in after and "1 failed" in after, done.stdout
    assert done.returncode == 1
    (history,) = (tmp_path / "out").glob("*/history.jsonl")
    asked = [json.loads(line).get("asked", {}) for line in history.read_text().splitlines()]
    requests = [" ".join(one["arguments"]) for one in asked if one.get("name") == "request"]
    assert requests[:2] == ["PUT /v1/namespace/new", "POST /v1/var/a%2Fb?namespace=new"]
    assert [one["subject"] for one in asked if one.get("name") == "refused"] == requests[-1:]
    kept = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.*"))
    assert (tmp_path / "secret").read_text() not in kept + after
    assert "hunter2" not in history.read_text()


def test_an_own_issue_is_proven_and_its_command_works_from_another_folder(drainproof, mine, tmp_path):
    done = drainproof("track-record", "OPS-7", "--known-issues-file=my suite/known.yaml", "--artifacts=out")

    assert done.returncode == 0, done.output
    assert f"OPS-7  red on {build.PINNED}" in done.stdout
    (result,) = json.loads((tmp_path / "out/results.json").read_text())["results"]
    (tmp_path / "elsewhere").mkdir()
    again = subprocess.run(shlex.split(result["command"]), cwd=tmp_path / "elsewhere", capture_output=True)
    assert again.returncode == 0 and b"1 xfailed" in again.stdout, again.stdout


@pytest.mark.parametrize(
    ("written", "named"),
    [
        ("test_mine.py", "my suite/test_mine.py"),
        ("my suite/test_mine.py::test_mine[a]", "my suite/test_mine.py::test_mine[a]"),
        ("./test_m*.py::test_mine", "my suite/test_m*.py::test_mine"),
        ("e2e/test_force.py::test_it", "e2e/test_force.py::test_it"),
    ],
)
def test_where_an_own_issues_scenario_is_looked_for(mine, tmp_path, monkeypatch, written, named):
    monkeypatch.chdir(tmp_path)
    issue = KnownIssue(id="a", summary="", signatures=(Signature(assertion="it"),), shown_by=written)

    found, files = track_record._locate(issue, mine)

    assert found.shown_by == named
    assert files == [places.SUITES / "test_force.py" if "e2e" in written else mine / "test_mine.py"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("test_mine.py", "test_gone.py", "names test_gone.py, which is not in"), ("red:", "# ", "its `red`")],
)
def test_an_own_issue_that_cannot_be_proven_says_why(mine, capsys, old, new, said):
    (mine / "known.yaml").write_text(KNOWN.replace(old, new))
    assert cli.main(["track-record", "OPS-7", f"--known-issues-file={mine}/known.yaml"]) == 2
    assert said in capsys.readouterr().err


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """Has Nomad 1.0.1 and 1.0.2, and Consul. Clear it to go offline."""
    offered = {("Nomad", "1.0.1"), ("Nomad", "1.0.2"), ("Consul", build.PINNED_CONSUL)}

    def download(version, folder, product, linux):
        if (product, version) not in offered:
            raise BadInput(f"there is no {product} {version}")
        (folder / "it").write_text(f"#!/bin/sh\necho {product} v{version}\n")
        return folder / "it"

    monkeypatch.setenv("DRAINPROOF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("drainproof.nomad.builds.downloads.from_conda_forge", download)
    return offered


def test_what_was_fetched_works_offline(channel, capsys):
    assert cli.main(["fetch", "1.0.1", "v1.0.2"]) == 0
    channel.clear()

    assert capsys.readouterr().out.splitlines() == [build.resolve(v).path for v in ("1.0.1", "1.0.2")]
    assert build.resolve(build.PINNED_CONSUL, "Consul").version == build.PINNED_CONSUL


def test_a_release_that_cannot_be_fetched_does_not_hold_up_the_others(channel, capsys):
    assert cli.main(["fetch", "1.0.9", "1.0.1"]) == 2
    said = capsys.readouterr()
    assert "no Nomad 1.0.9" in said.err and "1.0.1" in said.out


def test_fetch_takes_no_path(channel, capsys):
    assert cli.main(["fetch", "./nomad"]) == 2
    assert "'./nomad' is not a release" in capsys.readouterr().err
