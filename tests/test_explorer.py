import hashlib
import signal
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from drainproof import BadInput
from drainproof.explore.generate import generate
from drainproof.explore.schedule import Schedule, Step, Verb
from drainproof.explore.shrink import shrink

SAMPLE = Path(__file__).parent / "samples" / "schedule-v1.yaml"


def test_a_seed_always_gives_the_same_schedules():
    """Also in another process, on another Python and in a later release: people note seeds down."""
    schedules = [generate(1, number, faults=number % 2 == 1) for number in range(50)]
    assert hashlib.sha256(msgspec.json.encode(schedules)).hexdigest()[:16] == "1ce789008a70f717"
    assert generate(2, 0) != generate(1, 0)


def test_schedules_cover_every_action_and_job_type_and_faults_only_on_request():
    def steps(faults):
        return [step for number in range(200) for step in generate(7, number, faults=faults).steps]

    assert {step.do for step in steps(True)} == set(Verb.__args__)
    assert {step.type for step in steps(False)} == {"service", "batch", "sysbatch", "system"}
    assert not [step.do for step in steps(False) if "-" in step.do]


def test_a_saved_schedule_reads_back_the_same(tmp_path):
    for number in range(30):
        generate(3, number, faults=True).save(tmp_path / "s.yaml")
        assert Schedule.load(tmp_path / "s.yaml") == generate(3, number, faults=True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("steps: [{do: drian, node: 1}]", "did you mean 'drain'"),
        ("steps: [{do: drain}]", "needs a `node`"),
        ("steps: [{do: drain, node: 4}]", "there are 3 clients"),
        ("steps: [{do: stop, job: a}]", "no earlier step runs"),
        ("steps: [{do: gc, after: -1}]", "not a duration"),
        ("steps: []", "1 to 200 steps"),
        ("version: 2\nsteps: [{do: gc}]", "format version is 2"),
    ],
)
def test_a_wrong_schedule_is_refused(tmp_path, text, complaint):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(BadInput, match=complaint):
        Schedule.load(tmp_path / "s.yaml")


def test_shrinking_keeps_what_matters_and_its_timing():
    schedule = Schedule(
        steps=(
            Step(do="run", job="a", node=1),
            Step(do="run", job="b", node=2),
            Step(do="drain", node=3, after=1),
            Step(do="drain", node=2, after=0.5),
            Step(do="gc", after=0.7),
            Step(do="stop", job="a", after=0.1),
            Step(do="purge", job="b", after=0.4),
            Step(do="eligible", node=2, after=2),
        )
    )

    def reproduce(candidates):
        needed = {("run", "b", 2), ("drain", None, 2), ("purge", "b", None)}
        return (c for c in candidates if needed <= {(step.do, step.job, step.node) for step in c.steps})

    *_, shortest = shrink(schedule, reproduce, budget=60)
    assert [(step.do, step.after) for step in shortest.steps] == [("run", 0), ("drain", 1.5), ("purge", 1.2)]
    assert list(shrink(schedule, reproduce, budget=0)) == []


@pytest.mark.parametrize(("version", "status", "rate"), [("1.5.0", 1, "1 of 1"), ("1.5.6", 0, "0 of 1")])
def test_a_stored_schedule_replays_on_real_nomad(drainproof, version, status, rate):
    done = drainproof(
        "explore", "--replay", SAMPLE, "--nomad", version, "--repeat", 1, "--known-issues", "fail"
    )
    assert done.returncode == status, done.output
    assert f"reproduced in {rate} runs" in done.stdout


def test_ctrl_c_keeps_what_was_found_and_leaves_no_cluster(tmp_path, state_dir):
    arguments = ["--nomad=1.5.0", "--seed=1", "--workers=2", "--known-issues=fail", f"--artifacts={tmp_path}"]
    command = [sys.executable, "-m", "drainproof", "explore", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as explorer:
        next(line for line in explorer.stdout if "] new: " in line)
        explorer.send_signal(signal.SIGINT)
        assert "--replay" in explorer.stdout.read()
    assert explorer.returncode == 1
    assert Schedule.load(next(tmp_path.glob("new/*.yaml"))).finding
    assert list(state_dir.iterdir()) == []
