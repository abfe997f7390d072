"""The judge must be able to go red. These need no cluster: what was seen and said is doctored."""

import msgspec
import pytest
from msgspec.structs import replace

from truth import facts, score, shrinker
from truth.estate import Estate, Job, Node
from truth.facts import Outage, Seen, Truth
from truth.generator import generate
from truth.machine import Mark, Mount, Process
from truth.polling import Poll
from truth.product import Rehearsal
from truth.trial import Result

WEB = Job(name="web")
OLD, NEW = Process("client-1", WEB.key, "old", "main"), Process("client-2", WEB.key, "new", "main")


def mark(at, process, what, *details):
    return Mark(at, *process, what, details)


def moved(stop, start, *more):
    return [mark(90, OLD, "started"), mark(stop, OLD, "signalled"), mark(start, NEW, "started"), *more]


def rounds(down, up):
    return {WEB.key: [(at / 5, not down <= at / 5 < up) for at in range(495, 600)]}


WROTE = mark(90, OLD, "wrote", "disk")
CALLED = {"service": "group"}


@pytest.mark.parametrize(
    ("job", "seen", "verdict", "words"),
    [
        ({}, {}, "safe", ""),
        ({}, {"marks": moved(101, 108)}, "unsafe", "an outage of 7 s"),
        ({}, {"marks": moved(101, 106.2)}, "too close", "an outage of 5.2 s"),
        ({}, {"marks": moved(108, 101)}, "safe", ""),
        ({"kind": "system"}, {"marks": moved(101, 102)[:2], "after": set()}, "unsafe", "does not end"),
        (CALLED, {"rounds": rounds(101, 104)}, "safe", ""),
        (CALLED, {"rounds": rounds(101, 109)}, "unsafe", "an outage of 8.0 s"),
        (CALLED, {"rounds": rounds(119, 999)}, "unsafe", "does not end"),
        ({}, {"before": {OLD, NEW}}, "unsafe", "1 instances are left of 2"),
        ({}, {"last_there": {(WEB.key, "client-1"): 112}}, "unsafe", "held the drain"),
        ({}, {"last_there": {(WEB.key, "client-1"): 110.2}}, "too close", "held the drain"),
        ({}, {"marks": moved(101, 102, WROTE, mark(102, NEW, "found", "disk", "old"))}, "safe", ""),
        ({}, {"marks": moved(101, 102, WROTE, mark(102, NEW, "found", "disk"))}, "unsafe", "on their disk"),
        ({"kind": "batch"}, {}, "unsafe", "cut short"),
        ({"kind": "periodic"}, {"cannot_run": [WEB.key]}, "unsafe", "cannot run"),
        ({}, {"mounts": {Mount("client-1", "old")}}, "unsafe", "still mounted"),
        ({"purged_at": 1}, {"after": set()}, "safe", ""),
    ],
)
def test_each_harm_is_found_in_what_was_seen(job, seen, verdict, words):
    harmless = Seen(began=100, deadline=110, ended=120, before={OLD}, after={NEW}, marks=moved(101, 102))

    truth = facts.establish(Estate(jobs=(replace(WEB, **job),), tolerance=5), replace(harmless, **seen))

    assert truth.verdict == verdict
    assert words in "\n".join(truth.harms + truth.close_calls)


def said(verdict, outage=0):
    group = {"namespace": "default", "job": "web", "outage_seconds": outage}
    return Rehearsal(verdict=verdict, answer={"groups": [group]})


HARMED = Truth(harms=["default/web: batch work was cut short"])
AGREED = Result(estate=Estate(jobs=(WEB,)), truth=Truth(), live=said("safe"))


@pytest.mark.parametrize(
    ("kinds", "doctored"),
    [
        ([], {}),
        ([], {"truth": HARMED, "live": said("unsafe"), "files": said("inconclusive")}),
        ([], {"files": said("unsafe")}),
        ([], {"truth": Truth(close_calls=["an outage"]), "live": said("unsafe")}),
        ([], {"truth": Truth(outages={WEB.key: Outage(seconds=20)}), "live": said("safe", 16.5)}),
        (["false-safe"], {"truth": HARMED}),
        (["false-safe-files"], {"truth": HARMED, "live": said("unsafe"), "files": said("safe")}),
        (["falsely-unsafe"], {"live": said("unsafe")}),
        (["inconclusive"], {"live": said("inconclusive")}),
        (
            ["inconclusive-blind"],
            {"live": said("inconclusive"), "estate": Estate(jobs=(WEB,), token="denied")},
        ),
        (["outage-differs"], {"truth": Truth(outages={WEB.key: Outage(seconds=2.5)})}),
        (["why-early"], {"why": [Poll(at=1, node="client-1", status=0, there=["old has a mount"])]}),
        (["why-never"], {"why": [Poll(at=30, node="client-1", status=3, empty=True)]}),
        (["failed"], {"why": [Poll(at=1, node="client-1", status=None)]}),
        (["failed"], {"live": said("failed")}),
        (["not-run"], {"not_run": "no leader", "truth": None, "live": None}),
    ],
)
def test_each_disagreement_is_scored(kinds, doctored):
    result = replace(AGREED, seed=7, **doctored)

    assert list(score.disagreements(result)) == kinds
    assert [line.split()[2] for line in score.table([result]).splitlines() if "(seeds 7)" in line] == kinds
    if set(kinds) & set(score.NEVER):
        assert not score.passes([result, *[AGREED] * 999])


def test_a_few_cautious_answers_pass_and_more_do_not():
    cautious = replace(AGREED, live=said("unsafe"))

    assert score.passes([cautious, *[AGREED] * 19])
    assert not score.passes([cautious, *[AGREED] * 18])


def test_an_estate_can_be_saved_and_pasted():
    for seed in range(200):
        estate = generate(seed)
        assert msgspec.json.decode(msgspec.json.encode(estate), type=Estate) == estate == generate(seed)
        assert eval(repr(estate), {"Estate": Estate, "Job": Job, "Node": Node}) == estate


def test_the_shrinker_keeps_only_what_matters():
    def still(estate):
        assert estate.is_sound()
        return estate.force and any(job.boot for job in estate.jobs)

    large = next(estate for estate in map(generate, range(200)) if still(estate) and len(estate.jobs) > 3)

    small = shrinker.shrink(large, still)

    (job,) = small.jobs
    assert {field.name for field in job.choices()} == {"name", "service", "check", "boot"}
    assert small == Estate(jobs=(job,), force=True)
