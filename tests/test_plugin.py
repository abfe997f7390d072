"""The plugin, seen from a user's own tests."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from drainproof.plugin import launch, option_clashes

SCENARIOS = """
import sys, pytest
from drainproof import eventually
from drainproof.support import places
from drainproof import premise
from drainproof import promise

pytestmark = pytest.mark.nomad(clients=1)

def test_passed(cluster, tmp_path):
    job = tmp_path / "elsewhere.nomad"
    job.write_text((places.JOBS / "service.nomad.hcl").read_text().replace("dc1", "far-away"))
    cluster.run(job).wait_healthy()

def test_failed_by_a_rule(cluster):
    cluster.measure("forbidden", 1)

def test_known(cluster):
    with promise("my-promise"):
        assert cluster.nodes == []

def test_blocked(cluster):
    cluster.nodes[0].set_eligible(False)
    job = cluster.run("service")
    with premise("it starts"):
        eventually(job.blocked)
        job.wait_healthy(timeout=0.1)

def test_no_such_status(cluster):
    cluster.nodes[0].next_drain()
    cluster.nodes[0].wait_status("ineligible", timeout=0.1)

def test_failing_check(cluster, tmp_path):
    (tmp_path / "sick").touch()
    job = cluster.run("web", count=1, python=sys.executable, checked=True, sick_while=str(tmp_path / "sick"))
    eventually(lambda: "failure 503" in job._describe())
    job.wait_healthy(timeout=0.1)

async def test_async(cluster):
    pass

@pytest.mark.nomad(since="99.0.0")
def test_skipped(cluster):
    pass

@pytest.mark.nomad(cleints=2)
def test_misspelt_marker(cluster):
    pass

@pytest.mark.nomad(2)
def test_positional_marker(cluster):
    pass

@pytest.mark.nomad(clients=0)
def test_impossible_marker(cluster):
    pass
"""

RULES = """
from drainproof import Violation
from drainproof import rule
from drainproof.history.records import Measurement

@rule("nothing-measured", "nothing is measured")
def nothing_measured(timeline):
    for measurement in timeline.all(Measurement):
        yield Violation("something was measured", [measurement], {"value": 1})
"""

KNOWN = "issues: [{id: mine, summary: It is so., signatures: [{assertion: my-promise}]}]"


def test_the_five_outcomes(drainproof, tmp_path, nomad):
    for name, text in ("test_mine.py", SCENARIOS), ("rules.py", RULES), ("known.yaml", KNOWN):
        (tmp_path / name).write_text(text)
    options = ["--rules=rules.py", "--known-issues-file=known.yaml"]

    done = drainproof(
        "run", "test_mine.py", "-n4", "--nomad", nomad.path, "--artifacts=out", "--junitxml=j.xml", *options
    )

    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "1 failed, 1 passed, 1 skipped, 1 xfailed, 7 errors" in done.stdout, done.output
    assert "1 passed, 1 failed, 1 known, 1 skipped, 7 inconclusive" in done.stdout
    assert "test_mine.py::test_passed passed, but no drain came to an end in it" in done.stdout
    assert "FAILED test_mine.py::test_failed_by_a_rule" in done.stdout
    said = {
        case.get("name"): f"{part.tag}: {part.get('message')} {part.text}"
        for case in ElementTree.parse(tmp_path / "j.xml").iter("testcase")
        for part in case
        if part.tag in ("failure", "error", "skipped")
    }
    expected = {
        "test_failed_by_a_rule": "failure: .*nothing-measured.*something was measured",
        "test_known": "skipped: .*known issue mine",
        "test_blocked": "error: .*it starts.*1 healthy allocation.*no node is ready and eligible",
        "test_no_such_status": "error: .*unknown node status 'ineligible'",
        "test_failing_check": "error: .*1 running and 0 of those healthy.*check .*: failure 503",
        "test_async": "error: .*not `async def`",
        "test_skipped": r"skipped: needs Nomad 99\.0\.0 or later",
        "test_misspelt_marker": "error: .*did you mean 'clients'",
        "test_positional_marker": "error: .*only keyword arguments",
        "test_impossible_marker": "error: .*must be between 1 and",
    }
    assert said.keys() == expected.keys()
    for name, pattern in expected.items():
        assert re.match(pattern, said[name], re.DOTALL), said[name]
    assert len(json.loads((tmp_path / "out/results.json").read_text())["results"]) == 11
    assert (
        "1 passed, 1 failed, 1 known, 0 skipped, 3 inconclusive"
        in drainproof("check", "out", *options).stdout
    )


def plain_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_run_without_our_cluster_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("DRAINPROOF_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "test_theirs.py").write_text("""
import signal, sys, pytest

@pytest.fixture
def cluster():
    return "theirs"

def test_theirs(cluster):
    assert cluster == "theirs"
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert not {"nomad", "requests", "drainproof.running.trial"} & sys.modules.keys()
""")

    done = plain_pytest(tmp_path)

    assert done.returncode == 0, done.stdout
    assert "Nomad" not in done.stdout
    assert {path.name for path in tmp_path.iterdir()} <= {"test_theirs.py", "__pycache__"}


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="before pytest 9, a clash is an error")
def test_a_projects_own_option_wins_over_ours(tmp_path):
    (tmp_path / "conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--backend')")
    (tmp_path / "test_theirs.py").write_text(
        "def test(pytestconfig): assert pytestconfig.option.backend == 'gpu'"
    )

    done = plain_pytest(tmp_path, "--backend", "gpu")

    assert done.returncode == 0, done.stdout + done.stderr


def test_a_strangers_folder_changes_nothing_and_core_is_six_scenarios(drainproof, tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    for name in "conftest.py", "test_theirs.py":
        (tmp_path / name).write_text("raise SystemExit('imported')")

    done = drainproof("run", "--co", "-q", "-m", "core", env={"PYTEST_ADDOPTS": "--no-such-option"})

    suites = "deadline ephemeral_migrate force ignore_system keep_ineligible kill_timeout"
    assert re.findall(r"^e2e/test_(\w+)\.py::", done.stdout, re.M) == suites.split(), done.output


def test_a_path_in_e2e_is_the_users_if_they_have_it(drainproof, tmp_path):
    (tmp_path / "e2e").mkdir()
    (tmp_path / "e2e/test_force.py").write_text("def test_theirs(): pass")

    listed = drainproof("run", "--co", "-q", "e2e/test_force.py", "e2e/test_deadline.py").stdout

    assert "test_theirs" in listed
    assert "e2e/test_force.py::test_force" not in listed
    assert "e2e/test_deadline.py::" in listed


def test_a_run_that_tested_nothing_is_inconclusive(drainproof, nomad, tmp_path):
    done = drainproof("run", "e2e/test_upgrade.py", "--nomad", nomad.path, "--artifacts=out")

    assert done.returncode == 3
    assert 'errors="1"' in (tmp_path / "out/junit.xml").read_text()
    assert "Nothing was tested: every scenario was skipped" in done.stdout


def test_help_is_about_our_options(drainproof):
    done = drainproof("run", "--help")

    assert (done.returncode, done.stdout.partition("\n")[0]) == (
        0,
        "usage: drainproof run [options] [FILE...]",
    )
    assert "--drain-nodes KEY=VALUE" in done.stdout


def test_a_misspelt_scenario_writes_no_report(drainproof, tmp_path, nomad):
    done = drainproof("run", "-n0", "--scenario=e2e/test_froce.py", "--artifacts=out", "--nomad", nomad.path)

    assert (done.returncode, "mean e2e/test_force.py?" in done.stderr) == (pytest.ExitCode.USAGE_ERROR, True)
    assert not (tmp_path / "out" / "results.json").exists()


def test_a_worker_that_dies_is_replaced(drainproof, tmp_path, nomad):
    (tmp_path / "test_mine.py").write_text("import os\ndef test_dies(): os._exit(1)\ndef test_lives(): pass")

    done = drainproof("run", "test_mine.py", "-n1", "--nomad", nomad.path)

    assert "1 failed, 1 passed" in done.stdout, done.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time-scale", "0"], "'0' is not a number above zero"),
        (["--repeat", "1.5"], "'1.5' is not a whole number"),
        (["--cluster", "defualt"], "did you mean 'default'"),
        (["--artifacts", "/dev/null/out"], "cannot write artifacts"),
    ],
)
def test_a_wrong_option_stops_the_run_before_it_starts(drainproof, nomad, arguments, message):
    done = drainproof("run", "-m", "core", "--nomad", nomad.path, *arguments)

    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in done.stderr


def test_workers_follow_what_scenarios_cost_and_not_the_cores(monkeypatch):
    monkeypatch.setattr(launch.limits, "cores", lambda: 2)
    monkeypatch.setattr(launch, "BYTES_PER_SCENARIO", 1)
    assert launch.workers_for([]) == 1
    assert launch.workers_for([8] * 6) == 6
    assert launch.workers_for([8] * 100) == 2 * launch.SCENARIOS_PER_CORE
    assert launch.workers_for([60, 1, 1, 1, 1]) == 2

    monkeypatch.setattr(launch, "BYTES_PER_SCENARIO", 2**60)
    assert launch.workers_for([8] * 6) == 1


def test_without_the_private_table_of_options_ours_are_left_alone():
    hook = option_clashes.pytest_load_initial_conftests(SimpleNamespace(optparser=object()))

    assert list(hook) == [None]


@pytest.mark.parametrize(("change", "forked"), [("pass", True), ("del execnet.gateway_base.Popen2IO", False)])
def test_workers_are_forks_unless_execnet_has_changed(tmp_path, nomad, change, forked):
    test = f"import sys\ndef test(): assert ('drainproof.plugin.launch' in sys.modules) == {forked}"
    (tmp_path / "test_mine.py").write_text(test)
    script = f"""
import sys, execnet.gateway_io
from drainproof import cli
{change}
sys.exit(cli.main(["run", "test_mine.py", "-n1", "--nomad", {nomad.path!r}]))
"""

    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("fixtures", ["mine, cluster", "cluster, mine"])
def test_a_fixture_from_conftest_says_who_reads_that(drainproof, tmp_path, nomad, fixtures):
    (tmp_path / "conftest.py").write_text("import pytest\n@pytest.fixture\ndef mine(): pass")
    (tmp_path / "test_mine.py").write_text(f"def test_it({fixtures}): pass")

    done = drainproof("run", "test_mine.py", "--nomad", nomad.path)

    summary = done.stdout.partition("= drainproof =")[2]
    assert "fixture 'mine' not found: only `pytest` reads conftest.py" in summary, done.output
    assert "FixtureLookupError" not in done.output


def test_a_matrix_id_shows_the_version(drainproof, tmp_path):
    for name, version in ("a", "1.9.7"), ("b", "1.12.0-dev"), ("c", "1.12.0-dev"), ("d", "1.11.3"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho Nomad v{version}")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "test_mine.py").write_text("def test(cluster): pass")

    def listed(*more):
        builds = [f"--nomad={spec}" for spec in ("./a", "./b", "./c", "./d", "1.11.3")]
        done = drainproof("run", "--co", "-q", "test_mine.py", *builds, *more)
        return re.findall(r"\[@(.*)\]", done.stdout)

    assert listed() == ["1.9.7", "1.12.0-dev-build2", "1.12.0-dev-build3", "1.11.3-build4", "1.11.3"]
    chosen = [f"--scenario=test_mine.py::test@{build}" for build in ("1.9.7", "./c", "1.11.3")]
    assert listed(*chosen) == ["1.9.7", "1.12.0-dev-build3", "1.11.3"]


@pytest.mark.parametrize("options", [["-n0"], ["-n0", "-v"], ["-n1", "-v"]], ids=" ".join)
def test_progress_shows_no_path_into_the_installation(drainproof, tmp_path, nomad, options):
    (tmp_path / "test_mine.py").write_text("def test(): pass")

    done = drainproof("run", "e2e/test_upgrade.py", "test_mine.py", "--nomad", nomad.path, *options)

    assert "../" not in done.stdout
    for file in "e2e/test_upgrade.py", "test_mine.py":
        assert re.search(rf"^{file}", done.stdout, re.M), done.stdout


UNPLACEABLE = """
JOB = '''job "mine" {
  type = "%s"
  group "g" {
    task "a" {
      driver = "raw_exec"
      config { command = "true" }
    }
    task "b" {
      driver = "%s"
      config { command = "true" }
    }
    constraint {
      attribute = "${node.datacenter}"
      value     = "%s"
    }
  }
}'''

def test(cluster, tmp_path):
    for settings in ("service", "exec", "dc1"), ("system", "exec", "dc1"), ("system", "raw_exec", "moon"):
        (tmp_path / "job.hcl").write_text(JOB % settings)
        try:
            cluster.run(tmp_path / "job.hcl", on=cluster.nodes[0])
        except Exception as error:
            print("said:", error)
"""


def test_a_job_that_cannot_be_placed_names_its_own_cause(drainproof, tmp_path, nomad):
    (tmp_path / "test_mine.py").write_text(UNPLACEABLE)

    done = drainproof("run", "test_mine.py", "-s", "--nomad", nomad.path)

    service, system, constrained = re.findall("said: .*", done.stdout)
    assert "(it needs exec: see `drivers`" in service
    assert "(it needs exec: see `drivers`" in system
    assert "= moon ruled out 1 node(s)" in constrained
    assert "node.unique.id" not in done.stdout


@pytest.mark.parametrize(
    ("more", "names"),
    [
        (["--repeat=2"], ["[api-#1]", "[api-#2]"]),
        (["--twist=none", "--twist=gc@begun"], ["[api-gc@begun]", "[api-none]"]),
        (["e2e/test_force.py::test_force_stops_everything_at_once[cli]"], ["[api]", "[cli]"]),
        (["e2e/test_force.py::test_force_stops_everything_at_once"], ["[api]", "[cli]"]),
    ],
)
def test_an_id_with_parameters_names_its_every_attempt_and_twist(drainproof, more, names):
    test = "e2e/test_force.py::test_force_stops_everything_at_once"
    done = drainproof("run", f"{test}[api]", *more, "--collect-only", "-q")
    assert sorted(line.removeprefix(test) for line in done.stdout.splitlines() if "::" in line) == names


def test_an_id_with_unknown_parameters_is_refused(drainproof):
    done = drainproof("run", "e2e/test_force.py::test_force_stops_everything_at_once[apu]", "--collect-only")
    assert done.returncode == 4 and "not found" in done.stderr
