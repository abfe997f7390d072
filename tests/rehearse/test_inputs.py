"""What users give to `rehearse`, as they really have it."""

import json
import os
import re
import tempfile
from pathlib import Path

import pytest
from estates import job, must

from drainproof import BadInput, cli
from drainproof.nomad.api.shapes import Constraint
from drainproof.nomad.builds import build, downloads
from drainproof.nomad.scheduling import constraints
from drainproof.rehearse import jobfiles, jobsearch, rehearsal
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


def counts_in(reading):
    reading.refuse_faults()
    return {file.job["ID"]: file.job["TaskGroups"][0]["Count"] for file in reading.files}


@pytest.fixture
def counts(nomad, tmp_path):
    def read(files, variables=(), var_files=()):
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace("NAME", name.partition(".")[0]))
        read = jobfiles.read(nomad.path, [tmp_path / name for name in files], variables, var_files)
        return counts_in(read)

    return read


def test_a_variable_goes_to_the_files_that_declare_it(counts):
    assert counts({"a.hcl": JOB, "b.hcl": PLAIN}, ["count=4"]) == {"a": 4, "b": 1}
    with pytest.raises(BadInput, match="no job file has the variable 'cuont'"):
        counts({"b.hcl": PLAIN}, ["cuont=4"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_one_variable_file_serves_several_jobs(counts, tmp_path, encoding):
    shared = tmp_path / "prod.hcl"
    shared.write_bytes("count = 5\r\n".encode(encoding))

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
        counts({"a.hcl": PLAIN, "a.nomad": PLAIN.replace("= 1", "= 2")})
    assert counts({"a.hcl": PLAIN, "a.nomad": PLAIN}) == {"a": 1}


def as_json(name, count=1, **more):
    return json.dumps({"Job": job(name, count, **more)})


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("NAME", name.replace("/", "-")))


def test_a_job_is_found_by_what_its_file_holds(nomad, tmp_path):
    top = tmp_path / "repository"
    jobs = dict.fromkeys(["a/job.hcl", "b.job", "C.NOMAD", "d.nomad.prod", ".deploy/Jobfile"], PLAIN)
    jobs |= {"e.json": as_json("NAME"), "f.txt": f"shop/f.hcl:\n\n{PLAIN}", "g.conf": f"/* g */\n{PLAIN}"}
    jobs["i.hcl"] = 'locals { no_comment = "${upper("c/*")}" }\n' + PLAIN
    others = {
        "server.nomad.hcl": ("server {\n  enabled = true\n}", "an agent's configuration"),
        "prod.hcl": ('job = "web"\nnote = <<EOT\n  hello\nEOT\n', "variables"),
        "read.hcl": ('namespace "*" {\n  policy = "read"\n}', "an ACL policy"),
        "disk.hcl": ('id = "disk"\nplugin_id = "ebs"', "a volume specification"),
        "web.nomad.tpl": ('[[ template "x" . ]]\njob [[ .name ]] {\n}', jobsearch.TEMPLATE),
        "b.job.bak": (PLAIN, jobsearch.COPY),
        "README.md": (f"# Jobs\n\n```hcl\n{PLAIN}```", jobsearch.EMBEDDED),
        "main.tf": (f'variable "a" {{}}\nlocals {{\n spec = <<EOT\n{PLAIN}EOT\n}}', jobsearch.EMBEDDED),
        "package.json": ('{"job": {"name": "build"}}', "no job"),
        "fleet.json": ((SAMPLES / "snapshot-v1.json").read_text(), "a snapshot"),
    }
    fill(top, jobs | {name: text for name, (text, _) in others.items()} | {".git/x.nomad": PLAIN})
    fill(tmp_path, {"elsewhere/h.hcl": PLAIN})
    for link, target in {"linked": "../elsewhere", "up": "..", "z.hcl": "b.job", "a/loop": "."}.items():
        (top / link).symlink_to(target)
    os.mkfifo(top / "pipe.nomad")

    reading = jobfiles.read(nomad.path, [top], [], [])

    assert counts_in(reading).keys() == {name.replace("/", "-") for name in [*jobs, "elsewhere/h.hcl"]}
    assert {str(path.relative_to(top)): why for path, why in reading.left_out.items()} == {
        **{name: why for name, (_, why) in others.items()},
        ".git": "a tool's folder",
        "up": "a link to a folder above",
        "pipe.nomad": "no job",
        **dict.fromkeys(["z.hcl", "a/loop"], "another name for what was read"),
    }


def test_a_large_repository_is_told_in_few_lines(nomad, tmp_path):
    fill(tmp_path, {f"src/{n}.go": "package main" for n in range(200)} | {"z/z.hcl": "", "web.hcl": PLAIN})

    read, left_out = jobfiles.read(nomad.path, [tmp_path], [], []).lines()

    assert read == f"Read 1 job(s) from {tmp_path}/web.hcl."
    assert left_out.startswith(f"Left out (no job): {tmp_path}/z/z.hcl, ")
    assert left_out.endswith(" and 193 more.")


def test_a_folder_without_a_job_is_refused_beside_one_that_has_some(nomad, tmp_path):
    fill(tmp_path, {"a/web.hcl": PLAIN, "b/web.nomad.j2": PLAIN})

    with pytest.raises(BadInput, match=r"b has no job file\nLeft out \(a template.*web.nomad.j2"):
        counts_in(jobfiles.read(nomad.path, [tmp_path / "a", tmp_path / "b"], [], []))


def test_every_bad_file_is_reported_at_once(drainproof, nomad, tmp_path):
    bad = {
        "unclosed.hcl": PLAIN[:-3],
        "misspelt.hcl": PLAIN.replace("job", "jbo"),
        "empty.nomad": "",
        "noted.json": f"// ours\n{as_json('noted')}",
        "cut.json": as_json("cut")[:-9],
        "negative.json": as_json("negative", -1),  # only a server refuses these two
        "odd.json": as_json("odd", type="odd"),
    }
    fill(tmp_path / "jobs", {"good.hcl": PLAIN, **bad})
    (tmp_path / "jobs/gone.hcl").symlink_to("nowhere")

    done = drainproof("rehearse", "jobs", "--nomad", nomad.path)

    assert done.returncode == 2
    assert set(re.findall(r"jobs/(\w+\.\w+)", done.stderr)) == {*bad, "gone.hcl"}


def test_the_job_that_is_unsafe_counts_wherever_it_is_kept(drainproof, nomad, tmp_path):
    files = {"job.hcl": PLAIN, "two.json": as_json("pair", 2) + as_json("lone"), "notes.txt": "hello"}
    fill(tmp_path / "jobs", files)

    done = drainproof("rehearse", "jobs", "--nomad", nomad.path, "--json")

    assert done.returncode == 1, done.output
    assert {group["job"] for group in json.loads(done.stdout)["groups"]} == {"job.hcl", "pair", "lone"}
    assert (
        "Read 3 job(s) from jobs/job.hcl, jobs/two.json.\nLeft out (no job): jobs/notes.txt." in done.stderr
    )


@pytest.mark.parametrize("form", ["{}\n{}\n", "[{}, {}]"])
def test_two_jobs_in_one_json_file_are_both_read(counts, form):
    assert counts({"a.json": form.format(as_json("a", 2), json.dumps(job("b")))}) == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + PLAIN.replace("NAME", "b"), "Duplicate job block"),
        (f"{as_json('a')[:-1]}, {as_json('b')[1:]}", "'Job' is given twice"),
        (json.dumps({"Job": job("a"), "Job2": job("b")}), "a job beside its key Job"),
        (as_json("a") + PLAIN, "not valid JSON"),
        (as_json("a", 2).replace('"Count"', '"Cuont"'), "'Cuont': did you mean 'Count'"),
        (as_json("a").replace("MaxParallel", "max_parallel"), "did you mean 'MaxParallel'"),
    ],
    ids=range(6),
)
def test_nothing_in_a_file_is_passed_over(counts, text, message):
    with pytest.raises(BadInput, match=message):
        counts({"a.job": text})


def test_json_is_read_as_nomad_reads_it(nomad, tmp_path):
    in_hcl = {"job": {"b": {"group": {"app": {"count": 4, "task": {"app": {"driver": "docker"}}}}}}}
    fill(tmp_path, {"a.json": as_json("a", 3, Owner="me").lower(), "b.json": json.dumps(in_hcl)})

    reading = jobfiles.read(nomad.path, [tmp_path], [], [])

    assert counts_in(reading) == {"a": 3, "b": 4}
    assert f"This Nomad ignores owner in {tmp_path}/a.json." in reading.lines()


@pytest.mark.parametrize("text", ["count = 2\ncuont = 1", '\n{"count": 2, "cuont": 1}'])
@pytest.mark.parametrize("files", [{"a.hcl": JOB, "b.hcl": PLAIN}, {"a.json": as_json("a")}])
def test_a_variable_that_only_a_var_file_knows_is_refused(counts, tmp_path, text, files):
    (tmp_path / "prod.vars").write_text(text)

    with pytest.raises(BadInput, match=r"no job file has the variable 'cuont', which .*prod.vars sets"):
        counts(files, var_files=[tmp_path / "prod.vars"])


def test_a_broken_var_file_is_named_with_its_line(counts, tmp_path):
    (tmp_path / "prod.vars").write_text("count = 2\nother = = 1")

    with pytest.raises(BadInput, match=r"(?s)cannot read the var file.*prod.vars:2,"):
        counts({"a.hcl": JOB}, var_files=[tmp_path / "prod.vars"])


def test_a_kill_at_any_moment_would_leave_no_secret_behind(nomad, tmp_path, monkeypatch):
    fill(tmp_path, {"a.hcl": JOB, "prod.vars": "count = 2", "temp/.keep": ""})
    spy = tmp_path / "nomad"
    spy.write_text(f'#!/bin/sh\nls {tmp_path}/temp >>{tmp_path}/seen\nexec {nomad.path} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))

    assert counts_in(jobfiles.read(str(spy), [tmp_path / "a.hcl"], [], [tmp_path / "prod.vars"])) == {
        "a.hcl": 2
    }
    assert (tmp_path / "seen").read_text() == ""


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


def test_a_constraint_meets_meta_as_it_was_typed(drainproof, nomad, tmp_path):
    """Only two nodes suit the job, so neither of its allocations has anywhere to go."""
    (tmp_path / "fleet.yaml").write_text(
        "nodes: [{name: a, count: 2, meta: {gpu: on}}, {name: b, count: 2, meta: {gpu: off}}]"
    )
    apart = [*must("${meta.gpu}", "off", "!="), {"Operand": "distinct_hosts"}]
    fill(tmp_path, {"a.json": as_json("a", 2, Constraints=apart)})

    assert drainproof("rehearse", "a.json", "--fleet", "fleet.yaml", "--nomad", nomad.path).returncode == 1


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
        ("--from given", {"version": 99}, "newer drainproof"),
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
