"""However a run ends, nothing of its cluster stays: no process, mount, cgroup, folder or ledger."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from drainproof import eventually
from drainproof.backends.housekeeping import isolation
from drainproof.rehearse.twin import Twin

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere clean-up is a best effort")

SCENARIO = """
import json, pathlib, pytest
from drainproof import eventually

@pytest.mark.nomad(clients=1)
def test_waits_for_its_cue(cluster):
    (allocation,) = cluster.run("stubborn", kill_timeout="30s").wait_running()
    pathlib.Path("up").write_text(json.dumps(allocation.id))
    eventually(pathlib.Path("cue").exists, timeout=120)
    assert pathlib.Path("cue").read_text() == "pass"
"""


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Run:
    """A run whose one scenario has a task up that ignores signals, and waits for a cue."""

    def __init__(self, folder, state_dir, command, env):
        self.folder, self.state_dir = folder, state_dir
        (folder / "test_it.py").write_text(SCENARIO)
        with (folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *command, "test_it.py", "--artifacts=artifacts"],
                cwd=folder,
                env=os.environ | env,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(
                    signal.SIGINT, signal.SIG_DFL
                ),  # a background job ignores it
            )

    def wait_up(self):
        def is_up():
            if self.process.poll() is not None:
                pytest.fail(self.output)
            return (self.folder / "up").exists() and (self.folder / "up").read_text()

        eventually(is_up, timeout=120)
        self.family = psutil.Process(self.process.pid).children(recursive=True)
        (ledger,) = self.state_dir.glob("*.jsonl")
        self.cluster = Path(json.loads(ledger.read_text().splitlines()[0])["path"])
        assert len(self.named("agent")) == 2
        assert self.cluster.is_dir()
        self.cgroups = isolation.places_for(self.cluster.name)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def named(self, word):
        found = []
        for process in self.family:
            with suppress(psutil.NoSuchProcess):
                found += [process] * (word in process.cmdline())
        return found

    def finish(self, cue="pass"):
        (self.folder / "draft").write_text(cue)
        (self.folder / "draft").rename(self.folder / "cue")
        return self.process.wait(120)

    def leftovers(self):
        return [
            *filter(lives, self.family),
            *(line for line in Path("/proc/mounts").read_text().splitlines() if str(self.cluster) in line),
            *filter(Path.exists, [self.cluster, *self.cgroups]),
            *self.state_dir.iterdir(),
        ]

    def wait_gone(self):
        def nothing_is_left():
            assert self.leftovers() == []
            return True

        eventually(nothing_is_left, timeout=60)


@pytest.fixture
def start(tmp_path, state_dir, nomad, drainproof):
    runs = []

    def start(*arguments, command=("drainproof", "run"), env=None):
        runs.append(Run(tmp_path, state_dir, [*command, f"--nomad={nomad.path}", *arguments], env or {}))
        runs[-1].wait_up()
        return runs[-1]

    yield start
    for run in runs:
        run.process.kill()
        run.process.wait()
    if any(state_dir.iterdir()):
        drainproof("clean")


@pytest.mark.parametrize(("cue", "status"), [("pass", 0), ("fail", 1)])
def test_nothing_is_left_when_the_command_returns(start, cue, status):
    run = start()

    assert run.finish(cue) == status, run.output

    assert run.leftovers() == []
    (history,) = run.folder.glob("artifacts/*/history.jsonl")
    assert {log.name for log in history.parent.glob("*.log")} == {"server-1.log", "client-1.log"}


@pytest.mark.parametrize(
    ("name", "send", "workers"),
    [
        ("SIGINT", os.killpg, 0),
        ("SIGINT", os.killpg, 2),
        ("SIGTERM", os.kill, 0),
        ("SIGTERM", os.kill, 2),
        ("SIGKILL", os.kill, 0),
        ("SIGKILL", os.kill, 2),
        ("SIGKILL", os.killpg, 2),
    ],
)
def test_nothing_is_left_after_a_signal(start, name, send, workers):
    run = start(f"-n{workers}")

    send(run.process.pid, signal.Signals[name])

    status = run.process.wait(60)
    run.wait_gone()
    if name != "SIGKILL":
        assert status == pytest.ExitCode.INTERRUPTED, run.output
        (history,) = run.folder.glob("artifacts/*/history.jsonl")
        assert "the run was interrupted" in history.read_text()


def test_nothing_is_left_after_plain_pytest_is_killed(start):
    run = start("-n1", command=["pytest"])

    run.process.kill()

    run.wait_gone()


@pytest.mark.parametrize(("arguments", "env"), [(["--keep"], {}), (["-n1"], {"NOMAD_TEST_SKIPCLEANUP": "1"})])
def test_a_kept_cluster_can_be_reached_until_it_is_cleaned(start, drainproof, arguments, env):
    run = start(*arguments, env=env)
    assert run.finish() == 0, run.output

    printed = re.findall(r"^  (export NOMAD_.*|.* node status)$", run.output, re.M)
    assert re.search(r"client-1 .* ready", subprocess.check_output("\n".join(printed), shell=True, text=True))

    cleaned = drainproof("clean")
    assert (cleaned.returncode, run.leftovers()) == (0, [])
    assert str(run.cluster) in cleaned.stdout


def test_a_killed_keeper_is_reported_and_its_cluster_can_be_cleaned(start, drainproof):
    run = start()
    (keeper,) = run.named("drainproof.backends.housekeeping.keeper")

    keeper.kill()

    assert run.finish() == pytest.ExitCode.TESTS_FAILED, run.output
    assert "drainproof clean" in run.output
    assert "1 inconclusive" in run.output
    assert drainproof("clean").returncode == 0
    assert run.leftovers() == []


def test_a_live_run_keeps_to_itself_and_clean_leaves_it_alone(start, drainproof, decoy):
    variables = ("NOMAD_ADDR", "CONSUL_HTTP_ADDR", "VAULT_ADDR", "http_proxy", "HTTP_PROXY", "ALL_PROXY")
    ambient = dict.fromkeys(variables, f"http://127.0.0.1:{decoy.getsockname()[1]}")
    ambient |= {"NOMAD_TOKEN": "ambient", "NOMAD_NAMESPACE": "ambient", "NOMAD_REGION": "ambient"}
    run = start(env=ambient | {"no_proxy": "", "NO_PROXY": ""})

    for agent in run.named("agent"):
        assert not ambient.keys() & agent.environ().keys()
        sockets = agent.net_connections("inet")
        assert {address.ip for s in sockets for address in (s.laddr, s.raddr) if address} == {"127.0.0.1"}
    assert drainproof("clean").stdout == "Nothing to clean.\n"

    assert run.finish() == 0, run.output
    with pytest.raises(BlockingIOError):
        decoy.accept()


@pytest.fixture
def decoy():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def test_doctor_tries_a_cluster_and_leaves_nothing(drainproof, nomad, state_dir, tmp_path):
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    (tmp_path / "df").symlink_to(shutil.which("df"))  # all that a client needs on PATH
    no_consul = {"DRAINPROOF_CACHE_DIR": str(tmp_path / "cache"), "PATH": str(tmp_path)}

    done = drainproof("doctor", "--nomad", nomad.path, env=no_engine | no_consul)

    assert done.returncode == 0, done.output
    assert re.search(r"^local: +yes", done.stdout, re.M)
    assert nomad.sha256 in done.stdout
    assert re.search(r"^drivers: +raw_exec", done.stdout, re.M)
    assert re.search(r"^consul: +not tried, since that would download it", done.stdout, re.M)
    assert list((tmp_path / "cache").iterdir()) == []
    assert list(state_dir.iterdir()) == []


FIRST_SCAN_MISSES = """
import subprocess, psutil
from drainproof.backends.housekeeping import sweep

task = psutil.Process(subprocess.Popen(["sleep", "20"]).pid)
scans, usual = iter([[]]), psutil.Process.children
psutil.Process.children = lambda *given, **named: next(scans, usual(*given, **named))
sweep.kill(sweep.descendants)
print("left" if task.is_running() and task.status() != psutil.STATUS_ZOMBIE else "gone")
"""


def test_a_process_that_one_scan_misses_is_still_ended(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", FIRST_SCAN_MISSES], cwd=tmp_path, text=True)

    assert said.strip() == "gone"


def test_one_keeper_removes_one_cluster_after_another_and_a_dead_one_is_not_used_again(nomad, state_dir):
    def keeper_of_a_cluster():
        twin = Twin(nomad)
        twin.open()
        keeper = psutil.Process(twin._keeper.pid)
        agents, folder = keeper.children(), twin.shared_folder()
        twin.close(keep=False)
        assert agents
        assert not [*filter(lives, agents), *state_dir.iterdir()]
        assert not any(map(Path.exists, [folder, *isolation.places_for(folder.name)]))
        return keeper

    first = keeper_of_a_cluster()
    assert keeper_of_a_cluster() == first

    first.kill()
    eventually(lambda: not lives(first))
    assert keeper_of_a_cluster() != first
