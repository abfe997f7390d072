"""Where drainproof runs: in containers, beside a real client, and off Linux."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from drainproof.backends.housekeeping import cgroups, host, isolation, limits, sweep
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.backends.settings import Settings, default_docker_base
from drainproof.errors import BadInput
from drainproof.history import journal
from drainproof.nomad.builds import build
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.plugin import launch
from drainproof.support import places

GIB = 2**30


@pytest.fixture
def own_cgroups():
    """A name for cgroups of the test's own. They go afterwards, with all that is in them."""
    name = f"drainproof-test-{os.urandom(4).hex()}"
    trees = isolation.places_for(name)
    if not trees or not all(os.access(tree.parent, os.W_OK) for tree in trees):
        pytest.skip("needs root, and cgroups that it can write to")
    yield name
    sweep.kill(lambda: sweep.inside(trees), trees)
    assert cgroups.remove(trees) == []


def test_a_real_clients_cgroups_stay_as_they_are(own_cgroups, tmp_path, nomad):
    script = Path(__file__).with_name("beside_a_client.py")
    with (tmp_path / "out").open("w") as out:  # not a pipe, which the stand-in's task would hold open
        subprocess.run(
            [sys.executable, script, own_cgroups], cwd=tmp_path, stdout=out, timeout=300, check=True
        )

    seen = json.loads((tmp_path / "out").read_text())
    assert seen["changes"] == {"kept or killed": [], "cleaned": []}
    assert (seen["statuses"], seen["clusters"]) == ([0, 0, 0], [2, 0])


def test_root_needs_no_flag_where_cgroups_are_read_only(own_cgroups, nomad):
    steps = [["mount", "-o", "remount,bind,ro", str(top)] for top, _, _ in cgroups.hierarchies()]
    steps.append([sys.executable, "-P", "-m", "drainproof", "doctor", "--nomad", nomad.path, "--driver=exec"])

    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", "\n".join(map(shlex.join, steps))], capture_output=True, text=True
    )

    # It learns that from a cluster that has started.
    assert (
        "cannot run exec tasks: it needs root and cgroups on Linux, but agents run as nobody" in done.stdout
    )


def test_root_that_cannot_hide_writable_cgroups_starts_no_agent(own_cgroups, nomad, state_dir):
    command = ["setpriv", "--bounding-set=-sys_admin", sys.executable, "-P", "-m", "drainproof", "doctor"]

    done = subprocess.run([*command, "--nomad", nomad.path], capture_output=True, text=True)

    assert (done.returncode, "would change this machine's cgroups" in done.stdout) == (3, True), done.stdout
    assert list(state_dir.iterdir()) == []


IN_A_CONTAINER = """
python=$1; cd /root
$python -m drainproof doctor --nomad ./nomad
$python -m drainproof run --nomad ./nomad -m core
$python -m drainproof run --nomad ./nomad -m core e2e/test_keep_ineligible.py --keep
$python -m drainproof clean
echo "agents left: $(cat /proc/[0-9]*/comm | grep -c nomad)"
"""


def test_the_core_suites_pass_as_root_in_a_small_unprivileged_container(engine, nomad):
    system = [Path(name) for name in ("/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix)]
    system += Path(os.path.realpath(sys.executable)).parents[1:2]
    folders = {str(path): str(path) for path in system if path.exists()}
    folders |= {str(places.BUNDLE): "/root/checkout", nomad.path: "/root/nomad"}
    container = engine.client.containers.run(
        default_docker_base(),
        ["sh", "-c", IN_A_CONTAINER, "-", sys.executable],
        volumes=[f"{outside}:{inside}:ro" for outside, inside in folders.items()],
        tmpfs={"/root": "mode=0700,exec"},
        environment={"HOME": "/root", "PYTHONPATH": "/root/checkout/src", "PYTHONPYCACHEPREFIX": "/tmp/pyc"},
        nano_cpus=10**9,
        mem_limit=2 * GIB,
        network_mode="none",
        init=True,
        detach=True,
    )
    try:
        container.wait(timeout=600)
        said = container.logs().decode()
    finally:
        container.remove(force=True)

    assert "limits:   1 core(s) and 1.9 GiB" in said.replace("2.0 GiB", "1.9 GiB"), said
    assert "agents run as nobody" in said, said
    assert "6 passed, 0 failed, 0 known, 0 skipped, 0 inconclusive" in said, said
    assert "Cleaned up the local cluster" in said, said
    assert "agents left: 0" in said, said


V1 = {
    "cpu,cpuacct/pod/cpu.cfs_quota_us": "50000",
    "cpu,cpuacct/pod/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/pod/job/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/pod/job/cpu.cfs_period_us": "100000",
    "memory/pod/memory.limit_in_bytes": str(GIB),
    "memory/pod/memory.stat": f"total_cache {GIB // 2}\ntotal_rss {GIB // 8}",
    "memory/pod/job/memory.limit_in_bytes": "9223372036854771712",
}
V2 = {
    "all/pod/cpu.max": "50000 100000",
    "all/pod/job/cpu.max": "max 100000",
    "all/pod/memory.max": str(GIB),
    "all/pod/memory.stat": f"anon {GIB // 8}\nfile {GIB // 2}",
    "all/pod/job/memory.max": "max",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_workers_follow_the_limits_of_a_pod(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    found = [cgroups.Hierarchy(top, "", top / "pod/job") for top in tmp_path.iterdir()]
    monkeypatch.setattr(cgroups, "hierarchies", lambda: found)

    assert (limits.cores(), limits.free_memory()) == (0.5, GIB * 7 // 8)
    assert launch.workers_for([8] * 100) == 2
    monkeypatch.setattr(launch, "BYTES_PER_SCENARIO", 1)
    assert launch.workers_for([8] * 100) == launch.SCENARIOS_PER_CORE // 2


def test_a_ledger_cannot_have_another_cgroup_emptied(drainproof, tmp_path):
    (tmp_path / "nomad").mkdir()
    Ledger.create(
        "local", path=str(tmp_path / "drainproof-0123"), cgroups=[str(tmp_path / "nomad")]
    ).release()

    done = drainproof("clean")

    assert (done.returncode, (tmp_path / "nomad").exists()) == (2, True)
    assert "not a cluster's cgroup" in done.output


def test_of_the_cgroups_that_version_1_shared_only_its_tasks_go(tmp_path, monkeypatch):
    from drainproof.backends.local import backend as local

    ours, theirs = (f"{digit * 8}-2222-3333-4444-555555555555" for digit in "12")
    (tmp_path / "drainproof-0123/client-1/alloc" / ours).mkdir(parents=True)
    for allocation in ours, theirs:
        (tmp_path / f"cgroup/memory/nomad/{allocation}.app").mkdir(parents=True)
    (tmp_path / "ledger").write_text(json.dumps({"version": 1, "path": f"{tmp_path}/drainproof-0123"}) + "\n")
    monkeypatch.setattr(cgroups, "TOP", tmp_path / "cgroup")
    monkeypatch.setattr(host, "LINUX", False)  # so that this process stays root

    local.undo(Ledger(tmp_path / "ledger", -1))

    assert [group.name for group in tmp_path.glob("cgroup/memory/nomad/*")] == [f"{theirs}.app"]


def test_notes_have_fractions_of_a_second_where_date_has_none(nomad, tmp_path):
    (tmp_path / "date").write_text("#!/bin/sh\necho 1700000000.N\n")
    (tmp_path / "date").chmod(0o755)
    task = next(JobSpec.parse(nomad.path, places.JOBS / "batch.nomad.hcl", {"seconds": 0}).tasks())
    env = {"PATH": f"{tmp_path}:{os.defpath}", "NOMAD_ALLOC_DIR": ".", "NOMAD_ALLOC_ID": "a"}

    subprocess.check_call(
        ["/bin/sh", *task["Config"]["args"]], cwd=tmp_path, env=env | {"NOMAD_TASK_NAME": "t"} | task["Env"]
    )

    assert [note.what for note in journal.notes((tmp_path / "journal").read_text())] == ["start", "exit"]


def test_off_linux_the_binary_for_containers_is_not_run_here(engine, nomad, tmp_path, monkeypatch):
    (tmp_path / "nomad").symlink_to(nomad.path)
    monkeypatch.setattr(host, "LINUX", False)
    monkeypatch.setattr(build, "Popen", None)
    monkeypatch.setattr("drainproof.backends.docker.docker_engine.nearest_to", lambda _: build.PINNED)
    settings = Settings(backend="docker")

    found = settings.resolve(str(tmp_path / "nomad"))

    assert found == build.Build(str(tmp_path / "nomad"), nomad.version, nomad.path, nomad.sha256)
    with pytest.raises(BadInput, match="cannot run in a container"):
        settings.resolve(__file__)
