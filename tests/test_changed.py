"""`--changed` and the map, on a made-up Go program. Go's data is given as its tool would list it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace
from runs import result

from drainproof import cli
from drainproof.errors import BadInput
from drainproof.judging.results import Run
from drainproof.nomad.builds import coverage
from drainproof.nomad.builds.coverage import Block, Program
from drainproof.plugin import selection
from drainproof.reach import budget, diffs, lines, ranking, survey
from drainproof.reach import map as maps
from drainproof.report import merge, patch, terminal
from drainproof.report.matrix import Matrix
from drainproof.report.publish import publish
from drainproof.support.patches import LinesRun, PatchRun, SourceLine

PATH = "nomad/mover/move.go"
SOURCE = """\
package mover

type Mover struct {
	limit int
}

// Move moves.
func (m *Mover) Move(how string) int {
	count := 1
	if how == "fast" {
		count = 9
	}
	count++
	count++
	count++
	count++
	if how == "again" {
		count = 0
	}
	return count
}

func Restore() int {
	return 2
}

func idle() int {
	return 3
}
"""
SPANS = {
    "enter": "8.38,10.19", "fast": "10.19,12.3", "on": "13.2,17.20", "again": "17.20,19.3",
    "leave": "20.2,20.14", "restore": "23.20,25.2", "idle": "27.17,29.2",
}  # fmt: skip
BLOCKS = {name: Block(PATH, span) for name, span in SPANS.items()}
PROGRAM = Program({PATH: list(BLOCKS.values())}, {PATH: {8: "Move", 23: "Restore", 27: "idle"}})
FORCE = "e2e/test_force.py::test_force_stops_everything_at_once"
PLAIN, FAST, TWISTED = f"{FORCE}[api]", f"{FORCE}[cli]", f"{FORCE}[api][restart-server@begun]"
RAN = {PLAIN: "enter on leave", FAST: "enter fast on leave", TWISTED: "enter fast on leave restore"}


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=n", "-c", "user.email=n@example.com", *arguments]
    return subprocess.check_output(command, text=True)


@pytest.fixture
def checkout(tmp_path):
    (folder := tmp_path / "my nomad").joinpath(PATH).parent.mkdir(parents=True)
    (folder / PATH).write_text(SOURCE)
    (folder / "go.mod").write_text("module github.com/hashicorp/nomad\n\ngo 1.21\n")
    for command in "init -qb main", "add .", "commit -qm first":
        git(folder, *command.split())
    return folder


@pytest.fixture
def chart(checkout, tmp_path):
    runs = [(name, name == TWISTED, [BLOCKS[b] for b in blocks.split()]) for name, blocks in RAN.items()]
    survey.survey("9.9.9", PROGRAM, checkout, runs).save(tmp_path / "map.json")
    return maps.load(tmp_path / "map.json")


@pytest.fixture
def edit(checkout):
    def diff(old, new):
        assert old in SOURCE
        (checkout / PATH).write_text(SOURCE.replace(old, new))
        return git(checkout, "diff")

    return diff


def ranked(text, chart):
    scores = ranking.of(diffs.parse(text, "it"), chart).scores
    return list(ranking.in_order(scores, {name: [8] for name in scores}))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("count = 9", "count = 8", [FAST, PLAIN]),
        ("\t\tcount = 9\n", "", [FAST, PLAIN]),
        ("return 2", "return 1", [TWISTED]),
        ("return 3", "return 1", []),
        ("// Move moves.", "// It moves.", []),
        ("limit int", "limit uint", [FAST, TWISTED, PLAIN]),
        ("func idle() int {", "func fresh() { idle() }\n\nfunc idle() int {", [FAST, TWISTED, PLAIN]),
    ],
)
def test_the_most_specific_come_first_and_a_twist_only_for_what_nothing_else_runs(
    chart, edit, old, new, expected
):
    assert ranked(edit(old, new), chart) == expected


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("a/nomad/", "nomad/").replace("b/nomad/", "nomad/").encode(),
        lambda text: text[text.index("---") :].replace("a/", "old/src/").replace("b/", "/new/src/").encode(),
        lambda text: text.replace("\n+\t", "\n\x1b[32m+\x1b[m\t").encode(),
        lambda text: f"From 1 Mon\nSubject: caf\xe9\n\n- one\n---\n a | 1 +\n\n{text}-- \n2.39\n".encode(
            "latin-1"
        ),
        lambda text: text.replace("nomad/mover/move.go", "nomad/before_it_moved.go").encode(),
    ],
)
def test_a_diff_works_as_people_save_it(chart, edit, tmp_path, save):
    (tmp_path / "it.patch").write_bytes(save(edit("return 2", "return 1")))
    assert list(ranking.of(diffs.read(str(tmp_path / "it.patch")), chart).scores) == [TWISTED]


def test_a_checkout_has_changed_what_is_committed_unsaved_or_untracked_since_it_left_its_trunk(
    checkout, edit
):
    git(checkout, "checkout", "-qb", "mine")
    edit("return 2", "return 1")
    git(checkout, "commit", "-qam", "mine")
    git(checkout, "checkout", "-q", "main")
    edit("count = 9", "count = 7")
    git(checkout, "commit", "-qam", "theirs")
    git(checkout, "checkout", "-q", "mine")
    (checkout / PATH).write_text((checkout / PATH).read_text().replace("return 3", "return 4"))
    (checkout / "nomad/néw one.go").write_text("package nomad\n\nfunc added() {\n\tprintln()\n}\n")

    def changed(*base):
        files = diffs.read(str(checkout / "nomad"), *base).files
        return {(file.path, line.function) for file in files for line in file.lines if line.kind == "+"}

    assert changed() == {(PATH, "Restore"), (PATH, "idle"), ("nomad/néw one.go", "added")}
    assert changed("HEAD") == changed() - {(PATH, "Restore")}
    git(checkout, "branch", "-qD", "main")
    with pytest.raises(BadInput, match="name the base with --changed-base"):
        changed()


def test_what_is_no_diff_is_refused(edit):
    with pytest.raises(BadInput, match="not a whole unified diff"):
        diffs.parse(edit("return 2", "return 1")[:-30], "it")
    with pytest.raises(BadInput, match="not a unified diff"):
        diffs.parse(SOURCE, "it")


def test_a_map_is_made_only_from_the_builds_own_source(checkout, edit):
    edit("// Move moves.", "// Move\n// moves.")
    with pytest.raises(BadInput, match="not the source of that build"):
        survey.survey("9.9.9", PROGRAM, checkout, [])


@pytest.mark.parametrize(
    ("text", "said"), [('{"version": 2}', "newer drainproof"), ("[]", "not a map"), ("{", "not valid JSON")]
)
def test_what_is_no_map_is_refused(tmp_path, text, said):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(BadInput, match=said):
        maps.load(tmp_path / "bad.json")


def test_a_map_of_version_1_opens():
    chart = maps.load(maps.BUNDLED.parents[1] / "tests/samples/map-v1.json")
    assert chart.names(chart.function(PATH, "Restore").run_by) == [TWISTED]


def test_the_budget_counts_workers_and_cores_and_passes_over_what_is_too_long():
    wishes = {"first": [90], "a": [30, 30], "long": [50], "b": [20], "c": [20], "d": [20]}
    assert budget.fitting(wishes, 10, workers=1, cores=2) == ["first"]
    del wishes["first"]
    assert budget.fitting(wishes, 60, workers=2, cores=2) == ["a", "b", "c"]
    assert len(budget.fitting({str(n): [10] for n in range(100)}, 60, workers=100, cores=2)) == 51


def measured(checkout, program=PROGRAM):
    """As if the patch had brought all of the source."""
    text = git(checkout, "show", "HEAD")
    return lines.measure(
        diffs.parse(text, "it"), program, {BLOCKS[b] for b in RAN[FAST].split()}, str, "nomad"
    )


def test_a_line_that_never_ran_is_found_in_a_function_that_did(checkout):
    found = measured(checkout)
    assert [line.number for line in found.unrun] == [18, 23, 24, 27, 28]
    assert (found.total, found.doubt) == (15, "")


def test_another_builds_line_numbers_prove_nothing(checkout):
    found = measured(checkout, PROGRAM._replace(functions={PATH: {8: "Move", 22: "Restore", 26: "idle"}}))
    assert (found.total, found.unrun) == (0, ()) and "not built from this patch" in found.doubt
    assert measured(checkout, Program({}, {})).unmeasured == (PATH,)


def test_a_signature_of_several_lines_fits_the_build_that_counts_from_its_last(tmp_path):
    text = ["package mover", "func Long(", "\tn int,", ") int {", "\treturn n", "}"]
    (tmp_path / PATH).parent.mkdir(parents=True)
    (tmp_path / PATH).write_text("\n".join(text))
    program = Program({PATH: [body := Block(PATH, "4.7,6.2")]}, {PATH: {4: "Long"}})
    diff = "\n".join(
        ["--- /dev/null", f"+++ b/{PATH}", "@@ -0,0 +1,6 @@", *(f"+{line}" for line in text), ""]
    )

    chart = survey.survey("main", program, tmp_path, [(PLAIN, False, [body])])
    found = lines.measure(diffs.parse(diff, "it"), program, {body}, str, "nomad")

    assert chart.names(chart.function(PATH, "Long").run_by) == [PLAIN]
    assert (found.doubt, found.unrun) == ("", ())


def test_a_later_hunk_of_a_function_that_was_split_belongs_to_the_new_part():
    first = ["@@ -2,1 +2,3 @@ func Whole() {", " \ta()", "+}", "+func Rest() {"]
    second = ["@@ -20,1 +22,2 @@ func Whole() {", " \tb()", "+\tc()"]
    diff = "\n".join([f"--- a/{PATH}", f"+++ b/{PATH}", *first, *second, ""])

    assert diffs.parse(diff, "it").files[0].lines[-1].function == "Rest"


def test_the_reports_list_the_lines_that_no_shard_ran(tmp_path, monkeypatch):
    unrun = [SourceLine("a,b.go", number, "if a <b> c {") for number in (3, 4, 9, 12)]
    whole = PatchRun(origin="it", map="a map", budget=60, chosen=(FAST,), left_out=(PLAIN,))
    shards = {
        tmp_path / str(n): Run(
            results=[result()], patch=replace(whole, lines=LinesRun(nomad="n", total=7, unrun=some))
        )
        for n, some in enumerate([tuple(unrun), tuple(unrun[:3])])
    }
    matrix = Matrix(merge.merge(shards, tmp_path))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")

    page, said = publish(matrix, tmp_path).read_text(), [line.text for line in terminal.summary(matrix)]

    assert "No scenario ran 3 of its 7 new or altered line(s) of code." in said
    assert "  a,b.go:9: if a <b> c {" in said and f"  {PLAIN}" in said
    assert "a,b.go:9" in page and "a &lt;b&gt; c" in page and PLAIN in page and "a,b.go:12" not in page
    assert [note.split(",title")[0] for note in patch.annotations(Run.load(tmp_path).patch)] == [
        "::warning file=a%2Cb.go,line=3,endLine=4",
        "::warning file=a%2Cb.go,line=9,endLine=9",
    ]


@pytest.fixture
def select(pytester, chart, tmp_path):
    def scenarios(*arguments):
        suite = maps.BUNDLED.parents[1] / "e2e"
        files = [suite / "test_force.py", suite / "test_max_parallel.py"]
        options = [f"--map={tmp_path}/map.json", "--import-mode=importlib", *arguments]
        (done,) = pytester.inline_run("--co", *files, *options).getcalls("pytest_collection_finish")
        return [selection.scenario_id(item) for item in done.session.items]

    return scenarios


def test_what_is_newer_than_the_map_comes_last_and_the_budget_says_what_it_left_out(
    select, edit, checkout, capsys
):
    edit("limit int", "limit uint")
    everything = select(f"--changed={checkout}", "--budget=1h")
    assert everything[:3] == [FAST, TWISTED, PLAIN] and len(everything) > 5

    again = "-p", "drainproof.plugin.gating", f"--only-again=1:{PLAIN}"
    assert select(f"--changed={checkout}", "--budget=1", *again) == [PLAIN]
    capsys.readouterr()
    assert select(f"--changed={checkout}", "--budget=1") == [FAST]
    assert (
        f"adds the {len(everything) - 1} that were left out, beginning with:\n  {TWISTED}"
        in capsys.readouterr().out
    )


def test_k_takes_a_bug_a_rule_and_a_part_of_nomad(select):
    (shows_it,) = select("-k", "26175")
    assert shows_it.endswith("test_a_mark_counts_before_the_scheduler_has_acted_on_it")
    assert shows_it in (paced := select("-k", "Max-Parallel")) and FAST not in paced
    assert select("-k", "mover") == select("-k", "mover/move.go") == [FAST]
    assert select("-k", "2617 or move.g") == []


def test_a_diff_from_a_pipe_reaches_the_workers_and_nothing_reached_is_no_pass(chart, edit, tmp_path, nomad):
    def run(text):
        command = [sys.executable, "-m", "drainproof", "run", "e2e/test_force.py", "--changed", "-", "-n1"]
        command += ["--map=map.json", f"--nomad={nomad.path}", "--artifacts=out", "--budget=1"]
        return subprocess.run(command, input=text, cwd=tmp_path, capture_output=True, text=True)

    idle = run(edit("return 3", "return 4"))
    assert idle.returncode == pytest.ExitCode.NO_TESTS_COLLECTED, idle.stdout + idle.stderr
    assert f"no scenario reaches {PATH} idle" in idle.stdout and "Nothing was tested" in idle.stdout

    done = run(edit("count = 9", "count = 8"))
    assert done.returncode == 0, done.stdout + done.stderr
    stored = json.loads((tmp_path / "out/results.json").read_text())
    assert [one["scenario"] for one in stored["results"]] == stored["patch"]["chosen"] == [FAST]
    assert stored["patch"]["left_out"][0] == PLAIN and "--changed" not in stored["results"][0]["command"]


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_a_map_is_made_from_gos_own_data(checkout, tmp_path, capsys):
    (checkout / "main.go").write_text(
        'package main\n\nimport (\n\t"os"\n\n\t"github.com/hashicorp/nomad/nomad/mover"\n)\n\n'
        "func main() {\n\tnew(mover.Mover).Move(os.Args[1])\n}\n"
    )
    subprocess.run(
        ["go", "build", "-cover", "-buildvcs=false", "-o", tmp_path / "it", "."], cwd=checkout, check=True
    )
    results = [
        replace(result(), scenario=name, folder=how) for name, how in [(PLAIN, "slow"), (FAST, "fast")]
    ]
    whole = coverage.folder_for(results[0].build, out := tmp_path / "out")
    for one in results:
        (own := out / one.folder / coverage.OWN).mkdir(parents=True)
        subprocess.run([tmp_path / "it", one.folder], env={**os.environ, "GOCOVERDIR": str(own)}, check=True)
        coverage.gather(own, whole)
    Run(results=results).save(out)

    assert cli.main(["map", f"--source={checkout}", f"--from={out}", f"--map={tmp_path}/new.json"]) == 0

    chart = maps.load(tmp_path / "new.json")
    move = chart.function(PATH, "Mover.Move")
    assert chart.names(move.run_by) == [PLAIN, FAST] and list(map(chart.names, move.lines.values())) == [
        [FAST]
    ]
    added = diffs.parse(git(checkout, "show", "HEAD"), "it")
    found = lines.measure(added, coverage.program_in(whole), coverage.blocks_run(whole), str, "it")
    assert {18, 24, 28} <= {line.number for line in found.unrun} <= {18, 23, 24, 27, 28}
