"""Allocations are placed and stopped only for a reason. What is placed starts, and what is unwanted stops."""

import pytest
from story import EPOCH, Story

from drainproof.history.records import CsiNote, Deployment, Evaluation, Process, TaskSpec


def said(story, rule, trait, until=100):
    verdict = story.says(rule, until)
    return verdict if isinstance(verdict, str) else [traits[trait] for traits in verdict]


def placings(story):
    return said(story, "placed-for-a-reason", "fault")


def stops(story):
    return said(story, "stops-for-a-reason", "by")


def starts(story, until=100):
    return said(story, "placed-starts", "stage", until)


def lingers(story, until=100):
    return said(story, "unwanted-stops", "since", until)


def web(kind="service", count=1, header=None, **group):
    story = Story(**header or {}).job("web", kind, count=count, group={"essence": "one"} | group)
    return story.running("old", "web", "a", slot=0, job_version=0, evaluation_id="first")


def updated(story, at, essence="two", count=1, **group):
    return story.job("web", at=at, version=1, count=count, group={"essence": essence} | group)


def replace(story, at, name="new", node="b", **state):
    return story.place(at, name, "web", node, slot=0, previous_id="old", **state)


def deploying(story, at, status="running"):
    state = {"job_id": "web", "job_version": 1, "status": status, "unpromoted": True}
    return story.add(Deployment(at=EPOCH + at, index=0, id="deployment", **state))


def test_an_allocation_has_one_replacement():
    story = replace(web(count=2).evict(1, "old"), 1.01)
    assert placings(story) == "held"

    assert placings(replace(story, 5, "second")) == ["replaced-twice"]


def test_it_is_replaced_only_once_it_is_gone_or_out_of_reach():
    assert placings(replace(web(count=2), 1)) == ["not-gone"]
    assert placings(replace(web().end(0, "old", "failed"), 1)) == "held"
    assert placings(replace(web().change(1, "old", status="unknown"), 1)) == "held"


def test_a_group_does_not_outgrow_its_count():
    assert placings(web().place(1, "more", "web", "b")) == ["too-many"]
    assert placings(updated(web(), 0, count=2).place(1, "more", "web", "b")) == "held"
    assert placings(web("system").place(1, "more", "web", "b")) == "held"
    assert placings(web("system").place(1, "more", "web", "a")) == ["too-many"]
    assert placings(web(count=2).place(1, "twin", "web", "b", slot=0)) == ["same-name"]


@pytest.mark.parametrize(("at", "verdict"), [(1, "held"), (10, ["too-many"])])
def test_only_a_plan_that_was_under_way_places_work_of_a_stopped_job(at, verdict):
    assert placings(web(count=2).change(0, "web", stopped=True).place(at, "more", "web", "b")) == verdict


def test_canaries_have_a_count_of_their_own():
    story = updated(web(), 0, canaries=1).place(1, "first", "web", "b", canary=True)
    assert placings(story) == "held"

    assert placings(story.place(2, "second", "web", "b", canary=True)) == ["too-many"]


def test_nothing_is_placed_on_a_node_that_is_down():
    assert placings(web(count=2).change(0, "b", status="down").place(9, "more", "web", "b")) == ["node-down"]


@pytest.mark.parametrize(
    ("canaries", "version", "verdict"),
    [(0, 1, "held"), (0, 0, ["version"]), (1, 0, "held"), (1, 1, ["version"])],
)
def test_a_replacement_has_the_current_version_unless_that_awaits_promotion(canaries, version, verdict):
    story = deploying(updated(web(), 0, canaries=canaries), 0.1).evict(10, "old")

    assert placings(replace(story, 10.01, job_version=version, evaluation_id="second")) == verdict


@pytest.mark.parametrize(
    "reason",
    [
        lambda story: story.mark(9, "old"),
        lambda story: story.end(9, "old", "failed"),
        lambda story: story.change(9, "web", stopped=True),
        lambda story: updated(story, 9),
        lambda story: updated(story, 9, "one", count=0),
        lambda story: story.change(9, "a", status="down"),
    ],
)
def test_the_servers_stop_an_allocation_only_for_a_reason(reason):
    assert stops(web().stop(10, "old")) == ["servers"]
    assert stops(reason(web()).stop(10, "old")) == "held"


def test_an_update_that_can_be_made_in_place_is_no_reason():
    assert stops(updated(web(), 9, "one").stop(10, "old")) == ["servers"]

    unsaid = Story().job("web").running("old", "web", "a").job("web", at=9, version=1)
    assert stops(unsaid.stop(10, "old")) == "held"


@pytest.mark.parametrize(
    ("node", "ends_at", "verdict"), [("a", 11, "held"), ("a", 3, ["servers"]), ("b", 11, ["servers"])]
)
def test_unless_a_predecessor_still_takes_up_its_node(node, ends_at, verdict):
    story = web().evict(1, "old").end(ends_at, "old").place(1, "new", "web", node, previous_id="old")
    assert stops(updated(story, 9, "one").stop(10, "new")) == verdict


def test_a_lower_count_explains_as_many_stops_as_it_is_lower():
    story = web(count=3).running("second", "web", "a").running("third", "web", "a")
    assert stops(updated(story, 9, "one", count=2).stop(10, "third")) == "held"

    assert stops(story.stop(10, "second")) == ["servers"]


def test_an_eviction_needs_a_newcomer():
    story = web().change(10, "old", desired="evict", modified_at=EPOCH + 10)
    assert stops(story) == ["servers"]

    assert stops(story.job("urgent").place(10, "new", "urgent", "a")) == "held"


def test_a_canary_stops_with_its_deployment():
    story = updated(web(), 0, canaries=1).place(1, "new", "web", "b", canary=True, job_version=1)
    assert stops(story.stop(10, "old").stop(20, "new")) == ["servers"]

    assert stops(deploying(story, 19.9, "failed")) == "held"


def test_a_stop_by_hand_was_asked_for():
    story = web().change(9, "old", marked=True, by_hand=True).stop(10, "old")
    assert stops(story) == ["hand"]

    assert stops(story.act(8.9, "stop-allocation", "old")) == "held"


@pytest.mark.parametrize(
    "reason",
    [
        lambda story: story.act(4, "signal-allocation", "old"),
        lambda story: story.task(4, "old", prodded=True),
        lambda story: story.task(4, "old", "leader", state="dead", exited_at=4),
        lambda story: story.change(4, "old", timed_out=True),
        lambda story: story.change(4.9, "web", stopped=True, purged=True),
    ],
)
def test_a_client_stops_a_task_only_for_a_reason(reason):
    assert stops(web().note(5, "old", "signal")) == ["client"]
    assert stops(reason(web()).note(5, "old", "signal")) == "not exercised"


@pytest.mark.parametrize(("after", "verdict"), [(0, ["client"]), (2, "not exercised")])
def test_losing_the_servers_is_one_only_if_the_job_says_so(after, verdict):
    assert stops(web(stop_after=after).fault(0, "kill", "server-1").note(5, "old", "signal")) == verdict


def test_a_watcher_cannot_tell_why_an_allocation_stopped():
    assert (
        stops(web(header={"backend": "watched"}).drain(0, "b").complete(1, "b").stop(10, "old")) == "unknown"
    )


def test_a_replacement_starts_once_the_old_allocation_has_ended():
    story = replace(web().evict(1, "old"), 1.01)
    assert starts(story) == "held"  # only `old` bears on it
    assert starts(story.end(50, "old"), until=60) == "held"
    assert starts(story) == ["not-taken-up"]

    assert starts(story.task(51, "new", state="pending")) == "held"
    assert starts(story, until=600) == ["not-started"]
    assert starts(story.start(200, "new"), until=600) == "held"


def test_a_disk_may_take_minutes_to_arrive():
    story = replace(web(migrates_disk=True).evict(1, "old").end(2, "old"), 1.01)

    assert (starts(story), starts(story, until=600)) == ("held", ["not-taken-up"])


def test_a_start_is_reported():
    story = web(count=2).place(0, "new", "web", "b").note(1, "new", "start")

    assert (starts(story, until=15), starts(story, until=17)) == ("held", ["not-reported"])


def test_it_may_wait_for_its_client_or_for_a_volume():
    def waiting():
        return replace(web().evict(1, "old").end(2, "old"), 1.01)

    assert starts(waiting().fault(0, "freeze", "b")) == "held"
    assert starts(waiting().fault(0, "freeze", "c")) == ["not-taken-up"]
    restarted = waiting().fault(1.5, "kill", "server-1").fault(2, "start", "server-1")
    assert (starts(restarted, until=90), starts(restarted)) == ("held", ["not-taken-up"])
    call = CsiNote(at=EPOCH + 40, call="NodeStageVolume", phase="end", plugin_allocation_id="p", node_id="b")
    assert starts(waiting().add(call)) == "held"
    assert starts(waiting().add(call), until=600) == ["not-taken-up"]


@pytest.mark.parametrize(
    ("occasion", "name"),
    [
        (lambda: web().act(1, "stop-allocation", "old"), "asked"),
        (lambda: web().change(1, "web", stopped=True), "job-stopped"),
        (lambda: web().change(1, "a", status="down"), "node-down"),
        (lambda: updated(web(), 1, "one", count=0), "surplus"),
    ],
)
def test_what_is_unwanted_is_told_to_stop(occasion, name):
    assert lingers(occasion()) == [name]
    assert lingers(occasion(), until=4) == "not exercised"
    assert lingers(occasion().fault(0, "pause-scheduler")) == "not exercised"
    assert lingers(occasion().stop(2, "old").end(3, "old")) == "held"


@pytest.mark.parametrize(("kind", "by_hand"), [("system", False), ("batch", False), ("service", True)])
def test_so_is_whatever_is_marked(kind, by_hand):
    story = web(kind).change(1, "old", marked=True, by_hand=by_hand)
    assert said(story, "drain-advances", "fault") == ["not-stopped"]

    assert said(story.stop(2, "old"), "drain-advances", "fault") == "not exercised"


def test_it_ends_once_its_tasks_have_exited_or_if_none_had_started():
    assert lingers(web().stop(1, "old").task(2, "old", state="dead", exited_at=2)) == ["told"]
    assert lingers(web().place(0, "new", "web", "b").stop(1, "new")) == ["told"]
    assert lingers(web().place(0, "new", "web", "b").stop(1, "new").fault(0, "kill", "b")) == "not exercised"


@pytest.mark.parametrize(("alive_at", "verdict"), [(21, "held"), (90, ["deleted"])])
def test_a_deleted_allocations_task_gets_its_kill_timeout_and_no_more(alive_at, verdict):
    story = Story().job("web", tasks={"app": TaskSpec(kill_timeout=20)}).running("old", "web", "a")
    story.change(1, "web", stopped=True, purged=True).change(1, "old", status="removed")

    assert lingers(story.note(alive_at, "old", "alive")) == verdict


@pytest.mark.parametrize(("seen_until", "verdict"), [(21, "held"), (90, ["deleted"])])
def test_also_if_it_is_never_signalled_and_so_notes_nothing(seen_until, verdict):
    story = Story().job("web", tasks={"app": TaskSpec(kill_timeout=20)}).running("old", "web", "a")
    story.note(-5, "old", "start").change(1, "web", stopped=True, purged=True)
    seen = Process(at=EPOCH - 5, until=EPOCH + seen_until, allocation_id="old", task="app", pid=9, launcher=7)

    assert lingers(story.change(1, "old", status="removed").add(seen)) == verdict


@pytest.mark.parametrize(
    ("story", "fault"),
    [
        (lambda: web().stop(1, "old").change(2, "old", desired="run"), "wanted-again"),
        (lambda: web().mark(1, "old").change(2, "old", marked=False), "unmarked"),
        (lambda: web().end(1, "old").change(2, "old", status="running"), "revived"),
        (lambda: web().change(1, "old", status="complete"), "complete-too-soon"),
        (lambda: web().place(0, "new", "web", "b").change(1, "new", healthy=True), "healthy-too-soon"),
        (lambda: web().change(1, "web", version=2).change(2, "web", version=1), "job-went-back"),
        (lambda: web().change(1, "web", version=2, purged=True).job("web", at=2), None),
        (lambda: web().change(1, "web", version=2).act(1.5, "run", "web").job("web", at=2), None),
        (
            lambda: web().change(1, "web", version=2).act(1.5, "run", "web", namespace="b").job("web", at=2),
            "job-went-back",
        ),
        (lambda: web().end(1, "old", "lost").change(2, "old", status="running"), None),
        (lambda: web().change(1, "old", status="complete", timed_out=True), None),
    ],
)
def test_its_states_add_up(story, fault):
    assert said(story(), "states-add-up", "fault") == ([fault] if fault else "held")


@pytest.mark.parametrize(
    ("group", "due"),
    [
        ({"min_healthy_time": 10}, 28),
        ({"has_checks": True, "healthy_deadline": 60}, 78),
        ({"essence": ""}, 318),
    ],
)
def test_a_replacement_gets_its_health_set(group, due):
    story = replace(web(**group).evict(1, "old").end(2, "old"), 1.01).start(3, "new", healthy=None)
    assert story.says("health-comes", due - 1) == "not exercised"
    assert story.says("health-comes", due + 1) == [{}]

    assert story.change(due - 1, "new", healthy=False).says("health-comes", due + 1) == "held"


@pytest.mark.parametrize(
    "reason",
    [
        lambda story: story.stop(5.5, "old"),
        lambda story: story.task(5.5, "old", restarts=1),
        lambda story: story.change(5, "a", status="down"),
        lambda story: updated(story, 4, "one"),
        lambda story: story.fault(4, "kill", "consul-of-a"),
    ],
)
def test_its_service_leaves_discovery_only_for_a_reason(reason):
    def withdrawn():
        return web().service(-9, "old").service(5, "old", registered=False)

    assert withdrawn().says("services-stay") == [{"level": "group", "provider": "nomad"}]
    assert withdrawn().says("services-stay", until=8) == "not exercised"
    assert reason(withdrawn()).says("services-stay") == "held"


def test_its_service_is_listed_once_it_runs():
    assert web(has_services=True).says("services-stay") == [{}]
    assert web(has_services=True).says("services-stay", until=5) == "not exercised"
    assert web(has_services=True).service(-8, "old").says("services-stay") == "not exercised"


@pytest.mark.parametrize(("previous", "verdict"), [("old", "held"), (None, ["unlinked"])])
def test_the_plan_that_moves_an_allocation_links_its_replacement(previous, verdict):
    story = web().mark(1, "old").change(2, "old", desired="stop", why_stopped="alloc is being migrated")

    assert placings(story.place(2, "new", "web", "b", slot=0, previous_id=previous)) == verdict


def evaluation(story, at, name, status, **more):
    state = {"id": name, "job_id": "web", "trigger": "node-drain", "status": status}
    return story.add(Evaluation(at=EPOCH + at, index=0, **state, **more))


def test_an_evaluation_is_soon_finished_or_overtaken():
    def asked(**more):
        return evaluation(web(), 0, "first", "pending", **more)

    assert asked().says("evaluations-finish") == [{}]
    assert evaluation(asked(), 6, "first", "complete").says("evaluations-finish") == [{}]
    assert evaluation(asked(), 4, "second", "complete").says("evaluations-finish") == "held"
    assert asked(wait_until=EPOCH + 99).says("evaluations-finish") == "not exercised"
    assert asked().fault(-1, "pause-scheduler").says("evaluations-finish") == "not exercised"
    assert asked().change(1, "web", stopped=True, purged=True).says("evaluations-finish") == "not exercised"
