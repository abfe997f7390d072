"""A bug excuses what follows from its cause, and nothing else. histories/README.md names the files."""

import re
from functools import cache
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from story import Story

from drainproof.bugs import BUGS, CAUSES, effects
from drainproof.history.file import History
from drainproof.history.records import Allocation, AnyRecord, End, Event, LastDrain, TaskSpec
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.judging.known_issues import Signature
from drainproof.report import terminal

HISTORIES = Path(__file__).parent / "histories"
RECORDINGS = sorted(HISTORIES.glob("bug-*.jsonl"))
NEAR_MISSES = sorted(HISTORIES.glob("near-misses/*.jsonl"))
JUDGE = Judge.load()


def recording_of(path):
    return HISTORIES / f"{path.name.partition('.')[0]}.jsonl"


@cache
def bug_of(path):
    name = recording_of(path).stem
    return max((bug for bug in BUGS if f"{name}-".startswith(f"bug-{bug.id}-")), key=lambda bug: len(bug.id))


def area_of(cause):
    return CAUSES[cause].__module__.rpartition(".")[2] if cause else "no-cause"


def each(paths):
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{area_of(bug_of(path).cause)}/{path.stem}"
    )


@cache
def timeline_of(path):
    return Timeline(History.load(path))


def judged(path):
    return JUDGE(timeline_of(path))


def owned(path):
    """The findings in a recording that are its bug's."""
    return [finding for finding in judged(path).findings if bug_of(path).id in finding.known_issues]


def unexplained(judgement):
    return {finding.name for finding in judgement.findings if not finding.known_issue}


@each(RECORDINGS)
def test_a_recording_shows_its_bug(path):
    """A rare one may have shown only in a scenario whose set-up then failed."""
    judgement = judged(path)
    never_began = not timeline_of(path).drains and timeline_of(path).end.how == "inconclusive"

    assert judgement.outcome == ("inconclusive" if never_began else "known")
    assert bug_of(path).id in judgement.known_issues


@each(NEAR_MISSES)
def test_its_symptom_without_its_cause_fails(path):
    judgement = judged(path)

    assert (judgement.outcome, bug_of(path).id in judgement.known_issues) == ("failed", False)
    assert unexplained(judgement) & {finding.name for finding in owned(recording_of(path))}


def test_every_bug_has_an_id_of_its_own_a_recording_and_a_near_miss():
    ids = sorted(bug.id for bug in BUGS)

    assert ids == sorted({bug_of(path).id for path in RECORDINGS})
    assert ids == sorted({bug_of(path).id for path in NEAR_MISSES})


def test_every_signature_has_a_recording_that_it_matches_and_a_near_miss_that_it_does_not():
    """Of its own bug, unless it is part of an effect that several bugs share."""
    shared = [s for effect in vars(effects).values() if isinstance(effect, list) for s in effect]
    shared += effects.moves_on("removed") + effects.moves_on("complete")
    proven = []
    for near in NEAR_MISSES:
        path, refused = recording_of(near), unexplained(judged(near))
        findings = [finding for finding in owned(path) if finding.name in refused]
        for symptom in bug_of(path).does:
            if any(Signature(**symptom).matches(f, timeline_of(path).header.scenario) for f in findings):
                proven += [(bug_of(path).id, symptom), ("any", symptom)]

    wanted = [("any" if symptom in shared else bug.id, symptom) for bug in BUGS for symptom in bug.does]
    assert not [signature for signature in wanted if signature not in proven]


@pytest.mark.parametrize("constant", [lambda scene: True, lambda scene: False], ids=["true", "false"])
@pytest.mark.parametrize("cause", CAUSES)
def test_no_cause_could_be_a_constant(monkeypatch, cause, constant):
    monkeypatch.setattr(CAUSES[cause], "__code__", constant.__code__)  # also where another cause asks it
    checks = dict.fromkeys(RECORDINGS, test_a_recording_shows_its_bug)
    checks |= dict.fromkeys(NEAR_MISSES, test_its_symptom_without_its_cause_fails)

    with pytest.raises(AssertionError):
        for path in sorted(checks, key=lambda path: area_of(bug_of(path).cause) != area_of(cause)):
            checks[path](path)


def strangers(history, later):
    """The same events, so much later, of other nodes, jobs, allocations and volumes."""
    text = msgspec.json.encode([history.header, *history.records, history.end]).decode()
    text = re.sub(r"\b1\d{9}(?=[.,}])", lambda seconds: str(int(seconds[0]) + later), text)
    text = re.sub(r"[0-9a-f]{8}(?=(-[0-9a-f]{4}){3}-)", lambda start: start[0][::-1], text)
    for name in set(re.findall(r'"(?:job_id|volume)":"([^"]+)"', text)):
        text = re.sub(rf'(?<=["=]){re.escape(name)}(?=[". ])', f"other-{name}", text)
    header, *records, end = msgspec.json.decode(text.replace("client-", "client-9"), type=list[AnyRecord])
    return History(header, records, end)


def joined(first, second, servers):
    """The drains that the first leaves running are cancelled, since they would bear on the second."""
    running = [drain.updates[-1] for drain in Timeline(first).drains if not drain.end]
    cancels = [
        replace(node, at=first.end.at, drain=None, last_drain=LastDrain(status="canceled"))
        for node in running
    ]
    records = [*first.records, *cancels, *second.records]
    return Timeline(
        History(replace(first.header, servers=servers), records, End(at=second.end.at, how="finished"))
    )


def breaks_a_rule(near):
    """A history has only one assertion, and ends with a crash."""
    return {symptom.get("rule") for symptom in bug_of(near).does} - {None, "no-panic"}


@each([path for path in NEAR_MISSES if breaks_a_rule(path)])
def test_its_cause_does_not_excuse_the_same_symptom_in_others_before_or_after(path):
    real, near = History.load(recording_of(path)), History.load(path)
    apart = int(real.end.at - real.header.at) + 60

    before = JUDGE(joined(strangers(near, -apart), real, near.header.servers)).findings
    after = JUDGE(joined(real, strangers(near, apart), near.header.servers)).findings

    theirs = [f for f in before if f.evidence[-1].at < real.header.at]
    theirs += [f for f in after if f.evidence[0].at > real.end.at]
    alone = {f.name for f in judged(path).findings if f.source == "rule" and not f.known_issue}
    assert {finding.name for finding in theirs if not finding.known_issue} >= alone
    assert [finding for finding in theirs if bug_of(path).id in finding.known_issues] == []


@each(RECORDINGS)
def test_an_unrelated_fault_beside_it_still_fails(path):
    """Early on, a drain of another node completes while a service runs there, and nothing stops that."""
    real = History.load(path)
    story = Story().job("other").running("x", "other", "a").drain(0, "a").complete(1, "a").end(2, "x")
    shift = real.records[0].at - story.records[-1].at - 1
    records = [replace(record, at=record.at + shift) for record in story.history().records]
    records = [replace(record, index=0) if isinstance(record, Event) else record for record in records]

    judgement = JUDGE(Timeline(History(real.header, [*records, *real.records], real.end)))

    assert (judgement.outcome, unexplained(judgement)) == ("failed", {"complete-means-stopped"})
    assert bug_of(path).id in judgement.known_issues


@pytest.mark.parametrize("issue", ["shared-volume-detached-early", "13028"])
def test_a_cause_holds_if_a_volume_is_mounted_before_we_hear_of_its_user(issue):
    real = History.load(HISTORIES / f"bug-{issue}.jsonl")
    unheard = [r for r in real.records if isinstance(r, Allocation) and r.status == "pending"]
    heard_late = [r for r in real.records if not (r in unheard and r.job_id.startswith("csi-writer"))]

    judgement = JUDGE(Timeline(History(real.header, heard_late, real.end)))

    assert (judgement.outcome, issue in judgement.known_issues) == ("known", True)


def starting(**task):
    """A drain stops `old`, whose task has started, though its client has yet to report that."""
    story = (
        Story()
        .job("web", tasks={"app": TaskSpec(kill_timeout=5, **task)})
        .place(-1, "old", "web", "a", slot=0)
    )
    return story.note(-0.1, "old", "start").drain(0, "a").evict(1, "old").note(5, "old", "exit")


def collected(story, at, name):
    return story.fault(at, "gc").end(at, name, "removed")


def replaced(story, at):
    return story.place(1.02, "new", "web", "b", slot=0, previous_id="old").start(at, "new")


def known_issues_in(story):
    return {finding.name: finding.known_issues for finding in JUDGE(Timeline(story.history(5.5))).findings}


def test_a_bug_owns_symptoms_that_no_recording_of_it_has():
    story = collected(replaced(starting(), at=3), 2, "old").complete(2.1, "a")

    assert known_issues_in(story) == {
        "complete-means-stopped": ["starting-task-collected"],
        "replacement-waits": ["starting-task-collected"],
    }


def test_it_does_not_own_what_came_before_its_cause():
    story = collected(replaced(starting(), at=2), 3, "old").complete(3.1, "a")

    assert known_issues_in(story) == {
        "complete-means-stopped": ["starting-task-collected"],
        "replacement-waits": [],
    }


def test_it_does_not_own_what_it_cannot_do_to_the_same_allocation():
    story = starting().note(4.9, "old", "alive").act(-2.1, "make-ineligible", "a")
    story.change(-2, "a", drain=None, last_drain=None)

    assert known_issues_in(collected(story, 2, "old").complete(2.1, "a")) == {
        "complete-means-stopped": ["starting-task-collected"],
        "no-placement-on-ineligible": [],
    }


@pytest.mark.parametrize(
    ("version", "purged", "issues"),
    [
        ("1.11.3", False, ["csi-shutdown-delay-gc"]),
        ("1.11.3", True, ["purged-task-outlives-drain"]),
        ("1.6.3", True, []),
    ],
)
def test_a_purge_is_not_taken_for_a_collection(version, purged, issues):
    story = Story(nomad_version=version).job("web", tasks={"app": TaskSpec(kill_timeout=5, shutdown_delay=3)})
    story.running("old", "web", "a").drain(0, "a").evict(1, "old").change(1.5, "old", status="pending")
    story.note(-9, "old", "start").note(5, "old", "exit")
    if purged:
        story.change(1.9, "web", stopped=True, purged=True)
    else:
        story.fault(2, "gc")

    story.change(2, "old", status="removed").complete(2.1, "a")

    assert known_issues_in(story) == {"complete-means-stopped": issues}


def test_a_main_task_that_outlives_a_failure_is_not_the_poststop_bug():
    tasks = {"after": TaskSpec(kill_timeout=5, hook="poststop"), "app": TaskSpec(kill_timeout=5)}
    story = Story().job("web", tasks=tasks).place(-9, "old", "web", "a").drain(0, "a").evict(1, "old")
    story.note(1.5, "old", "start", "after").note(5, "old", "exit", "after")
    story.change(2, "old", status="failed").complete(2.1, "a")
    assert known_issues_in(story) == {"complete-means-stopped": ["poststop-after-completion"]}

    story.note(1.6, "old", "start").note(5, "old", "exit")

    assert known_issues_in(story) == {"complete-means-stopped": []}


def test_when_two_bugs_have_their_cause_both_are_named():
    timeline = Timeline(collected(starting(shutdown_delay=3), 2, "old").complete(2.1, "a").history(5.5))
    both = ["csi-shutdown-delay-gc", "starting-task-collected"]

    judgement, hunting = JUDGE(timeline), Judge.load(hunted=both[1:])(timeline)

    assert (judgement.outcome, judgement.known_issues, judgement.findings[0].known_issue) == (
        "known",
        both,
        both[0],
    )
    assert f"[known issue {both[0]} and {both[1]}]" in terminal.explain(judgement, timeline)
    assert (hunting.outcome, hunting.findings[0].known_issue) == ("failed", both[1])


def test_a_disk_that_is_lost_by_the_only_replacement_is_new():
    real = History.load(HISTORIES / "bug-failed-neighbour-blocks-the-stop-disk.jsonl")
    second = [r for r in real.records if isinstance(r, Allocation) and r.id.startswith("891dd826")]
    records = [replace(r, previous_id=None) if r in second else r for r in real.records]

    judgement = JUDGE(Timeline(History(real.header, records, real.end)))

    assert "disk-follows" in unexplained(judgement)
