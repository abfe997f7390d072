import ast
import hashlib
import os
import re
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
from drainproof.explore import behaviours, scenario_file
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.generate import FAULTS, MOST_ACTIONS, MOST_JOBS, generate
from drainproof.explore.ingredients import Ingredients
from drainproof.explore.mutate import mutate
from drainproof.explore.player import Trace
from drainproof.explore.runner import Attempt, Runner, each_of
from drainproof.explore.schedule import DEFAULTS, Event, JobType, Schedule, Step, Verb
from drainproof.explore.script import call
from drainproof.explore.search import Search
from drainproof.explore.shrink import Shrinker
from drainproof.explore.shrinking import shrink_all
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import Finding, Judgement
from drainproof.judging.judge import Judge
from drainproof.nomad import build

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


def test_a_seed_always_gives_the_same_blind_schedules():
    """Also in another process and on another Python: people note seeds down."""
    steps = [step.given() for n in range(50) for step in generate(1, n, faults=n % 2 == 1).steps]
    assert hashlib.sha256(repr(steps).encode()).hexdigest()[:16] == "ff07da2a5a5110b6"
    assert generate(2, 0) != generate(1, 0)


def test_schedules_use_the_whole_vocabulary_and_faults_only_on_request():
    schedules = [generate(7, number, faults=True) for number in range(600)]
    steps = [step for schedule in schedules for step in schedule.steps]
    assert {step.do for step in steps} == set(get_args(Verb))
    assert {step.type for step in steps} == set(get_args(JobType))
    assert {step.when for step in steps} == {None, *get_args(Event)}
    assert {name for step in steps for name in step.given()} == set(DEFAULTS)
    assert {schedule.profile for schedule in schedules} == {None, "ha", "secure"}
    assert not [step for number in range(200) for step in generate(7, number).steps if step.do in FAULTS]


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
    assert eval(call("dict", key=[text, {text: 1.5}])) == {"key": [text, {text: 1.5}]}


def test_a_behaviour_is_an_order_of_events_whatever_their_times():
    shown = behaviours.shown_by(Timeline(RECORDED))
    assert "service: drained, marked, told to stop" in shown

    later = [replace(record, at=record.at + 0.2) for record in RECORDED.records]
    assert behaviours.shown_by(Timeline(History(RECORDED.header, later, RECORDED.end))) == shown
    unmarked = [replace(r, marked=False) if hasattr(r, "marked") else r for r in RECORDED.records]
    assert behaviours.shown_by(Timeline(History(RECORDED.header, unmarked, RECORDED.end))) - shown


def test_the_corpus_keeps_what_was_new_as_it_was_played_and_carries_it_over(tmp_path):
    steps = Step(do="run", job="a"), Step(do="gc", after=1), Step(do="drain", node=1, after=0.5)
    corpus = Corpus(tmp_path / "corpus")
    corpus.add(attempt_of(Schedule(steps=steps), tmp_path, idle=[1]))
    corpus.add(attempt_of(generate(1, 1), tmp_path))  # the same history, so nothing new
    generate(1, 2).save(tmp_path / "corpus" / "by-hand.yaml")

    next_night = Corpus(tmp_path / "corpus")

    (entry,) = next_night.entries
    assert entry.schedule.steps == (steps[0], replace(steps[2], after=1.5))
    assert next_night.seen.keys() == corpus.seen.keys() != set()
    guided, blind = (Search(next_night, 1, faults=False, blind=blind) for blind in (False, True))
    assert guided() == generate(1, 2)
    assert [blind() for _ in range(4)] == [generate(1, n) for n in range(4)] != [guided() for _ in range(4)]
    assert entry.children


LONG = Schedule(
    profile="ha",
    steps=(
        Step(do="run", job="a", node=1),
        Step(do="run", job="b", node=2, count=3, stop_seconds=30, helper="sidecar"),
        Step(do="drain", node=3, after=1),
        Step(do="drain", node=2, after=0.5, deadline=3600, ignore_system=True),
        Step(do="gc", after=0.7),
        Step(do="stop", job="a", when="marked", of="b", after=0.8),
        Step(do="purge", job="b", after=0.4),
        Step(do="eligible", node=2, after=2),
    ),
)


def purges_slow_work(schedule):
    slow = any(step.job == "b" and step.stop_seconds > 1.5 and step.node == 2 for step in schedule.steps)
    waiting = list(dropwhile(lambda step: not step.when, schedule.steps))
    moments = zip(waiting, accumulate(step.after for step in waiting), strict=True)
    purged = any(step.do == "purge" and moment > 1.1 for step, moment in moments)
    return slow and purged and any((step.do, step.node) == ("drain", 2) for step in schedule.steps)


def test_shrinking_keeps_the_steps_values_and_timing_that_matter():
    shrinker = Shrinker(LONG)
    while batch := [candidate for _ in range(4) if (candidate := shrinker.propose())]:
        for candidate in batch:
            shrinker.hear(candidate, shown=purges_slow_work(candidate))

    assert shrinker.best == Schedule(
        clients=2,
        steps=(
            Step(do="run", job="b", node=2, stop_seconds=2),
            Step(do="drain", node=2),
            Step(do="purge", job="b", when="marked", of="b", after=1.2),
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


def test_a_scenario_file_has_short_lines_and_only_the_names_that_it_uses(tmp_path):
    tasks = {name: {"prepare": "x" * 60, "last_words": "y" * 60} for name in "ab"}
    lines = ["node_1, node_2 = cluster.nodes", f"job_1 = {call('cluster.run', 'custom', tasks=tasks)}"]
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


def test_an_interruption_waits_until_the_attempt_in_hand_is_dealt_with(tmp_path):
    runner = Runner(Settings(), build.resolve(build.PINNED), Judge.load(), 1, tmp_path)
    schedule = Schedule(clients=1, steps=(Step(do="drain", node=1),))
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
    assert list(state_dir.iterdir()) == []
