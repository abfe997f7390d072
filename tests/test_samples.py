"""What a release stored must still open. The other samples are opened beside their own formats' tests."""

from pathlib import Path

from drainproof.backends.profile import Profile
from drainproof.gate.policy import Excuse, Policy
from drainproof.judging.results import Run
from drainproof.rehearse.snapshot import Snapshot

SAMPLES = Path(__file__).parent / "samples"


def test_a_profile_of_version_1():
    assert Profile.load(str(SAMPLES / "profile-v1.yaml")) == Profile(
        servers=3,
        clients=4,
        acl=True,
        tls=True,
        drivers=("raw_exec", "exec"),
        server_config={"server": {"num_schedulers": 2}},
        client_config={"client": {"max_kill_timeout": "45s"}},
    )


def test_a_gate_policy_of_version_1():
    assert Policy.load(SAMPLES / "gate-policy-v1.yaml") == Policy(
        version=1,
        required=("*", "e2e/test_upgrade.py"),
        optional=("e2e/test_scale.py",),
        may_skip=(Excuse(scenario="e2e/test_client_faults.py", reason="*--backend docker"),),
        notable_factor=3,
        notable_seconds=5,
    )


def test_a_snapshot_of_version_2():
    snapshot = Snapshot.load(SAMPLES / "snapshot-v2.json")

    assert [idle.job.ID for idle in snapshot.idle] == ["backup"]
    assert snapshot.jobs[0].TaskGroups[0].has_checks
    assert [placed.pace.checks > 0 for placed in snapshot.allocations] == [True, True]


def test_results_of_version_3():
    (result,) = Run.load(SAMPLES / "run-v3").results

    assert result.figures.groups[0].fewest_serving is not None


def test_a_local_ledger_of_version_1(drainproof, state_dir, tmp_path):
    (tmp_path / "drainproof-0123abcd" / "client-1").mkdir(parents=True)
    ledger = (SAMPLES / "ledger-local-v1.jsonl").read_text().replace("FOLDER", str(tmp_path))
    (state_dir / "local-sample.jsonl").write_text(ledger)

    assert drainproof("clean").returncode == 0
    assert [*tmp_path.iterdir(), *state_dir.iterdir()] == []


def test_a_ledger_cannot_have_another_folder_deleted(drainproof, state_dir, tmp_path):
    (tmp_path / "precious").mkdir()
    ledger = (
        (SAMPLES / "ledger-local-v1.jsonl").read_text().replace("FOLDER/drainproof-0123abcd", str(tmp_path))
    )
    (state_dir / "local-sample.jsonl").write_text(ledger)

    assert drainproof("clean").returncode == 2
    assert (tmp_path / "precious").exists()
