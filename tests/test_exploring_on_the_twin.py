"""The twin finds suspects, and only real clients make findings of them."""

import dataclasses
from contextlib import closing

import psutil
import pytest
from test_explorer import attempt_of, finding

from drainproof.backends.settings import Settings
from drainproof.explore import outcome, twin
from drainproof.explore.corpus import Corpus
from drainproof.explore.discoveries import Discoveries
from drainproof.explore.generate import generate
from drainproof.explore.hunt import Hunt
from drainproof.explore.moves.client_faults import RestartClient
from drainproof.explore.moves.closing import Drain, SelfDrain
from drainproof.explore.moves.cluster import AddNode, Gc
from drainproof.explore.moves.job_runs import Run
from drainproof.explore.moves.jobs import Scale
from drainproof.explore.moves.server_faults import KillServer
from drainproof.explore.moves.single_allocations import SignalAlloc
from drainproof.explore.moves.volumes import SlowCsi
from drainproof.explore.runner import Runner, each_of
from drainproof.explore.schedule import Schedule
from drainproof.explore.search import Search
from drainproof.explore.suspects import Suspects
from drainproof.judging.judge import Judge
from drainproof.judging.rules import BUILT_IN

SHORT = Schedule(steps=(Run(job="a"), Drain(node=1)))
LONG = Schedule(steps=(*SHORT.steps, Gc()))


@pytest.fixture
def found(tmp_path):
    return Discoveries(tmp_path, excuse_known=True)


@pytest.fixture
def suspects(found):
    return Suspects(found)


@pytest.fixture
def play(found, suspects, tmp_path):
    def play(schedule, *findings, on_twin=False):
        attempt = dataclasses.replace(attempt_of(schedule, tmp_path, *findings), on_twin=on_twin)
        found.add(attempt)
        suspects.hear(attempt)

    return play


def test_a_twin_gets_a_schedule_without_what_takes_a_real_client():
    steps = Run(job="a", volume="own"), SlowCsi(after=1), RestartClient(node=1, after=1), Drain(node=1)

    assert twin.fit(Schedule(steps=steps)).steps == (Run(job="a"), Drain(node=1, after=2))
    assert twin.fit(Schedule(steps=(Run(job="a"), SelfDrain(node=1)))) is None
    fitted = filter(None, (twin.fit(generate(1, number, faults=True)) for number in range(300)))
    assert {schedule.needs("1.11.3").profile for schedule in fitted} == {None}


def test_the_rules_that_a_twin_leaves_out_exist():
    assert set(twin._ABOUT_CLIENTS.split()) < {rule.name for rule in BUILT_IN}


def test_a_finding_is_reported_only_once_real_clients_have_shown_it(play, found, suspects, tmp_path):
    play(LONG, finding("stuck"), on_twin=True)
    play(SHORT, finding("stuck"), on_twin=True)
    assert (found.new, [path.name for path in tmp_path.glob("*/*.yaml")]) == ([], ["stuck.yaml"])

    assert [suspects.next_to_confirm(), suspects.next_to_confirm()] == [SHORT, None]
    play(SHORT)
    assert (found.new, suspects.next_to_confirm()) == ([], LONG)
    play(LONG, finding("stuck"))

    assert [discovery.example.on_twin for discovery in found.new] == [False]
    assert (list(suspects), suspects.next_to_confirm()) == ([], None)
    assert list(tmp_path.glob("unconfirmed/*")) == []


@pytest.mark.parametrize(("issue", "tries"), [(None, 3), ("2685", 1)])
def test_what_real_clients_never_show_is_given_up_and_stays_on_disk(
    play, found, suspects, nomad, issue, tries
):
    def real_runs():
        return len([play(schedule) for schedule in iter(suspects.next_to_confirm, None)])

    play(SHORT, finding("stuck", issue), on_twin=True)
    assert real_runs() == tries
    play(LONG, finding("stuck", issue), on_twin=True)
    assert real_runs() == 1

    (suspect,) = suspects
    assert (found.by_key, Schedule.load(suspect.path).finding) == ({}, "stuck")
    (search,) = outcome.run_of(found, nomad, [], 0, [], suspects).results
    assert f"seen 2 time(s) on the twin, and in none of {tries + 1} real run(s)" in search.judgement.reason


def test_a_search_whose_twins_reach_no_verdict_is_inconclusive(play, found):
    play(SHORT)
    assert found.is_conclusive
    found.on_twins["inconclusive"] += 1
    assert not found.is_conclusive


def test_acted_clients_do_to_each_allocation_what_real_ones_do(nomad, tmp_path):
    steps = (
        Run(job="slow", node=1, stop_seconds=1, shutdown_delay=1),
        Run(job="grows", node=2),
        Run(job="killed", node=2, type="batch"),
        Run(job="done", node=2, type="batch", seconds=1),
        Drain(node=1, deadline=3600),
        AddNode(),
        Scale(job="grows", count=2),
        SignalAlloc(job="killed", signal="SIGTERM"),
    )
    runner = Runner(Settings(), nomad, Judge.load(), 4, tmp_path)
    schedules = [Schedule(clients=2, steps=steps)]

    def fates(attempt):
        names = {job_id: steps[position].job for position, job_id in attempt.trace.job_ids.items()}
        lasts = (life.last for life in attempt.timeline.lives.values())
        return sorted((names[a.job_id], a.desired, a.status, a.marked, str(a.healthy)) for a in lasts)

    real, acted = sorted(
        runner.run(each_of(schedules), for_twins=each_of(schedules)), key=lambda a: a.on_twin
    )

    assert (real.judgement.outcome, acted.judgement.outcome) == ("passed", "passed")
    assert fates(acted) == fates(real)
    assert len(fates(real)) == 6
    (moved,) = (life for life in acted.timeline.lives.values() if life.drained)
    assert moved.ended.at - moved.stopped.at > 2


def test_a_real_bug_is_met_on_the_twin_and_then_on_real_clients(nomad, found, tmp_path):
    stuck = Schedule(clients=1, steps=(Run(job="a", type="sysbatch", node=1, seconds=3), Drain(node=1)))

    class Once(Search):
        for_twin, for_clients = staticmethod(each_of([stuck])), staticmethod(each_of([]))

    corpus = Corpus(tmp_path / "corpus")
    hunt = Hunt(
        Runner(Settings(), nomad, Judge.load(), 4, tmp_path), Once(corpus, 1, faults=False), corpus, found
    )

    with closing(hunt.run(60)) as attempts:
        shown = [
            (attempt.on_twin, [first.finding.known_issue for first in firsts]) for attempt, firsts in attempts
        ]

    assert shown == [(True, []), (False, ["sysbatch-ends-mid-drain"])]


def test_a_twins_server_plays_on_as_new_and_still_sleeps_through_a_wake_up(nomad, tmp_path):
    messy = (
        Run(job="a", node=1, count=2, namesake=True),
        Drain(node=1, deadline=3600),
        KillServer(seconds=0.1),
    )
    stuck = (Run(job="b", type="sysbatch", node=1, seconds=3), Drain(node=1))
    waiting = [Schedule(clients=2, steps=messy)]
    runner = Runner(Settings(), nomad, Judge.load(), 1, tmp_path)

    with closing(runner.run(each_of([]), for_twins=lambda: waiting.pop() if waiting else None)) as attempts:
        first = next(attempts)
        assert "Nomad agent started" in (first.folder / "server-1.log").read_text()
        waiting.append(Schedule(clients=1, steps=stuck))
        second = next(attempts)
        assert "Nomad agent started" not in (second.folder / "server-1.log").read_text()
        servers = [p for p in psutil.Process().children(recursive=True) if "agent" in p.cmdline()]

    assert [server.is_running() for server in servers] == [False]
    assert second.judgement.known_issues == ["sysbatch-ends-mid-drain"]
    assert [len(second.timeline.nodes), len(second.timeline.job_states), len(second.timeline.lives)] == [
        1,
        1,
        1,
    ]
