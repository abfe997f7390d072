"""One scenario never takes the run down, or leaks a token, and what went wrong in it is kept."""

import os
import subprocess
import sys

import pytest

from drainproof.judging.results import Run
from drainproof.support import redaction

SCENARIOS = r"""
import pytest
from drainproof import Acl, promise
pytestmark = pytest.mark.nomad(clients=1)

def test_nan(cluster):
    cluster.measure("x", float("nan"))

def test_surrogate(cluster):
    cluster.measure("\udc80", 1)
    print("\udc80")
    assert False, "a lone \udc80"

def test_subtest(cluster, subtests):
    with subtests.test():
        pass
    with subtests.test(), promise("in-a-subtest"):
        assert False
    cluster.nodes[0].drain().wait_complete()

@pytest.mark.nomad(profile="secure")
def test_token(cluster):
    secret = Acl(cluster).token('node { policy = "read" }').secret
    open("secret", "w").write(secret)
    assert secret == "something else that is long"

@pytest.mark.nomad(exercises="max-paralel")
def test_no_such_rule(cluster): pass

@pytest.mark.nomad(exercises="max-parallel")
def test_unexercised(cluster): pass

@pytest.mark.slow
def test_idle(cluster):
    cluster.run("talkative").wait_healthy()
    from drainproof import eventually
    eventually(lambda: any(cluster.read_files(cluster.nodes[0].allocations()[0], "alloc/logs").values()))
"""


def test_each_mishap_stays_with_its_scenario(drainproof, tmp_path, nomad):
    (tmp_path / "test_mine.py").write_text(SCENARIOS)
    done = drainproof("run", "test_mine.py", "--nomad", nomad.path, "--artifacts", "out", "-n", "3")

    results = {r.scenario.partition("::test_")[2]: r for r in Run.load(tmp_path / "out").results}
    assert {name: result.judgement.outcome for name, result in results.items()} == {
        "nan": "inconclusive",
        "surrogate": "failed",
        "subtest": "failed",
        "token": "failed",
        "no_such_rule": "inconclusive",
        "unexercised": "inconclusive",
        "idle": "passed",
    }
    assert results["subtest"].judgement.verdicts["drain-finishes"] == "held"  # judged whole, and once
    assert "did you mean 'max-parallel'" in done.output
    assert "test_idle passed, but no drain came to an end in it" in done.output

    secret = (tmp_path / "secret").read_text()
    saved = done.output + "".join(p.read_text() for p in (tmp_path / "out").rglob("*") if p.is_file())
    assert [part for part in (secret[:10], secret[-10:]) if part in saved] == []

    (tail,) = (tmp_path / "out" / results["idle"].folder).glob("task-*-app.stdout.log")
    assert tail.read_text() == "release 1\n"
    assert f'/{tail.name}"' in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("marker", "meant"), [("nomda(clients=3)", "nomad"), ("cluster(clients=3)", "nomad"), ("optin", "opt_in")]
)
def test_a_mistyped_marker_is_refused(drainproof, tmp_path, nomad, marker, meant):
    (tmp_path / "test_mine.py").write_text(f"import pytest\n@pytest.mark.{marker}\ndef test(cluster): pass")
    done = drainproof("run", "test_mine.py", "--nomad", nomad.path)
    assert (done.returncode, f"did you mean '{meant}'" in done.output) == (4, True)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small file system")
def test_a_full_disk_makes_scenarios_inconclusive(tmp_path, nomad):
    (tmp_path / "test_mine.py").write_text("def test_one(cluster): pass\ndef test_two(cluster): pass")
    (tmp_path / "out").mkdir()
    script = 'mount -t tmpfs -o size=4k none out && head -c 4096 /dev/zero >out/filler && exec "$@"'
    run = [
        sys.executable,
        "-m",
        "drainproof",
        "run",
        "test_mine.py",
        f"--nomad={nomad.path}",
        "--artifacts=out",
    ]
    done = subprocess.run(
        ["unshare", "-m", "sh", "-c", script, "sh", *run], cwd=tmp_path, capture_output=True, text=True
    )

    output = done.stdout + done.stderr
    assert done.returncode == 1, output
    assert "0 passed, 0 failed, 0 known, 0 skipped, 2 inconclusive" in output
    assert "No space left on device" in output
    assert "Traceback" not in output


TOKEN = "5f1c9a7e-3b2d-4c8e-9d6f-a1b2c3d4e5f6"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"'{TOKEN[:12]}...{TOKEN[-13:]}'", "'<redacted>...<redacted>'"),
        (f"{TOKEN[3:11]} {TOKEN[3:10]}", f"<redacted> {TOKEN[3:10]}"),
        (f"{TOKEN}{TOKEN}", "<redacted><redacted>"),
    ],
)
def test_a_part_of_a_token_is_hidden_too(monkeypatch, text, shown):
    monkeypatch.setattr(redaction, "_secrets", {TOKEN})
    assert redaction.scrub(text) == shown
