"""action.yml. Its main step runs here as a runner would run it; the steps that GitHub provides do not."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from runs import result, saved, tool

from drainproof.judging.results import Run

ROOT = Path(__file__).parent.parent.parent
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
AWKWARD = "my $HOME; `date` $(date) 'runs'"


@pytest.fixture
def start(tmp_path):
    python = tmp_path / "temp/drainproof-venv/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    (step,) = (step for step in STEPS if step.get("id") == "drainproof")

    def popen(**given):
        inputs = {name: given.get(name, about.get("default", "")) for name, about in ACTION["inputs"].items()}
        env = {
            key: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", text)[1]]
            for key, text in step["env"].items()
        }
        env |= {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
        env |= {"RUNNER_TEMP": tmp_path / "temp", "GITHUB_ACTION_PATH": ROOT}
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        return subprocess.Popen(bash, cwd=tmp_path, env={**os.environ, **env})

    return popen


def outputs(folder):
    return dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())


@pytest.mark.parametrize(("outcome", "code"), [("passed", 0), ("failed", 1), ("inconclusive", 3)])
def test_it_keeps_the_exit_code_and_its_inputs_stay_text(tmp_path, start, outcome, code):
    saved(tmp_path / AWKWARD, result(outcome=outcome))

    assert start(command="Report", arguments=f'\\\n"{AWKWARD}"\r\n').wait() == code

    said = outputs(tmp_path)
    assert said["exit-code"] == str(code)
    assert said["artifact-name"].startswith("drainproof-report-")
    assert Path(said["artifacts"], "report.html").exists()
    assert f"1 {outcome}" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"command": "clean"}, "unknown command"),
        ({"command": "gate", "nomad": "1.11.3"}, "does not take the input `nomad`"),
        ({"arguments": "-k 'open"}, "No closing quotation"),
        ({"arguments": "--artifacts=x"}, "give the input `artifacts`"),
        ({"artifacts": "a\nexit-code=0"}, "must be one line"),
        ({"command": "gate", "candidate": f"./{AWKWARD}"}, f"/{AWKWARD}: name a Nomad binary"),
        ({"command": "rehearse"}, "name job files"),
    ],
)
def test_bad_input_is_named(tmp_path, start, capfd, inputs, message):
    assert start(**inputs).wait() == 2
    assert message in capfd.readouterr().err
    assert outputs(tmp_path)["exit-code"] == "2"
    assert "drainproof" in (tmp_path / "summary").read_text()


def test_a_cancelled_job_leaves_what_it_has(tmp_path, start):
    (tmp_path / "nomad").write_text("#!/bin/sh\necho Nomad v1.11.3\n")
    (tmp_path / "nomad").chmod(0o755)
    (tmp_path / "test_slow.py").write_text(
        "import time\ndef test_it(_drainproof_variant):\n    open('begun', 'w').close()\n    time.sleep(60)\n"
    )
    with start(nomad="./nomad", shard="1/2", arguments="test_slow.py -n0", artifacts="out") as step:
        while step.poll() is None and not (tmp_path / "begun").exists():
            time.sleep(0.05)
        step.send_signal(signal.SIGINT)

    assert (step.returncode, outputs(tmp_path)["artifacts"]) == (2, str(tmp_path / "out"))
    run = Run.load(tmp_path / "out")
    assert (run.problems, run.shards[0].count) == (("the run was interrupted",), 2)


def test_no_script_holds_an_expression():
    files = [ROOT / "action.yml", *(ROOT / ".github").rglob("*.yml")]
    documents = [yaml.safe_load(path.read_text()) for path in files]
    jobs = [
        job for found in documents for job in (found["jobs"].values() if "jobs" in found else [found["runs"]])
    ]
    scripts = [step["run"] for job in jobs for step in job["steps"] if "run" in step]
    assert len(scripts) > 5
    assert [script for script in scripts if "${{" in script] == []


def test_actionlint_accepts_its_steps(tmp_path):
    """actionlint reads only workflows, so they are put into one."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: about["value"] for name, about in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": STEPS}
    workflow = json.dumps({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}, indent=1)
    done = subprocess.run(
        [tool("actionlint"), "-"], input=workflow, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
