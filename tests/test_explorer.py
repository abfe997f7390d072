import ast
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import accumulate, dropwhile
from pathlib import Path
from random import Random
from typing import get_args

import pytest
from msgspec.structs import replace

from drainproof import BadInput
from drainproof.backends.settings import Settings
from drainproof.explore import behaviours, outcome, scenario_file
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.events import OF_AN_ALLOCATION
from drainproof.explore.generate import MOST_ACTIONS, generate
from drainproof.explore.ingredients import Ingredients
from drainproof.explore.moves import MOVES
from drainproof.explore.moves.closing import Drain, Eligible
from drainproof.explore.moves.cluster import Gc
from drainproof.explore.moves.job_runs import MOST_JOBS, Run
from drainproof.explore.moves.jobs import Purge, Stop
from drainproof.explore.mutate import mutate
from drainproof.explore.player import Trace
from drainproof.explore.runner import Attempt, Runner, each_of
from drainproof.explore.schedule import Schedule
from drainproof.explore.script import Script, literal
from drainproof.explore.search import Search
from drainproof.explore.shrink_findings import shrink_all
from drainproof.explore.simplify import Simplifier
from drainproof.explore.step import Event, JobType
from drainproof.history.file import History
from drainproof.history.records import Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues
from drainproof.judging.findings import Finding, Judgement
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import build

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "guides" / "explorer.md"
SAMPLES = Path(__file__).parent / "samples"
RECORDED = History.load(SAMPLES / "run-v1" / "kill-timeout" / "history.jsonl")


def attempt_of(schedule, folder, *findings, lines=("(node_1,) = cluster.nodes",), idle=()):
    """As if the schedule had been played, and had given the recorded history."""
    (folder / "played").mkdir(exist_ok=True)
    trace = Trace(list(lines), {n: 0.0 for n in range(len(schedule.steps)) if n not in idle})
    judgement = Judgement(outcome="failed" if findings else "passed", findings=findings)
    ingredients = Ingredients(agents={name: {} for name in RECORDED.header.servers})
    return Attempt(schedule, judgement, Timeline(RECORDED), trace, ingredients, folder / "played")


def finding(name, known_issue=None):
    return Finding(source="rule", name=name, message="", promise="it holds", known_issue=known_issue)


RELEASED = """drain cancel eligible ineligible self-drain add-node gc run update scale stop purge promote
fail-deployment stop-alloc restart-alloc signal-alloc slow-csi fail-csi restart-client kill-client
freeze-client reload-client purge-node restart-server kill-server freeze-server pause-scheduler"""


def name_of(move):
    return move.__struct_config__.tag


def test_a_seed_always_gives_the_same_blind_schedules(monkeypatch):
    """Also in another process and on another Python: people note seeds down. Say so if they change."""
    released = [move for move in MOVES if name_of(move) in RELEASED.split()]
    monkeypatch.setattr("drainproof.explore.generate.MOVES", released)
    steps = [step.given() for n in range(50) for step in generate(1, n, faults=n % 2 == 1).steps]
    assert hashlib.sha256(repr(steps).encode()).hexdigest()[:16] == "19e5bb107469ba80"
    assert generate(2, 0) != generate(1, 0)


def test_schedules_use_the_whole_vocabulary_and_faults_only_on_request():
    schedules = [generate(7, number, faults=True) for number in range(600)]
    steps = [step for schedule in schedules for step in schedule.steps]
    assert set(map(type, steps)) == set(MOVES)
    assert {step.type for step in steps} == set(get_args(JobType))
    assert {step.when for step in steps} == {None, *get_args(Event)}
    assert {name for step in steps for name in step.given()} == {"do"}.union(
        *(move.defaults() for move in MOVES)
    )
    assert {schedule.profile for schedule in schedules} == {None, "ha", "secure"}
    assert not [step for number in range(200) for step in generate(7, number).steps if step.fault]


def test_the_docs_list_every_move():
    table = PAGE.read_text().partition("| `do` | Takes |")[2].partition("\n\n")[0]
    listed = re.findall(r"`([a-z-]+)`", " ".join(row.split("|")[1] for row in table.splitlines()[1:]))
    assert sorted(listed) == sorted(map(name_of, MOVES))


def test_a_move_is_one_file(drainproof, tmp_path):
    """The one that the docs show is drawn, stored, played, and written as a scenario and as commands."""
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    package = shutil.copytree(ROOT / "src" / "drainproof", tmp_path / "src" / "drainproof")
    (package / "explore" / "moves" / "reconcile.py").write_text(example)
    for folder in "jobs", "fixtures":
        (tmp_path / folder).symlink_to(ROOT / folder)
    (tmp_path / "always.py").write_text(
        "from drainproof import Violation, rule\n"
        "always = rule('always', 'never holds')(lambda timeline: iter([Violation('so it is', [])]))"
    )
    draw = """from pathlib import Path
from drainproof.explore.generate import generate
from drainproof.explore.schedule import Schedule
steps = (s for n in range(200) for s in generate(1, n).steps if s.do == "reconcile" and s.times == 2)
Schedule(clients=1, steps=(next(s for s in steps if not s.when),)).save(Path("drawn.yaml"))"""
    env = {"PYTHONPATH": str(tmp_path / "src")}
    subprocess.run([sys.executable, "-c", draw], cwd=tmp_path, env=os.environ | env, check=True)

    arguments = ["--replay=drawn.yaml", "--repeat=1", "--rules=always.py", "--artifacts=found"]
    done = drainproof("explore", *arguments, env=env)

    assert done.returncode == 1, done.output
    new = tmp_path / "found" / "new"
    assert (new / "test_always.py").read_text().count('cluster.cli("system", "reconcile", "summaries")') == 2
    assert (new / "always.md").read_text().splitlines().count("nomad system reconcile summaries") == 2


def test_a_scenario_waits_for_what_the_explorer_waited_for():
    allocations = Timeline(RECORDED).all(Allocation)
    for test, words in OF_AN_ALLOCATION.values():
        assert [eval(words, {"a": a}) for a in allocations] == list(map(test, allocations))
        assert set(map(test, allocations)) == {True, False}


def test_a_script_names_only_what_it_uses_and_keeps_no_call_that_failed():
    class Job:
        def __init__(self):
            self.agent = self.consul = None
            self.nodes = []

        def run(self, name, *, on=None, count=1):
            return Job()

        def stop(self):
            raise BadInput("no")

    cluster = Job()
    cluster.nodes = [Job(), Job()]
    script = Script(cluster)
    script.do(cluster.run, "idle", on=None, count=1)
    job = script.do(cluster.run, 'a"b', on=cluster.nodes[1], count=0)
    script.do(job.run, signal.SIGHUP)
    with pytest.raises(BadInput):
        script.do(job.stop)

    assert [line for line in script.lines if "sleep" not in line] == [
        "_, node_2 = cluster.nodes",
        'cluster.run("idle")',
        """job_1 = cluster.run('a"b', on=node_2, count=0)""",
        "job_1.run(signal.SIGHUP)",
    ]


def test_mutants_differ_and_are_no_larger_than_blind_schedules():
    random, schedule, seen = Random(1), generate(1, 1), set()
    for number in range(300):
        seen.add(schedule := mutate(random, schedule, generate(2, number), faults=False))
        assert len(schedule.steps) <= MOST_JOBS + MOST_ACTIONS + 1
        assert any("drain" in step.do for step in schedule.steps)
    assert len(seen) > 290


def test_a_saved_schedule_reads_back_the_same(tmp_path):
    for number in range(30):
        generate(3, number, faults=True).save(tmp_path / "s.yaml")
        assert Schedule.load(tmp_path / "s.yaml") == generate(3, number, faults=True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("steps: [{do: drian, node: 1}]", "did you mean 'drain'"),
        ("steps: [{node: 1}]", "`do` is missing"),
        ("steps: [{do: gc, nod: 1}]", "did you mean 'node'"),
        ("steps: [{do: drain}]", "needs a `node`"),
        ("steps: [{do: drain, node: 4}]", "there are 3 clients"),
        ("steps: [{do: stop, job: a}]", "no earlier step runs"),
        ("steps: [{do: gc, when: marked}]", "`of` names the job"),
        ("steps: [{do: gc, when: marked, of: a}]", "no earlier step runs"),
        ("profile: ha\nsteps: [{do: run, job: a, volume: own}]", "takes no `profile`"),
        ("steps: [{do: gc, after: -1}]", "not a duration"),
        ("steps: []", "1 to 200 steps"),
        ("version: 3\nsteps: [{do: gc}]", "format version is 3"),
    ],
)
def test_a_wrong_schedule_is_refused(tmp_path, text, complaint):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(BadInput, match=complaint):
        Schedule.load(tmp_path / "s.yaml")


def test_text_stays_text_in_a_scenario():
    text = "\"); raise SystemExit('\\\n"
    assert eval(literal([text, {text: 1.5}])) == [text, {text: 1.5}]


def test_a_behaviour_is_an_order_of_events_whatever_their_times():
    shown = behaviours.shown_by(Timeline(RECORDED))
    assert "service: drained, marked, told to stop" in shown

    later = [replace(record, at=record.at + 0.2) for record in RECORDED.records]
    assert behaviours.shown_by(Timeline(History(RECORDED.header, later, RECORDED.end))) == shown
    unmarked = [replace(r, marked=False) if hasattr(r, "marked") else r for r in RECORDED.records]
    assert behaviours.shown_by(Timeline(History(RECORDED.header, unmarked, RECORDED.end))) - shown


def test_the_corpus_keeps_what_was_new_as_it_was_played_and_carries_it_over(tmp_path):
    steps = Run(job="a"), Gc(after=1), Drain(node=1, after=0.5)
    corpus = Corpus(tmp_path / "corpus")
    corpus.add(attempt_of(Schedule(steps=steps), tmp_path, idle=[1]))
    corpus.add(attempt_of(generate(1, 1), tmp_path))  # the same history, so nothing new
    generate(1, 2).save(tmp_path / "corpus" / "by-hand.yaml")

    next_night = Corpus(tmp_path / "corpus")

    (entry,) = next_night.entries
    assert entry.schedule.steps == (steps[0], replace(steps[2], after=1.5))
    assert next_night.seen.keys() == corpus.seen.keys() != set()
    guided, blind = (
        Search(next_night, 1, faults=False, blind=blind, uses_twins=False).for_clients
        for blind in (False, True)
    )
    assert guided() == generate(1, 2)
    assert [blind() for _ in range(4)] == [generate(1, n) for n in range(4)] != [guided() for _ in range(4)]
    assert any(guided() and entry.children for _ in range(200))


def test_pruning_keeps_every_behaviour_and_every_schedule_of_the_users(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    for number, shown in enumerate(["ab", "bc", "abcd", "de", "f"]):
        attempt = attempt_of(Schedule(steps=(Drain(node=1, after=number),)), tmp_path)
        vars(attempt)["behaviours"] = set(shown)
        corpus.add(attempt)
    LONG.save(corpus.folder / "by-hand.yaml")
    (corpus.folder / "by-hand.txt").write_text("a\n")

    Corpus(corpus.folder).prune()

    kept = sorted("".join(sorted(entry.behaviours)) for entry in Corpus(corpus.folder).entries)
    assert kept == ["a", "abcd", "de", "f"]
    assert len(list(corpus.folder.iterdir())) == 2 * len(kept)


def test_a_search_has_a_result_for_each_finding_and_is_no_pass_without_verdicts(tmp_path):
    found, nomad = Discoveries(tmp_path, excuse_known=True), build.resolve(build.PINNED)

    def outcomes():
        run = outcome.run_of(found, nomad, known_issues.bundled(), 0.0, ["again"])
        return {result.scenario: result.judgement.outcome for result in run.results}, list(run.known_issues)

    assert outcomes() == ({"explore::search": "inconclusive"}, [])
    found.add(attempt_of(LONG, tmp_path, finding("stuck", known_issue="2685"), finding("lost")))
    assert outcomes() == (
        {"explore::search": "passed", "explore::2685-stuck": "known", "explore::lost": "failed"},
        ["2685"],
    )


LONG = Schedule(
    profile="ha",
    steps=(
        Run(job="a", node=1),
        Run(job="b", node=2, count=3, stop_seconds=30, helper="sidecar"),
        Drain(node=3, after=1),
        Drain(node=2, after=0.5, deadline=3600, ignore_system=True),
        Gc(after=0.7),
        Stop(job="a", when="marked", of="b", after=0.8),
        Purge(job="b", after=0.4),
        Eligible(node=2, after=2),
    ),
)


def purges_slow_work(schedule):
    slow = any(step.job == "b" and step.stop_seconds > 1.5 and step.node == 2 for step in schedule.steps)
    waiting = list(dropwhile(lambda step: not step.when, schedule.steps))
    moments = zip(waiting, accumulate(step.after for step in waiting), strict=True)
    purged = any(step.do == "purge" and moment > 1.1 for step, moment in moments)
    return slow and purged and any((step.do, step.node) == ("drain", 2) for step in schedule.steps)


def test_shrinking_keeps_the_steps_values_and_timing_that_matter():
    simplifier = Simplifier(LONG)
    while batch := [candidate for _ in range(4) if (candidate := simplifier.propose())]:
        for candidate in batch:
            simplifier.hear(candidate, shown=purges_slow_work(candidate))

    assert simplifier.best == Schedule(
        clients=2,
        steps=(
            Run(job="b", node=2, stop_seconds=2),
            Drain(node=2),
            Purge(job="b", when="marked", of="b", after=1.2),
        ),
    )


def test_findings_met_while_shrinking_are_kept_and_shrunk_within_the_one_budget(tmp_path):
    limits = []

    class Pretending:
        def run(self, source, limit):
            limits.append(limit)
            while schedule := source():
                verbs = {step.do for step in schedule.steps}
                shown = {
                    "first": purges_slow_work(schedule),
                    "second": "run" in verbs and "purge" not in verbs,
                }
                yield attempt_of(schedule, tmp_path, *(finding(name) for name in shown if shown[name]))

    found = Discoveries(tmp_path, excuse_known=True)
    found.add(attempt_of(LONG, tmp_path, finding("first")))

    list(shrink_all(Pretending(), found, budget=100, tries=2))

    saved = {path.stem: Schedule.load(path) for path in tmp_path.glob("new/*.yaml")}
    assert {name: (len(s.steps), s.reproduced) for name, s in saved.items()} == {
        "first": (3, "2 of 2"),
        "second": (2, "2 of 2"),
    }
    assert len(limits) == 2 and max(limits) < 100


def test_a_known_issue_does_not_hide_the_same_symptom_with_another_cause(tmp_path):
    found = Discoveries(tmp_path, excuse_known=True)
    found.add(attempt_of(LONG, tmp_path, finding("stuck", known_issue="bug")))
    found.add(attempt_of(LONG, tmp_path, finding("stuck")))
    assert [discovery.path for discovery in found.new] == [tmp_path / "new" / "stuck.yaml"]


def test_a_scenario_file_has_short_lines(tmp_path):
    tasks = {name: {"prepare": "x" * 60, "last_words": "y" * 60} for name in "ab"}
    lines = ["_, node_2 = cluster.nodes", f'cluster.run("custom", tasks={literal(tasks)})']
    text = scenario_file.write(attempt_of(LONG, tmp_path, lines=[*lines, "node_2.drain()"]), finding("a-b"))

    assert max(map(len, text.splitlines())) <= 110
    assert "_, node_2 = cluster.nodes\n    cluster.run(\n" in text
    assert f"cluster.run('custom', tasks={tasks})" in ast.unparse(ast.parse(text))


@pytest.mark.parametrize(("version", "status", "rate"), [("1.5.0", 1, "1 of 1"), ("1.5.6", 0, "0 of 1")])
def test_a_schedule_of_the_first_format_replays_on_real_nomad(drainproof, version, status, rate):
    sample = SAMPLES / "schedule-v1.yaml"
    done = drainproof("explore", "--replay", sample, "--nomad", version, "--repeat", 1, "--known-issues=fail")
    assert done.returncode == status, done.output
    assert f"reproduced in {rate} runs" in done.stdout


def test_a_finding_shows_again_as_a_scenario_and_by_its_reports_commands(drainproof, nomad, tmp_path):
    arguments = ["--repeat=1", "--known-issues=fail", "--artifacts=found"]
    drainproof("explore", "--replay", SAMPLES / "schedule-v2.yaml", *arguments)
    (report,), (scenario,) = tmp_path.glob("found/new/*.md"), tmp_path.glob("found/new/test_*.py")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", report.read_text(), re.DOTALL | re.MULTILINE))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "nomad").symlink_to(nomad.path)
    variables = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}

    with subprocess.Popen(
        ["bash", "-c", script], env=variables, stdout=subprocess.PIPE, text=True
    ) as by_hand:
        done = drainproof("run", "--known-issues=fail", scenario)
        output = by_hand.stdout.read()

    assert done.returncode == 1 and "purged-mid-drain" in done.output, done.output
    assert re.search(r'"Name":"client-1".*"Drain":true', output), output
    assert "never saw" not in output
    assert 'failures="1"' in (tmp_path / "found" / "junit.xml").read_text()
    assert "purged-mid-drain" in (tmp_path / "found" / "report.html").read_text()
    assert drainproof("report", "found").returncode == 1


def test_an_interruption_waits_until_the_attempt_in_hand_is_dealt_with(tmp_path):
    runner = Runner(Settings(), build.resolve(build.PINNED), Judge.load(), 1, tmp_path)
    schedule = Schedule(clients=1, steps=(Drain(node=1),))
    attempts = runner.run(each_of([schedule] * 2))
    attempt = next(attempts)

    runner.interrupted.set()

    assert (attempt.folder / "history.jsonl").exists()
    with pytest.raises(KeyboardInterrupt):
        next(attempts)
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_keeps_what_was_found_and_leaves_no_cluster(tmp_path, state_dir):
    (tmp_path / "corpus").mkdir()
    Schedule.load(SAMPLES / "schedule-v1.yaml").save(tmp_path / "corpus" / "first.yaml")
    arguments = ["--nomad=1.5.0", "--seed=1", "--workers=2", "--known-issues=fail", f"--artifacts={tmp_path}"]
    command = [sys.executable, "-m", "drainproof", "explore", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as explorer:
        next(line for line in explorer.stdout if "] new: " in line)
        explorer.send_signal(signal.SIGINT)
        assert "--replay" in explorer.stdout.read()
    assert explorer.returncode == 1
    assert Schedule.load(next(tmp_path.glob("new/*.yaml"))).finding
    assert list(tmp_path.glob("corpus/*.txt"))
    assert (tmp_path / "report.html").exists()
    assert list(state_dir.iterdir()) == []
