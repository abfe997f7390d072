import pytest
from story import EPOCH, Story

from drainproof.history.records import Process, TaskSpec


def seen(story, since, until, launcher=7, gone=True):
    times = {"at": EPOCH + since, "until": EPOCH + until, "gone_at": EPOCH + until + 0.2 if gone else None}
    return story.add(
        Process(**times, allocation_id="x", task="app", pid=len(story.records), launcher=launcher)
    )


def running(**job):
    return Story().job("j", **job).running("x", "j", "a")


def ended():
    return running().stop(1, "x").end(2, "x")


def restarted():
    return running().task(2, "x", state="pending", exited_at=2).task(30, "x", state="running", started_at=30)


def lost():
    return running().change(1, "a", status="down").change(1.1, "x", desired="stop", status="lost")


def whole(story, since=-9):
    return seen(story, since, 100, gone=False)


def deleted_with(others):
    """Each takes 5 s to stop, and the client stops two at a time."""
    story = running(tasks={"app": TaskSpec(kill_timeout=5)})
    for number in range(others):
        name = f"other-{number}"
        story.running(name, "j", "a").change(1, name, status="removed").note(
            6 + 5 * (number // 2), name, "exit"
        )
    return story.change(1, "x", status="removed")


CASES = {
    "deleted-behind-four": (seen(deleted_with(4), -9, 16), "held"),
    "deleted-behind-four-outlives": (seen(deleted_with(4), -9, 22), [{"fault": "outlived"}]),
    "deleted-beside-one": (seen(deleted_with(1), -9, 12), [{"fault": "outlived"}]),
    "ends-with-its-task": (seen(ended(), -9, 2), "held"),
    "runs-on": (whole(running()), "not exercised"),
    "outlives": (seen(ended(), -9, 7), [{"fault": "outlived"}]),
    "starts-after-the-end": (seen(ended(), 10, 15), [{"fault": "outlived"}]),
    "child-goes-soon": (seen(ended(), -9, 5, launcher=0), "held"),
    "child-stays": (seen(ended(), -9, 7, launcher=0), [{"fault": "child-left"}]),
    "client-dies-before-the-clean-up": (seen(ended().fault(2.1, "kill", "a"), -9, 50, launcher=0), "held"),
    "earlier-restart-is-no-excuse": (
        seen(ended().fault(-1, "kill", "a").fault(0, "start", "a"), -9, 7),
        [{"fault": "outlived"}],
    ),
    "restarts": (whole(seen(restarted(), -9, 2), 30), "held"),
    "outlives-its-run": (whole(seen(restarted(), -9, 9), 30), [{"fault": "outlived"}]),
    "two-copies": (whole(seen(restarted(), -9, 31, launcher=6), 30), [{"fault": "two-copies"}]),
    "a-check-is-no-copy": (seen(whole(running()), 3, 4), "held"),
    "lost-and-away": (whole(lost()), "not exercised"),
    "lost-and-stopped": (seen(lost().change(20, "a", status="ready"), -9, 28), "held"),
    "lost-and-forgotten": (whole(lost().change(20, "a", status="ready")), [{"fault": "outlived"}]),
    "deleted-and-stopped": (seen(running().change(1, "x", status="removed"), -9, 9), "held"),
    "deleted-and-forgotten": (whole(running().change(1, "x", status="removed")), [{"fault": "outlived"}]),
    "poststop-takes-its-time": (
        whole(
            running(tasks={"app": TaskSpec(kill_timeout=5, hook="poststop")}).change(1, "x", status="failed")
        ),
        "not exercised",
    ),
    "vanishes": (seen(running(), -9, 5), [{"fault": "vanished"}]),
    "has-only-just-gone": (seen(running(), -9, 95), "held"),
    "vanishes-behind-a-dead-client": (seen(running().fault(4, "kill", "a"), -9, 5), "held"),
    "next-run-is-unseen": (seen(restarted(), -9, 2), "held"),
}


@pytest.mark.parametrize("case", CASES)
def test_one_process(case):
    story, verdict = CASES[case]
    assert story.says("one-process") == verdict


def test_a_process_speaks_for_a_task_that_takes_no_notes():
    def drained():
        return running().drain(0, "a").evict(1, "x").end(2, "x").complete(2.1, "a")

    assert seen(drained(), -9, 2).says("complete-means-stopped") == "held"
    assert seen(drained(), -9, 3).says("complete-means-stopped") == [
        {"allocation": "complete", "poststop": False}
    ]
