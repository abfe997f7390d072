"""What users give to `rehearse`, as they really have it. No test here needs a server."""

import json
from pathlib import Path

import pytest

from drainproof import BadInput, cli
from drainproof.nomad import build, downloads
from drainproof.nomad.shapes import Constraint
from drainproof.rehearse import constraints, jobfiles, rehearsal
from drainproof.rehearse.fleet import Fleet
from drainproof.rehearse.snapshot import Snapshot

SAMPLES = Path(__file__).parent.parent / "samples"
JOB = """variable "count" { type = number }
job "NAME" {
  group "app" {
    count = var.count
    task "app" { driver = "docker" }
  }
}
"""
PLAIN = JOB.partition("\n")[2].replace("var.count", "1")


@pytest.fixture
def counts(nomad, tmp_path):
    def read(files, variables=(), var_files=()):
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace("NAME", name.partition(".")[0]))
        read = jobfiles.read(nomad.path, [tmp_path / name for name in files], variables, var_files)
        return {file.job["ID"]: file.job["TaskGroups"][0]["Count"] for file in read}

    return read


def test_a_variable_goes_to_the_files_that_declare_it(counts):
    assert counts({"a.hcl": JOB, "b.hcl": PLAIN}, ["count=4"]) == {"a": 4, "b": 1}
    with pytest.raises(BadInput, match="no job file has the variable 'cuont'"):
        counts({"b.hcl": PLAIN}, ["cuont=4"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_variable_file_serves_several_jobs(counts, tmp_path, encoding):
    shared = tmp_path / "prod.hcl"
    shared.write_bytes('count = 5\r\nother = "x"\r\n'.encode(encoding))

    assert counts({"a.hcl": JOB, "b.hcl": PLAIN}, var_files=[shared]) == {"a": 5, "b": 1}
    assert counts({"a.hcl": JOB}, ["count=6"], [shared]) == {"a": 6}


def test_a_rendered_pack_keeps_its_line_numbers(counts):
    one, two = PLAIN.replace("NAME", "one"), PLAIN.replace("NAME", "two")
    pack = f"shop/one.nomad:\n\n{one}\nshop/two.nomad:\n\n{two}\nshop/outputs.tpl:\n\nEnjoy!\n"

    assert counts({"pack.txt": pack}) == {"one": 1, "two": 1}
    with pytest.raises(BadInput, match=r"pack\.txt:14,"):
        counts({"pack.txt": pack.replace(two, two.replace("count", "cuont"))})


def test_a_file_that_a_job_reads_may_lie_beside_it(counts, tmp_path):
    (tmp_path / "count").write_text("7")

    assert counts({"a.hcl": PLAIN.replace("= 1", '= file("count")')}) == {"a": 7}


def test_two_files_with_one_job(counts):
    with pytest.raises(BadInput, match="both hold the job a"):
        counts({"a.hcl": PLAIN, "a.nomad": PLAIN})


@pytest.mark.parametrize(
    "asked",
    [
        [("=", "a"), ("!=", "b")],
        [("regexp", "^web-[0-9]{2}$"), ("is_set", "")],
        [("version", ">= 1.2, < 2"), ("semver", "> 1.4.1")],
        [("version", "~> 1.2")],
        [("set_contains", "a, b"), ("set_contains", "c"), ("set_contains_any", "a,z")],
        [(">", "9"), ("<=", "10")],
        [("is_not_set", ""), ("!=", "a")],
    ],
)
def test_a_value_is_found_for_constraints_that_agree(asked):
    given = [Constraint(Operand=operand, RTarget=value) for operand, value in asked]

    assert constraints.satisfying(given) is not None
    assert constraints.satisfying([*given, Constraint(Operand="=", RTarget="0")]) is None


def test_the_fleet_of_version_1_opens():
    assert [kind.names() for kind in Fleet.load(SAMPLES / "fleet-v1.yaml").nodes] == [
        ["web-1", "web-2"],
        ["db"],
    ]


def changed_snapshot(**changes):
    return json.dumps(json.loads((SAMPLES / "snapshot-v1.json").read_text()) | changes)


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ("", "", "name job files"),
        ("missing.hcl", "", "cannot read missing.hcl"),
        ("given", 'job "a" {\n  gruop "b" {}\n}', "given:2,"),
        ("given --nodes 0", "", "--nodes must be between"),
        ("given --deadline soon", "", "not a duration"),
        ("given --allow web:outgae", "", "did you mean 'outage'"),
        ("given --allow outage", "", "JOB:FINDING"),
        ("given --var count", "", "NAME=VALUE"),
        ("x --fleet given", "nodes: [{cuont: 2}]", "did you mean 'count'"),
        ("x --fleet given", "nodes: [{count: 1}, {count: 1}]", "two nodes are named node"),
        ("x --fleet given", "nodes: [{count: 0}]", "count"),
        ("--from given", "{", "not valid JSON"),
        ("--from given", "[" * 100_000, "not valid JSON"),
        ("--from given", '{"Job": {}}', "not a snapshot"),
        ("--from given", {"version": 2}, "newer drainproof"),
        ("--from given", {"nodes": []}, "lacks the node"),
        ("--from given", {"jobs": [{}]}, "not a whole snapshot"),
        ("--from given --drain clinet-1", {}, "did you mean 'client-1'"),
        ("--from given --upgrade-from 1.11.3 --nomad 1.9.7", {}, "is newer than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(arguments, text, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("given").write_text(changed_snapshot(**text) if isinstance(text, dict) else text)

    assert cli.main(["rehearse", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_it_says_when_the_sources_version_cannot_be_had(nomad, monkeypatch):
    def resolve(spec):
        if spec != build.PINNED:
            raise BadInput("there is no such release")
        return nomad

    monkeypatch.setattr(build, "resolve", resolve)
    monkeypatch.setattr(downloads, "conda_versions", lambda: ["1.9.7", build.PINNED])

    chosen, (omission,) = rehearsal.build_like(Snapshot(nodes=(), nomad_version="1.10.2+ent"))

    assert chosen == nomad
    assert "Nomad 1.10.2+ent, which could not be had" in str(omission)
