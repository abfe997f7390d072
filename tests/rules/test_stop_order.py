import pytest
from story import Story

from drainproof.history.records import TaskSpec

KINDS = {
    "leader": {"leader": True},
    "main": {},
    "other": {},
    "sidecar": {"hook": "prestart", "sidecar": True},
    "poststop": {"hook": "poststop"},
}


def stopped(**runs):
    """Each task with when it was told to stop, or a poststop task started, and when it exited."""
    story = Story().job("j", tasks={name: TaskSpec(kill_timeout=5, **KINDS[name]) for name in runs})
    story.place(-10, "x", "j", "a").stop(1, "x")
    for name, (begin, end) in runs.items():
        times = {"started_at": begin} if name == "poststop" else {"started_at": -9, "killing_at": begin}
        story.task(8, "x", name, state="dead", **times | {"exited_at": end} if begin else {})
    return story.change(9, "x", status="complete")


@pytest.mark.parametrize(
    ("runs", "fault"),
    [
        ({"leader": (1.1, 2), "main": (2, 3), "other": (2, 4), "sidecar": (4, 5), "poststop": (4, 6)}, None),
        ({"leader": (1.1, 2), "main": (1.1, 3)}, "out-of-turn"),
        ({"main": (1.1, 3), "sidecar": (2, 2.5)}, "out-of-turn"),
        ({"main": (1.1, 3), "other": (3, 4)}, "one-by-one"),
        ({"main": (1.1, 3), "poststop": (2, 4)}, "poststop-early"),
        ({"main": (1.1, 3), "poststop": (None, None)}, "poststop-skipped"),
    ],
)
def test_each_task_has_its_turn(runs, fault):
    assert stopped(**runs).says("stop-order") == ([{"fault": fault}] if fault else "held")


def test_a_signal_by_hand_may_upset_the_order():
    story = stopped(main=(1.1, 3), sidecar=(2, 2.5)).task(10, "x", "sidecar", prodded=True)
    assert story.says("stop-order") == "not exercised"
