"""The rules on real histories, and on copies of them that are doctored to break one rule each."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from story import broken_rules

from drainproof.history.file import History
from drainproof.history.records import AgentNote, Allocation, JobState, NodeState
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge

HISTORIES = Path(__file__).parent.parent / "histories"

EXERCISED = {
    "ignore-system": {"system-last", "complete-means-stopped", "drain-finishes"},
    "system-last": {"system-last", "no-placement-on-ineligible", "no-panic"},
    "kill-timeout": {"kill-timeout", "replacement-waits"},
    "shutdown-delay": {"kill-timeout"},
    "deadline": {"deadline-honoured", "max-parallel"},
    "paced": {"max-parallel"},
    "leader-killed": {"deadline-honoured"},
    "client-frozen": {"complete-means-stopped", "drain-finishes"},
}
BUGS = {
    "14348": "complete-means-stopped",
    "16117": "replacement-waits",
    "26175": "max-parallel",
    "force-beside-long-drain": "deadline-honoured",
    "overlapping-drains": "drain-finishes",
    "poststop-after-completion": "complete-means-stopped",
    "resume-panic": "no-panic",
}


def load(name):
    return Timeline(History.load(HISTORIES / f"{name}.jsonl"))


@pytest.mark.parametrize("name", EXERCISED)
def test_a_good_history_passes_and_exercises_its_rules(name):
    judgement = Judge.load()(load(name))
    assert judgement.outcome == "passed"
    assert {rule for rule, verdict in judgement.verdicts.items() if verdict == "held"} >= EXERCISED[name]


@pytest.mark.parametrize("issue", BUGS)
def test_a_real_bug_breaks_its_rule_and_has_its_own_signature(issue):
    judgement = Judge.load()(load(f"bug-{issue}"))
    assert [rule for rule, verdict in judgement.verdicts.items() if verdict == "broken"] == [BUGS[issue]]
    assert (judgement.outcome, judgement.known_issues) == ("known", [issue])


def edited(timeline, edit, extra=(), longer=0):
    records = sorted([*map(edit, timeline.records), *extra], key=lambda record: record.at)
    return History(timeline.header, records, replace(timeline.end, at=timeline.end.at + longer))


def evicted(timeline, job_type="service"):
    lives = [life for life in timeline.lives.values() if life.marked and life.job_type == job_type]
    return sorted(lives, key=lambda life: life.marked.at)


def completion_moved(timeline, moment):
    def edit(record):
        completes = isinstance(record, NodeState) and record.at >= timeline.drains[0].ended_at
        return replace(record, at=moment) if completes else record

    return edited(timeline, edit, longer=20)


def with_task_spec(timeline, **changes):
    def edit(record):
        if not isinstance(record, JobState):
            return record
        ((name, group),) = record.groups.items()
        tasks = {task: replace(spec, **changes) for task, spec in group.tasks.items()}
        return replace(record, groups={name: replace(group, tasks=tasks)})

    return edited(timeline, edit)


def completes_before_the_kill(timeline):
    return completion_moved(timeline, evicted(timeline)[0].stopped.at + 0.5)


def completes_ten_seconds_late(timeline):
    return completion_moved(timeline, timeline.drains[0].ended_at + 10)


def replacement_lands_on_the_draining_node(timeline):
    new = next(life for life in timeline.lives.values() if life.placed.previous_id)
    copy = replace(
        new.placed, id="intruder", name="intruder", previous_id=None, node_id=timeline.drains[0].node_id
    )
    return edited(
        timeline, lambda record: record, [copy, replace(copy, at=copy.at + 0.001, status="complete")]
    )


def second_mark_comes_with_the_first(timeline):
    first, second, _ = evicted(timeline)
    return edited(timeline, lambda r: replace(r, at=first.marked.at) if r is second.marked else r)


def system_job_is_marked_with_the_service(timeline):
    mark, moment = evicted(timeline, "system")[0].marked, evicted(timeline)[0].marked.at
    return edited(timeline, lambda r: replace(r, at=moment) if r is mark else r)


def ignored_system_job_is_marked(timeline):
    (spared,) = [life for life in timeline.lives_in(timeline.drains[0]) if life.job_type == "system"]
    return edited(timeline, lambda r: r, [replace(spared.last, at=timeline.drains[0].ended_at, marked=True)])


def deadline_fires_ten_seconds_late(timeline):
    start = timeline.drains[0].start
    earlier = replace(
        start, at=start.at - 10, drain=replace(start.drain, deadline_at=start.drain.deadline_at - 10)
    )
    first = timeline.records[0].at

    def edit(record):
        if isinstance(record, NodeState) and record.drain:
            return replace(record, drain=earlier.drain, at=earlier.at if record is start else record.at)
        return replace(record, at=record.at - 10) if first <= record.at < start.at else record

    return edited(timeline, edit)


def kill_comes_before_a_longer_timeout(timeline):
    return with_task_spec(timeline, kill_timeout=3)


def signal_comes_before_a_longer_delay(timeline):
    return with_task_spec(timeline, shutdown_delay=4)


def replacement_starts_as_the_old_task_is_signalled(timeline):
    (new,) = [life for life in timeline.lives.values() if life.placed.previous_id]
    moment = evicted(timeline)[0].task.signalled_at
    return edited(timeline, lambda r: replace(r, at=moment) if r is new.notes[0] else r)


def a_client_panics(timeline):
    panic = AgentNote(at=timeline.all(Allocation)[-1].at, agent="client-1", what="panic", text="panic: boom")
    return edited(timeline, lambda r: r, [panic])


@pytest.mark.parametrize(
    ("name", "doctor", "rule"),
    [
        ("kill-timeout", completes_before_the_kill, "complete-means-stopped"),
        ("kill-timeout", completes_ten_seconds_late, "drain-finishes"),
        ("kill-timeout", replacement_lands_on_the_draining_node, "no-placement-on-ineligible"),
        ("paced", second_mark_comes_with_the_first, "max-parallel"),
        ("system-last", system_job_is_marked_with_the_service, "system-last"),
        ("ignore-system", ignored_system_job_is_marked, "system-last"),
        ("deadline", deadline_fires_ten_seconds_late, "deadline-honoured"),
        ("kill-timeout", kill_comes_before_a_longer_timeout, "kill-timeout"),
        ("shutdown-delay", signal_comes_before_a_longer_delay, "kill-timeout"),
        ("kill-timeout", replacement_starts_as_the_old_task_is_signalled, "replacement-waits"),
        ("paced", a_client_panics, "no-panic"),
    ],
)
def test_a_doctored_history_breaks_only_that_rule(name, doctor, rule):
    idle = {"drain-advances"} if doctor is deadline_fires_ten_seconds_late else set()  # it also began earlier
    assert broken_rules(doctor(load(name))) == {rule} | idle
