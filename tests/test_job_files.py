"""Job files, read by the real Nomad binary. No agent runs."""

import json
import subprocess

import pytest

from drainproof import BadInput
from drainproof.nomad.endpoint import quiet_environment
from drainproof.nomad.jobspec import JobSpec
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


@pytest.mark.parametrize("path", sorted(places.JOBS.glob("*.hcl")), ids=lambda path: path.name)
def test_a_bundled_job_needs_nothing_but_nomad(nomad, path):
    command = [nomad.path, "job", "run", "-output", path]
    job = json.loads(subprocess.check_output(command, env=quiet_environment()))["Job"]

    assert job["TaskGroups"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_saved_on_windows(parse, encoding):
    assert arguments(parse(JOB.replace("\n", "\r\n").encode(encoding))) == ["é", "one\ntwo\n"]


def test_a_job_in_json(parse):
    job = parse().data

    assert parse(json.dumps({"Job": job})).data == parse(json.dumps(job)).data == job


def test_a_value_stays_text(parse):
    text = '${upper("x")} %{ if true } "quoted" \\n\nnext line $${ é'

    assert arguments(parse(word=text))[0] == text


def test_a_number_is_seconds_where_a_duration_is_wanted(parse):
    assert next(parse(pause=2.5).tasks())["KillTimeout"] == 2_500_000_000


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
    ],
    ids=["misspelt", "unclosed", "empty", "cut-json", "no-group", "odd-group", "binary"],
)
def test_a_broken_job_file(parse, content, message):
    with pytest.raises(BadInput, match=message):
        parse(content)
