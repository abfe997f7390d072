"""Job files, read by the real Nomad binary."""

import json
import re
import subprocess
import time
from itertools import product

import pytest

from drainproof import BadInput
from drainproof.nomad.api.endpoint import quiet_environment
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.rehearse.twin import Twin
from drainproof.support import places

JOB = """
variable "word" { default = "é" }
variable "pause" { default = "1s" }
job "mine" {
  datacenters = ["far-away"]
  group "g" {
    task "t" {
      driver       = "raw_exec"
      kill_timeout = var.pause
      config {
        command = "/bin/sh"
        args = [var.word, <<-SH
          one
          two
        SH
        ]
      }
    }
  }
}
"""


@pytest.fixture
def parse(nomad, tmp_path):
    def parse(content=JOB, **variables):
        path = tmp_path / "-my job.nomad"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return JobSpec.parse(nomad.path, path, variables)

    return parse


def arguments(spec):
    return next(spec.tasks())["Config"]["args"]


NEWER_THAN_THE_PINNED_NOMAD = {places.JOBS / "timed.nomad.hcl"}


@pytest.mark.parametrize(
    "path", sorted({*places.JOBS.glob("*.hcl")} - NEWER_THAN_THE_PINNED_NOMAD), ids=lambda path: path.name
)
def test_a_bundled_job_needs_nothing_but_nomad(nomad, path):
    command = [nomad.path, "job", "run", "-output", path]
    job = json.loads(subprocess.check_output(command, env=quiet_environment()))["Job"]

    assert job["TaskGroups"]


def test_a_bundled_script_loads_the_functions_that_it_calls():
    functions = re.findall(r"^(\w+)\(\)", (places.JOBS / "task.sh").read_text(), re.MULTILINE)
    files = "".join(path.read_text() for path in places.JOBS.glob("*.hcl"))
    scripts = re.findall(r"<<-SH$(.*?)^ *SH$", files, re.MULTILINE | re.DOTALL)
    alone = [script for script in scripts if 'eval "$DRAINPROOF_TASK"' not in script]

    assert functions and alone
    for script, name in product(alone, functions):
        assert f"{name}()" in script or not re.search(rf"^ *{name}( |$)", script, re.MULTILINE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_saved_on_windows(parse, encoding):
    assert arguments(parse(JOB.replace("\n", "\r\n").encode(encoding))) == ["é", "one\ntwo\n"]


def test_a_job_in_json(parse):
    job = parse().data

    assert parse(json.dumps({"Job": job})).data == parse(json.dumps(job)).data == job


@pytest.mark.parametrize("form", ["{0}\n{0}", "[{0}, {0}]"])
def test_a_second_job_is_refused(parse, form):
    with pytest.raises(BadInput, match="holds 2 jobs"):
        parse(form.format('{"ID": "x", "TaskGroups": [{}]}'))


def test_a_value_stays_text(parse):
    text = '${upper("x")} %{ if true } "quoted" \\n\nnext line $${ é'

    assert arguments(parse(word=text))[0] == text


def test_a_number_is_seconds_where_a_duration_is_wanted(parse):
    assert next(parse(pause=2.5).tasks())["KillTimeout"] == 2_500_000_000


@pytest.mark.parametrize(
    "declaration",
    [
        'variable "pause" /* how long */ { default = "1s" }',
        'variable "pause" {\n description = "not {this}"\n default = "1s"\n}',
        'variables { pause = "1s" }',
        'variable "required" {}\nvariable "list" { default = [1] }\nvariable pause { default = "1s" }',
    ],
)
def test_a_duration_however_it_is_declared(parse, declaration):
    job = JOB.replace('variable "pause" { default = "1s" }', declaration)
    more = {"required": 2} if "required" in job else {}

    assert next(parse(job, pause=2, **more).tasks())["KillTimeout"] == 2_000_000_000


def test_only_a_variable_whose_default_is_a_duration_takes_seconds(parse):
    assert arguments(parse(word=2, pause=2))[0] == "2"
    assert arguments(parse(JOB.replace('"é"', '"1m"'), word=2))[0] == "2000ms"


def test_a_duration_beside_a_local_that_needs_a_value(parse, tmp_path):
    (tmp_path / "settings").touch()
    job = JOB + "locals { settings = file(var.word) }"

    assert next(parse(job, word="settings", pause=2).tasks())["KillTimeout"] == 2_000_000_000


def test_blank_lines_cost_next_to_nothing(parse):
    before = time.process_time()

    assert parse(JOB + "\n" * 60_000, pause=2).id == "mine"
    assert time.process_time() - before < 1


def test_a_broken_file_is_not_blamed_on_its_variables(parse):
    with pytest.raises(BadInput, match="Nomad cannot read the job file"):
        parse(JOB[:-3], pause=2)


@pytest.mark.parametrize("content", ['job "bare" {}', '{"ID": "bare", "TaskGroups": [{}]}'])
def test_a_variable_for_a_job_that_has_none(parse, content):
    with pytest.raises(BadInput, match=r"variable.*wrod"):
        parse(content, wrod=1)


@pytest.mark.parametrize("journal", ["", "shared"])
def test_a_bundled_job_writes_its_notes(nomad, tmp_path, journal):
    task = next(JobSpec.parse(nomad.path, places.JOBS / "batch.nomad.hcl", {"seconds": 0}).tasks())
    command = [task["Config"]["command"], *task["Config"]["args"]]
    env = {
        "NOMAD_ALLOC_DIR": ".",
        "NOMAD_ALLOC_ID": "a",
        "NOMAD_TASK_NAME": "t",
        "DRAINPROOF_JOURNAL": journal,
    }

    subprocess.check_call(command, cwd=tmp_path, env=env | task["Env"])

    lines = (tmp_path / (journal or "journal")).read_text().splitlines()
    assert [line.split()[1:] for line in lines] == [["a", "t", "start"], ["a", "t", "exit"]]


def test_an_unknown_variable_gets_a_suggestion(parse):
    with pytest.raises(BadInput, match="unknown variable 'wrod': did you mean 'word'"):
        parse(wrod="x")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JOB.replace("driver  ", "drievr  "), r"(?s)-my job\.nomad:8.*drievr"),
        (JOB[:-3], "Nomad cannot read the job file"),
        ("", "Nomad cannot read the job file"),
        ('{"Job": ', "is not valid JSON"),
        ('{"Job": {"ID": "x"}}', "holds no job"),
        ('{"ID": "x", "TaskGroups": "g"}', "holds no job"),
        (b"\x7fELF\xff", "not UTF-8"),
        ('{"a":' * 100_000, "is not valid JSON"),
        ('{"ID": "x", "TaskGroups": [{"Tasks": ["t"]}]}', "holds no job"),
    ],
    ids=["misspelt", "unclosed", "empty", "cut-json", "no-group", "odd-group", "binary", "deep", "odd-task"],
)
def test_a_broken_job_file(parse, content, message):
    with pytest.raises(BadInput, match=message):
        parse(content)


def test_a_job_that_defines_note_itself_is_still_heard(drainproof, tmp_path, nomad):
    own = """[ "$DRAINPROOF_JOURNAL" ] || DRAINPROOF_JOURNAL=$NOMAD_ALLOC_DIR/journal
          note() { echo "$(date +%s.%N) $NOMAD_ALLOC_ID $NOMAD_TASK_NAME $*" >>"$DRAINPROOF_JOURNAL"; }
          begin() { note start; }; work() { :; }"""
    job = (places.JOBS / "batch.nomad.hcl").read_text().replace('eval "$DRAINPROOF_TASK"', own)
    assert own in job
    (tmp_path / "mine.hcl").write_text(job)
    (tmp_path / "test_mine.py").write_text("""
def test(cluster):
    (done,) = cluster.run("mine.hcl", seconds=0).wait_ended()
    assert cluster.life_of(done).task.noted("exit")
""")

    done = drainproof("run", "test_mine.py", "--nomad", nomad.path)

    assert done.returncode == 0, done.output


def without_nulls(value):
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := without_nulls(item)) is not None} or None
    return [without_nulls(item) for item in value] or None if isinstance(value, list) else value or None


def test_an_agent_reads_each_bundled_job_as_the_command_does(nomad):
    read = []

    def agent(text, variables):
        read.append(twin.api.parse_job(text, variables))
        return read[-1]

    cases = [(path, {}) for path in places.JOBS.glob("*.nomad.hcl") if path.name != "timed.nomad.hcl"]  # 2.0
    cases.append((service := places.JOBS / "service.nomad.hcl", {"count": 3, "shutdown_delay": 1.5}))
    cases.append((places.JOBS / "custom.nomad.hcl", {"tasks": {"a": {"prepare": 'echo "${x}" %{y}'}}}))
    twin = Twin(nomad)
    try:
        twin.open()
        for path, variables in cases:
            by_agent, by_command = (JobSpec.parse(nomad.path, path, variables, how) for how in (agent, None))
            assert without_nulls(by_agent.data) == without_nulls(by_command.data), path.name
        assert len(read) == len(cases)

        with pytest.raises(BadInput, match="cuont"):
            JobSpec.parse(nomad.path, service, {"cuont": 3}, agent)
        with pytest.raises(BadInput, match=r"service\.nomad\.hcl"):
            JobSpec.parse(nomad.path, service, {"count": "many"}, agent)
    finally:
        twin.close(keep=False)
