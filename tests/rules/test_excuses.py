"""A fault excuses what it explains, and a known issue what its bug can do. Neither excuses more."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof.errors import BadInput
from drainproof.history.file import History
from drainproof.history.records import Evaluation, Fault, NodeState, TaskSpec
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.judging.known_issues import Signature

HISTORIES = Path(__file__).parent.parent / "histories"
JUDGE = Judge.load()
OVERSTAYED = [{"fault": "overstayed"}]


def restarted(story, at, agent):
    return story.fault(at, "kill", agent).fault(at + 1, "start", agent)


def stopping(header=None, **task):
    tasks = {"app": TaskSpec(**{"kill_timeout": 5} | task)}
    return Story(**header or {}).job("web", tasks=tasks).running("x", "web", "a").stop(10, "x")


def killed(story, at):
    return story.task(at, "x", state="dead", exited_at=at, killed=True).end(at, "x")


def test_a_drainer_has_no_excuse_once_the_servers_commit_again():
    def emptied():
        return restarted(
            Story().job("web").running("x", "web", "a").drain(0, "a").evict(1, "x"), 2, "server-1"
        )

    assert emptied().end(5, "x").complete(10, "a").says("drain-finishes") == "held"
    assert emptied().end(5, "x").complete(12, "a").says("drain-finishes") != "held"
    assert emptied().end(1.5, "x").complete(26, "a").says("drain-finishes") == "held"  # nothing shows it


@pytest.mark.parametrize(("fault", "excused"), [("kill", False), ("freeze", True), ("stop", True)])
def test_one_of_three_servers_may_go_on_leading_while_it_stops_or_hangs(fault, excused):
    story = Story(servers=("s1", "s2", "s3")).job("web").running("x", "web", "a").drain(0, "a")
    story.evict(1, "x").fault(2, fault, "s1").end(6, "x").complete(20, "a")

    assert (story.says("drain-finishes") == "held") == excused


def test_the_scheduler_has_to_show_for_itself_that_it_is_back():
    story = restarted(Story().job("web").running("x", "web", "a").drain(0, "a"), 1, "server-1")
    story.mark(4, "x").stop(14, "x")
    assert story.says("drain-advances") == "held"

    story.add(Evaluation(at=EPOCH + 5, index=9, id="e", job_id="other", trigger="", status="complete"))
    assert story.says("drain-advances") == [{"fault": "not-stopped"}]


def test_a_clients_restart_does_not_excuse_cutting_a_stop_short():
    story = restarted(stopping(shutdown_delay=8), 11, "a")
    assert story.note(13, "x", "signal").says("kill-timeout", 14) == [{"fault": "signalled-early"}]

    assert killed(restarted(stopping(), 11, "a"), 13).says("kill-timeout") == [{"fault": "killed-early"}]


def test_it_may_begin_the_stop_again_but_only_once():
    def again():
        return restarted(stopping(), 13, "a").note(10, "x", "signal").task(15, "x", killing_at=15)

    assert killed(again(), 15.1).says("kill-timeout") == "held"  # the first kill was still on its way
    assert killed(again(), 25).says("kill-timeout") == "held"
    assert killed(again(), 27).says("kill-timeout") == OVERSTAYED


def test_a_stop_that_comes_just_after_a_restart_is_judged_as_any_other():
    story = restarted(stopping(), 7, "a").task(10.2, "x", killing_at=10.1)

    assert killed(story, 20).says("kill-timeout") == OVERSTAYED


def test_the_order_of_a_stop_holds_across_a_restart():
    tasks = {
        "app": TaskSpec(kill_timeout=5),
        "proxy": TaskSpec(kill_timeout=5, hook="prestart", sidecar=True),
    }
    story = Story().job("web", tasks=tasks).running("x", "web", "a").task(-9, "x", "proxy", started_at=-9)
    restarted(story.stop(10, "x"), 10.5, "a").note(12, "x", "signal", "proxy").note(14, "x", "exit")

    assert story.says("stop-order") == [{"fault": "out-of-turn"}]


def test_tasks_in_a_container_end_with_their_client():
    story = restarted(stopping({"backend": "docker"}), 11, "a")

    assert killed(story, 13).says("kill-timeout") == "not exercised"


def test_a_client_needs_no_server_to_kill_a_task():
    def away():
        return stopping().task(10.2, "x", killing_at=10.1).fault(11, "kill", "server-1")

    assert killed(away(), 30).says("kill-timeout") == OVERSTAYED
    assert killed(away().service(-9, "x"), 30).says("kill-timeout") == "held"


def unexcused(name, extra=lambda timeline: (), longer=30):
    """The rules whose failures are not that bug's, once its recording has these records and lasts longer."""
    timeline = Timeline(History.load(HISTORIES / f"bug-{name}.jsonl"))
    records = sorted([*timeline.records, *extra(timeline)], key=lambda record: record.at)
    end = replace(timeline.end, at=timeline.end.at + longer)
    findings = JUDGE(Timeline(History(timeline.header, records, end))).findings
    assert findings
    return {finding.name for finding in findings if finding.source == "rule" and not finding.known_issue}


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("purged-task-outlives-drain", "complete-means-stopped"),
        ("max-run-duration", "complete-means-stopped"),
        ("purged-task-loses-volume", "csi-order"),
        ("second-kill-finds-no-cgroup", "kill-timeout"),
    ],
)
def test_a_task_that_nothing_waits_for_still_has_to_stop_in_time(name, rule):
    def runs_on(timeline):
        notes = [life.notes[-1] for life in timeline.lives.values() if life.notes and not life.last.live]
        return [replace(note, at=timeline.end.at + 599, what="alive") for note in notes]

    assert rule not in unexcused(name, longer=600)
    assert rule in unexcused(name, runs_on, longer=600)


def new_terms(timeline):
    node = timeline.drains[0].updates[-1]
    return [replace(node, at=timeline.end.at, drain=replace(node.drain, ignore_system=True))]


def new_leader(timeline):
    return [Fault(at=timeline.end.at, name=name, agent="server-1") for name in ("kill", "start")]


@pytest.mark.parametrize("look", [new_terms, new_leader])
@pytest.mark.parametrize("name", ["purged-mid-drain", "sysbatch-ends-mid-drain", "stopping-before-drain"])
def test_a_stuck_drain_is_known_only_until_the_drainer_looks_again(name, look):
    assert "drain-finishes" not in unexcused(name)
    assert "drain-finishes" in unexcused(name, look)


@pytest.mark.parametrize("name", ["27499", "cancelled-force-stops-system-job"])
def test_a_forgotten_evaluation_is_known_only_until_the_next(name):
    def evaluated(timeline):
        (job,) = [states[-1] for states in timeline.job_states.values() if states[-1].type == "system"]
        state = {"id": "e", "job_id": job.id, "trigger": "job-register", "status": "complete"}
        return [Evaluation(at=timeline.end.at, index=timeline.all(NodeState)[-1].index + 9, **state)]

    assert (unexcused(name), unexcused(name, evaluated)) == (set(), {"work-returns"})


def test_an_unknown_bound_is_refused():
    with pytest.raises(BadInput, match="its-stop"):
        Signature(rule="kill-timeout", within="it-stop")
