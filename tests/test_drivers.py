"""`--driver`: every task runs under it and is heard, or the run says why not."""

import os

import pytest
from staging import staging

from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.settings import Settings
from drainproof.errors import BadInput
from drainproof.judging.results import Run

SCENARIOS = """
import os, pytest

@pytest.mark.nomad(clients=1, exercises="kill-timeout")
def test_killed(cluster):
    left = cluster.run("system")  # for the keeper to remove
    job = cluster.run("stubborn", kill_timeout="1s")
    (old,), _ = job.wait_healthy(), left.wait_running()
    (task,) = cluster.read(f"job/{job.id}")["TaskGroups"][0]["Tasks"]
    assert task["Driver"] == os.environ["EXPECTED"]

    cluster.nodes[0].drain(ignore_system=True).wait_complete()

    assert cluster.life_of(old).task.noted("signal") and cluster.life_of(old).task.killed
    open("left", "w").write(left.running()[0].id)

@pytest.mark.nomad(needs=["loopback"])
def test_needs_this_machine(cluster):
    pass
"""


@pytest.fixture
def run_under(drainproof, tmp_path, nomad):
    def run(driver):
        (tmp_path / "test_it.py").write_text(SCENARIOS)
        options = "-n0", "--driver", driver.upper(), "--nomad", nomad.path, "--artifacts", "out"
        done = drainproof("run", "test_it.py", *options, env={"EXPECTED": driver})

        assert "1 passed, 0 failed, 0 known, 1 skipped, 0 inconclusive" in done.output, done.output
        for result in Run.load(tmp_path / "out").results:
            assert (result.setup, f"--driver={driver}" in result.command) == (f"{driver} tasks", True)

    return run


@pytest.mark.skipif(os.geteuid() != 0, reason="exec needs root")
def test_exec_tasks_are_heard(run_under):
    run_under("exec")


def test_docker_tasks_are_heard_and_removed(run_under, engine, tmp_path):
    run_under("docker")

    # By Nomad's own label. The task was running when the scenario ended.
    left = {"label": f"com.hashicorp.nomad.alloc_id={(tmp_path / 'left').read_text()}"}
    assert engine.client.api.containers(all=True, filters=left) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--driver=docker"], "cannot run docker tasks: no Docker engine answers"),
        (["--driver=exec", "--backend=docker"], "--driver exec needs --backend local"),
        (["--driver=exce"], "did you mean 'exec'"),
    ],
)
def test_a_driver_that_cannot_run_is_refused_once(drainproof, tmp_path, arguments, message):
    nowhere = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}

    done = drainproof("run", "e2e/test_force.py", "-n0", *arguments, env=nowhere)

    assert (done.returncode, done.output.count(message)) == (4, 1), done.output


def test_an_attached_cluster_must_have_the_driver(nomad):
    with staging(nomad, clients=1, secure=False) as cluster:
        attachment = Attachment.of(cluster.address, ["name=client-1"], False)
        Settings(attachment=attachment, driver="raw_exec").check([nomad])
        with pytest.raises(BadInput, match="client-1 cannot run such tasks"):
            Settings(attachment=attachment, driver="docker").check([nomad])
