"""delay-comes-first, and deregisters-first for the same stops and restarts."""

import pytest
from story import EPOCH, Story

from drainproof.history.records import TaskSpec

QUIET = "not exercised"


def running(kind="service", group=0, own=3, servers=("server-1",)):
    tasks = {
        "app": TaskSpec(kill_timeout=5, shutdown_delay=own),
        "boss": TaskSpec(kill_timeout=5, leader=True),
    }
    return (
        Story(servers=servers)
        .job("j", kind, tasks=tasks, group={"shutdown_delay": group})
        .running("x", "j", "a")
    )


def signalled(story, at):
    return story.note(-9, "x", "start").note(at, "x", "signal").note(at + 0.1, "x", "exit")


def restarted(exited, **job):
    return running(**job).task(exited, "x", ordered_restarts=((EPOCH + 1, EPOCH + exited),))


def bereft(killing, **job):
    """The leader ends at 1."""
    return (
        running(**job).task(1, "x", "boss", started_at=-9, exited_at=1).task(killing, "x", killing_at=killing)
    )


def stopped(kind="service", **job):
    return running(kind, **job).stop(1, "x").task(1.1, "x", killing_at=1.1)


def restored(**job):
    return running(**job).stop(1, "x").fault(2, "kill", "a").fault(3, "start", "a")


def early(by, level="task"):
    return [{"by": by, "level": level}]


CASES = {
    "restart-waits": (signalled(restarted(4.2), 4.1), "held"),
    "restart-does-not": (signalled(restarted(4.2), 1.1), early("restart")),
    "restart-without-notes": (restarted(3), early("restart")),
    "restart-without-a-delay": (restarted(1.1, own=0, group=3), QUIET),
    "leader-ends": (signalled(bereft(3, group=2), 6), "held"),
    "leader-ends-and-own-delay-is-skipped": (signalled(bereft(3, group=2), 3.1), early("client")),
    "leader-ends-and-group-delay-is-skipped": (
        signalled(bereft(1.1, group=2), 4.1),
        early("client", "group"),
    ),
    "signalled-by-hand": (signalled(bereft(1.1).act(1.2, "signal-allocation", "x"), 1.3), QUIET),
    "may-follow-its-leader-by-itself": (bereft(1.1).end(1.2, "x"), QUIET),
    "left-to-kill-timeout": (signalled(stopped(), 1.2), QUIET),
    "no-notes-and-in-time": (stopped().end(4.2, "x"), "held"),
    "no-notes-and-at-once": (stopped().end(1.2, "x"), early("servers")),
    "no-notes-and-may-have-crashed": (stopped().end(3, "x"), QUIET),
    "no-notes-and-may-have-finished": (stopped("batch").end(1.2, "x"), QUIET),
    "asked-to-skip": (stopped().change(1, "x", skips_delay=True).end(1.2, "x"), QUIET),
    "restored-and-waits": (signalled(restored().task(5, "x", killing_at=5), 7), "held"),
    "restored-and-hasty": (signalled(restored(own=0, group=9), 4), early("servers", "group")),
    "purged": (signalled(running().act(1, "purge", "j").change(1.1, "x", status="removed"), 4.2), "held"),
    "purged-and-hasty": (
        signalled(running().act(1, "purge", "j").change(1.1, "x", status="removed"), 1.2),
        early("servers"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_delay_comes_first(case):
    story, verdict = CASES[case]
    assert story.says("delay-comes-first") == verdict


def leaves(story, at):
    return story.service(-9, "x", task="app").service(at, "x", task="app", registered=False)


LATE = [{"level": "task", "provider": "nomad"}]
LISTINGS = {
    "restart": (leaves(restarted(4), 1.1).service(5, "x", task="app"), "held"),
    "restart-stays-listed": (restarted(4, own=0).service(-9, "x", task="app"), LATE),
    "restart-leaves-late": (leaves(restarted(4), 3.9), LATE),
    "restart-after-the-groups-delay": (leaves(restarted(7, group=3), 4.1), "held"),
    "leader-ends": (leaves(bereft(1.1), 1.2), "held"),
    "leader-ends-and-it-stays": (leaves(bereft(1.1), 4), LATE),
    "client-goes-down": (leaves(stopped().fault(1.2, "kill", "a").fault(3, "start", "a"), 6), "held"),
    "client-had-restarted": (leaves(stopped().fault(-3, "kill", "a").fault(-2, "start", "a"), 4), LATE),
    "one-of-three-had-restarted": (
        leaves(stopped(servers=("s1", "s2", "s3")).fault(-3, "kill", "s1").fault(-2, "start", "s1"), 4),
        "held",
    ),
    "server-had-restarted": (
        leaves(stopped().fault(-3, "kill", "server-1").fault(-2, "start", "server-1"), 4),
        LATE,
    ),
}


@pytest.mark.parametrize("case", LISTINGS)
def test_deregisters_first(case):
    story, verdict = LISTINGS[case]
    assert story.says("deregisters-first") == verdict
