import pytest
from story import EPOCH, Story

from drainproof.history.records import TaskSpec
from drainproof.history.timeline import Timeline
from drainproof.nomad.api import decode

LOST = {"ExitCode": -1, "Message": "executor: error waiting on process: rpc error: code = Unavailable"}
RULE = "kill-timeout"
EARLY_SIGNAL, EARLY_KILL, OVERSTAYED = (
    [{"fault": f}] for f in ("signalled-early", "killed-early", "overstayed")
)


def stopped(header=None, group=None, others=None, **task):
    tasks = {"app": TaskSpec(**{"kill_timeout": 5} | task)} | (others or {})
    return Story(**header or {}).job("web", tasks=tasks, group=group).running("w", "web", "a").stop(10, "w")


def killed(story, at):
    return story.task(at + 0.1, "w", exited_at=at, killed=True).end(at + 0.1, "w")


def test_a_task_may_exit_at_once():
    assert stopped().note(10.01, "w", "signal").note(10.02, "w", "exit").end(10.2, "w").says(RULE) == "held"


@pytest.mark.parametrize(
    ("at", "verdict"), [(14.9, EARLY_KILL), (14.96, "held"), (18.9, "held"), (19.1, OVERSTAYED)]
)
def test_a_stubborn_task_gets_its_time_and_not_much_more(at, verdict):
    assert killed(stopped(), at).says(RULE) == verdict


@pytest.mark.parametrize(
    ("at", "verdict"), [(17.9, EARLY_KILL), (18, "held"), (21.9, "held"), (22.1, OVERSTAYED)]
)
@pytest.mark.parametrize(
    "delay", [{"shutdown_delay": 3}, {"group": {"shutdown_delay": 3, "has_services": True}}]
)
def test_the_timeout_starts_after_the_delay(delay, at, verdict):
    assert killed(stopped(**delay), at).says(RULE) == verdict


@pytest.mark.parametrize(("at", "verdict"), [(14.9, EARLY_SIGNAL), (14.96, "held")])
def test_the_signal_waits_for_the_groups_delay_and_the_tasks(at, verdict):
    story = stopped(shutdown_delay=2, group={"shutdown_delay": 3, "has_services": True})
    assert story.note(at, "w", "signal").end(16, "w").says(RULE) == verdict


def test_a_groups_delay_counts_without_services_too():
    story = stopped(group={"shutdown_delay": 3}).note(10.1, "w", "signal").end(11, "w")
    assert story.says(RULE) == [{"fault": "signalled-early"}]


def test_the_time_counts_from_when_the_client_began():
    assert killed(stopped().task(12, "w", killing_at=12), 16.9).says(RULE) == EARLY_KILL
    story = stopped(shutdown_delay=2).task(12, "w", killing_at=12).note(13.9, "w", "signal").end(15, "w")
    assert story.says(RULE) == EARLY_SIGNAL


def test_max_kill_timeout_caps_it():
    assert killed(stopped({"max_kill_timeout": 2}), 12).says(RULE) == "held"


def test_clocks_may_differ_by_the_skew():
    verdicts = [killed(stopped({"clock_skew": 1}), at).says(RULE) for at in (13.9, 14, 19.9, 20.1)]
    assert verdicts == [EARLY_KILL, "held", "held", OVERSTAYED]


def test_a_task_that_is_never_killed():
    assert stopped().says(RULE, until=19.1) == OVERSTAYED
    assert stopped().says(RULE, until=18.9) == "not exercised"


def test_a_task_that_outlives_its_allocation():
    assert killed(stopped(), 15).note(30, "w", "alive").says(RULE) == OVERSTAYED


@pytest.mark.parametrize(("at", "verdict"), [(25.9, "held"), (26.1, OVERSTAYED)])
def test_a_task_may_wait_for_another_to_stop_first(at, verdict):
    story = stopped(hook="prestart", sidecar=True, others={"main": TaskSpec(kill_timeout=7)})
    story.task(10.1, "w", "main", killing_at=10.1)
    assert killed(story, at).says(RULE) == verdict


@pytest.mark.parametrize("at", [11, 18.9])
def test_either_version_of_a_job_updated_in_place_will_do(at):
    story = stopped().job("web", at=5, version=1, tasks={"app": TaskSpec(kill_timeout=1)})
    assert killed(story, at).says(RULE) == "held"


def test_only_a_fault_of_its_own_client_at_the_time_excuses_it():
    assert stopped().fault(11, "freeze", "a").says(RULE) == "not exercised"
    assert stopped().fault(11, "freeze", "b").says(RULE) == OVERSTAYED
    assert stopped().fault(-8, "freeze", "a").fault(-6, "thaw", "a").says(RULE) == OVERSTAYED
    assert killed(stopped(), 11).fault(12, "kill", "a").says(RULE) == EARLY_KILL


@pytest.mark.parametrize(
    "story",
    [
        stopped(hook="poststop"),
        stopped().change(11, "w", status="lost"),
        Story().job("web").running("w", "web", "a"),
        Story().job("web").place(0, "w", "web", "a").stop(1, "w"),
        Story().job("web").running("w", "web", "a").end(1, "w", "failed").stop(2, "w"),
    ],
    ids=["poststop", "lost", "never-stopped", "never-started", "ended-first"],
)
def test_not_exercised(story):
    assert story.says(RULE) == "not exercised"


def test_a_task_that_started_after_the_stop_or_exited_before_it_is_not_judged():
    late = Story().job("web").place(0, "w", "web", "a").stop(1, "w").start(2, "w")
    assert killed(late, 3).says(RULE) == "not exercised"
    gone = Story().job("web").running("w", "web", "a").task(5, "w", exited_at=5, killed=True)
    assert gone.stop(10, "w").says(RULE) == "not exercised"


def test_the_shorter_delay_of_two_versions_will_do():
    story = stopped(shutdown_delay=3, group={"shutdown_delay": 3, "has_services": True})
    story.job("web", at=5, version=1).note(10.1, "w", "signal").end(11, "w")
    assert story.says(RULE) == "held"


ROLES = {"leader": {"leader": True}, "main": {}, "hook": {"hook": "poststart"}}
ROLES["sidecar"] = {"hook": "prestart", "sidecar": True}


@pytest.mark.parametrize(
    ("role", "others", "due"),
    [
        ("main", ["main"], 19),
        ("main", ["hook", "sidecar"], 19),
        ("leader", ["main", "sidecar"], 19),
        ("main", ["leader"], 26),
        ("hook", ["leader", "main"], 26),
        ("sidecar", ["main", "main", "sidecar"], 26),
        ("sidecar", ["leader", "main", "hook"], 33),
    ],
)
def test_a_task_waits_only_for_those_whose_turn_comes_before_its_own(role, others, due):
    def story():
        specs = {f"t{n}": TaskSpec(kill_timeout=7, **ROLES[other]) for n, other in enumerate(others)}
        story = stopped(others=specs, **ROLES[role])
        for name in specs:
            story.task(10.1, "w", name, killing_at=10.1)
        return story

    assert [killed(story(), due + offset).says(RULE) for offset in (-0.1, 0.1)] == ["held", OVERSTAYED]


def test_two_main_tasks_do_not_get_each_others_time():
    story = stopped(kill_timeout=20, others={"twin": TaskSpec(kill_timeout=20)})
    for name in "app", "twin":
        story.task(50.1, "w", name, started_at=-9, killing_at=10.1, exited_at=50, killed=True)
    assert story.end(50.2, "w").says(RULE) == OVERSTAYED * 2


@pytest.mark.parametrize(("exited_at", "due"), [(17, 26), (5, 19)])
def test_a_task_waits_for_no_other_that_had_ended(exited_at, due):
    def story():
        story = stopped(others={"first": TaskSpec(kill_timeout=7, leader=True)})
        return story.task(17, "w", "first", started_at=-9, exited_at=exited_at)

    assert [killed(story(), due + offset).says(RULE) for offset in (-0.1, 0.1)] == ["held", OVERSTAYED]


@pytest.mark.parametrize(("at", "verdict"), [(19.9, "held"), (20.1, OVERSTAYED)])
def test_a_sidecar_does_not_inherit_the_time_that_the_main_task_left_unused(at, verdict):
    story = stopped(others={"main": TaskSpec(kill_timeout=20)}, **ROLES["sidecar"])
    story.task(11, "w", "main", killing_at=10.1, exited_at=11).task(11, "w", killing_at=11)
    assert killed(story, at).says(RULE) == verdict


def test_a_task_that_ends_while_saying_that_it_is_alive_was_killed_whatever_nomad_reports():
    assert stopped().note(11.9, "w", "alive").end(12, "w").says(RULE) == EARLY_KILL
    assert stopped().note(11.8, "w", "alive").note(11.9, "w", "exit").end(12, "w").says(RULE) == "held"


@pytest.mark.parametrize(
    ("status", "took", "delay", "was_killed"),
    [
        (LOST, 5.03, 0, True),
        (LOST, 4.9, 0, False),
        (LOST, 7.9, 3, False),
        (LOST, 8.03, 3, True),
        ({}, 5.03, 0, False),
    ],
)
def test_without_notes_or_an_exit_status_the_time_of_the_end_tells_a_kill(status, took, delay, was_killed):
    events = [
        {"Type": "Started", "Time": 1e9},
        {"Type": "Killing", "Time": 10e9, "KillTimeout": 5e9},
        {"Type": "Terminated", "Time": (10 + took) * 1e9} | status,
    ]
    reported = decode._task({"State": "dead", "Events": events})
    story = stopped(shutdown_delay=delay).change(20, "w", tasks={"app": reported})

    (life,) = Timeline(story.history()).lives.values()
    assert life.task.killed == was_killed


def test_the_signal_of_a_restart_is_not_that_of_a_run_that_had_no_time_to_note_its_start():
    story = stopped().note(-9, "w", "start").note(6, "w", "signal").note(10.05, "w", "signal")
    story.task(10.1, "w", started_at=9.99, ordered_restarts=((EPOCH + 6, EPOCH + 9.9),))

    assert killed(story, 15.05).says(RULE) == "held"
