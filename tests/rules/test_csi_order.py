from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace
from story import EPOCH, Story, broken_rules

from drainproof.history.file import History
from drainproof.history.records import CsiNote
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge
from drainproof.judging.rules.csi_order import csi_order

RULE = "csi-order"
SAMPLES = Path(__file__).parent.parent / "samples" / "csi"

ATTACH, STAGE, PUBLISH = MOUNT = "ControllerPublishVolume", "NodeStageVolume", "NodePublishVolume"
UNPUBLISH, UNSTAGE, DETACH = RELEASE = "NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume"


def judged(history):
    judgement = Judge([csi_order])(Timeline(history))
    assert not judgement.reason
    return judgement


def faults(history):
    return {finding.traits["fault"] for finding in judged(history).findings}


# Histories recorded on real clusters


def recorded(name):
    return History.load(SAMPLES / f"{name}.jsonl")


@pytest.mark.parametrize("name", ["one-drain", "unpublish-fails-once", "force"])
def test_held_on_a_real_drain(name):
    assert judged(recorded(name)).verdicts[RULE] == "held"


def test_a_real_slow_unpublish_breaks_it_and_the_calls_are_shown():
    (finding,) = judged(recorded("slow-unpublish")).findings
    assert finding.traits == {"fault": "plugin-stopped-first", "left": "mounted", "task": "ended"}
    calls = [(note.call, note.phase) for note in finding.evidence if isinstance(note, CsiNote)]
    assert calls[1:4] == [(UNPUBLISH, "begin"), ("Stop", "begin"), (DETACH, "begin")]
    assert (ATTACH, "end") in calls


def doctored(*calls, before=None):
    """A real drain whose first node's `calls` are gone, or moved to just before another call or task note."""
    history = recorded("one-drain")
    node = next(r.node_id for r in history.records if getattr(r, "call", "") == PUBLISH)
    chosen = [r for r in history.records if isinstance(r, CsiNote) and r.call in calls and r.node_id == node]
    records = [record for record in history.records if record not in chosen]
    if before:
        anchor = next(r for r in records if before in (getattr(r, "call", ""), getattr(r, "what", "")))
        records += [replace(note, at=anchor.at - 1e-4 + n * 1e-6) for n, note in enumerate(chosen)]
    return History(history.header, sorted(records, key=lambda record: record.at), history.end)


@pytest.mark.parametrize(
    ("calls", "before", "fault"),
    [
        ([UNPUBLISH], "exit", "taken-in-use"),
        ([DETACH], "exit", "taken-in-use"),
        ([UNSTAGE], UNPUBLISH, "unstaged-early"),
        ([DETACH], UNSTAGE, "unmount-skipped"),
        ([UNPUBLISH, UNSTAGE], None, "unmount-skipped"),
        ([DETACH], None, "attached-twice"),
    ],
)
def test_a_doctored_drain_breaks_only_this_rule(calls, before, fault):
    history = doctored(*calls, before=before)
    assert faults(history) == {fault}
    assert broken_rules(history) == {RULE}


# Made-up histories


def call(story, at, name, node, *, user="", volume="v", lasts=0.01, error="", shared=False, serial=0):
    note = CsiNote(
        at=EPOCH + at,
        call=name,
        phase="begin",
        plugin_allocation_id=f"plugin-{node}" if name.startswith("Node") else "controller",
        node_id=node,
        volume=volume,
        shared=shared,
        serial=serial,
        allocation_id=user if name in (PUBLISH, UNPUBLISH) else "",
    )
    story.add(note).add(replace(note, at=note.at + lasts, phase="end", error=error))


def stop_plugin(story, at, node="a"):
    plugin = f"plugin-{node}"
    story.add(CsiNote(at=EPOCH + at, call="Stop", phase="begin", plugin_allocation_id=plugin, node_id=node))
    return story.end(at + 0.1, plugin)


def mounted(volumes=("v",), steps=MOUNT):
    story = Story().job("plugin", "system", plugin=True).running("plugin-a", "plugin", "a").job("app")
    for volume in volumes:
        for step, name in enumerate(steps):
            call(story, -9.9 + step / 10, name, "a", user="old", volume=volume)
    return story.running("old", "app", "a", slot=0).note(-9, "old", "start")


def test_not_exercised_without_volumes():
    assert Story().says(RULE) == "not exercised"


def test_a_failed_unpublish_has_unpublished_nothing():
    story = mounted().stop(0, "old").end(1, "old")
    call(story, 2, UNPUBLISH, "a", user="old", error="INTERNAL")
    call(story, 3, UNSTAGE, "a")
    assert story.says(RULE) == [{"fault": "unstaged-early"}]


def test_a_detach_that_overtakes_the_retry_of_an_unpublish_says_so():
    story = mounted().stop(0, "old").end(1, "old")
    call(story, 2, UNPUBLISH, "a", user="old", error="INTERNAL")
    call(story, 3, DETACH, "a")
    assert story.says(RULE) == [{"fault": "unmount-skipped", "after_failed_unmount": True}]


def test_an_attempt_to_attach_twice_counts_though_the_storage_refuses_it():
    story = mounted()
    call(story, 1, ATTACH, "b", error="FAILED_PRECONDITION")
    assert story.says(RULE) == [{"fault": "attached-twice"}]


def test_a_task_that_is_killed_later_was_still_running():
    story = mounted().stop(0, "old").note(0.1, "old", "signal").fault(0.5, "gc").end(5, "old")
    call(story, 1, UNPUBLISH, "a", user="old")
    assert story.says(RULE) == [{"fault": "taken-in-use", "task": "signalled", "after_gc": True}]


def test_a_lost_nodes_volume_may_be_detached_as_it_is():
    story = mounted().change(1, "a", status="down").change(1.1, "old", status="lost", desired="stop")
    call(story, 2, DETACH, "a")
    call(story, 3, ATTACH, "b")
    assert not faults(story.history())


def test_a_plugin_that_stops_after_its_mark_is_the_drains_doing_whatever_the_server_has_said():
    story = stop_plugin(mounted().drain(0, "a").mark(1, "plugin-a"), 2)
    assert faults(story.history()) == {"plugin-stopped-first"}


@pytest.mark.parametrize(("detach_at", "found"), [(6, set()), (3, {"taken-in-use"})])
def test_force_excuses_a_skipped_unmount_but_not_taking_a_volume_in_use(detach_at, found):
    story = mounted().drain(0, "a", force=True).evict(1, "old").evict(1, "plugin-a")
    stop_plugin(story, 1.2).note(5, "old", "exit").end(5.1, "old")
    call(story, detach_at, DETACH, "a")
    assert faults(story.history()) == found


def test_an_update_of_the_plugin_may_stop_it_with_mounts():
    story = stop_plugin(
        mounted().job("plugin", "system", at=0, plugin=True, version=1).stop(1, "plugin-a"), 2
    )
    assert not faults(story.history())


@pytest.mark.parametrize(("spare", "found"), [(False, {"plugin-stopped-first"}), (True, set())])
def test_the_only_controller_must_stay_until_the_volume_is_detached(spare, found):
    story = mounted().running("controller", "plugin", "a").drain(0, "a").evict(1, "old").end(2, "old")
    call(story, 2.1, UNPUBLISH, "a", user="old")
    call(story, 2.2, UNSTAGE, "a")
    note = CsiNote(at=EPOCH + 3, call="Stop", phase="begin", plugin_allocation_id="controller", node_id="a")
    story.evict(2.5, "controller").add(note)
    if spare:
        story.add(replace(note, at=EPOCH, call="ControllerGetCapabilities", plugin_allocation_id="other"))
    assert faults(story.history()) == found


def test_a_detach_that_overtakes_the_evicted_plugins_own_stop_is_put_down_to_the_eviction():
    story = (
        mounted().drain(0, "a").evict(1, "old").note(1.1, "old", "exit").end(2, "old").evict(3, "plugin-a")
    )
    call(story, 3.1, DETACH, "a")
    assert stop_plugin(story, 3.2).says(RULE) == [
        {"fault": "plugin-stopped-first", "left": "mounted", "task": "ended"}
    ]


def random_drain(seed, fault=None):
    """A drain by a correct Nomad, with retries and repeats. `fault` spoils the release of one volume."""
    random = Random(seed)
    volumes = [f"v{n}" for n in range(random.randint(1, 4))]
    victim, exit_at = random.choice(volumes), random.uniform(2, 5)
    story = mounted(volumes).drain(0, "a").evict(1, "old").note(1.1, "old", "signal")
    story.note(exit_at, "old", "exit").task(exit_at, "old", state="dead", exited_at=exit_at)
    # Each step has a slot of its own, so a fault is a step in an earlier one.
    slots = {UNPUBLISH: 1, UNSTAGE: 2, DETACH: 3, ATTACH: 4}
    early = {
        "taken-in-use": {UNPUBLISH: -0.9},
        "unstaged-early": {UNSTAGE: 0},
        "unmount-skipped": {DETACH: 0},
        "attached-twice": {ATTACH: 0},
        "plugin-stopped-first": {UNSTAGE: 7, DETACH: 8, ATTACH: 9},
    }
    for volume in volumes:
        for name, slot in (slots | (early.get(fault, {}) if volume == victim else {})).items():
            errors = ["INTERNAL"] * random.randint(0, 2) + [""] * random.randint(1, 2)
            for attempt, error in enumerate(errors):
                at, node = exit_at + slot + attempt / 5 + random.uniform(0.01, 0.1), "ab"[name == ATTACH]
                call(
                    story, at, name, node, user="old", volume=volume, lasts=random.random() / 11, error=error
                )
    story.end(exit_at + 5, "old").evict(exit_at + 5.1, "plugin-a").complete(exit_at + 5.2, "a")
    return stop_plugin(story, exit_at + 5.3).history()


@pytest.mark.parametrize(
    "fault",
    [None, "taken-in-use", "unstaged-early", "unmount-skipped", "attached-twice", "plugin-stopped-first"],
)
def test_random_drains_break_it_exactly_when_they_have_a_fault(fault):
    for seed in range(40):
        history = random_drain(seed, fault)
        assert faults(history) == {fault} - {None}, seed
        assert broken_rules(history) == ({RULE} if fault else set()), seed


def test_the_plugin_may_hear_of_its_stop_before_the_event_reaches_us():
    def story(**stop):
        story = mounted().drain(0, "a").evict(1, "old").end(1.4, "old")
        story.change(
            1.6, "plugin-a", **{"desired": "stop", "marked": True, "modified_at": EPOCH + 1.45} | stop
        )
        return stop_plugin(story, 1.5)

    assert story().says(RULE) == [{"fault": "plugin-stopped-first", "left": "mounted", "task": "ended"}]
    assert story(modified_at=EPOCH + 1.55).says(RULE) == "held"
    assert story(marked=False).mark(1.7, "plugin-a").says(RULE) == "held"


def test_a_lost_plugin_and_a_lost_task_are_not_held_against_the_drain():
    story = mounted().drain(0, "a").mark(1, "plugin-a").change(2, "plugin-a", status="lost")
    assert stop_plugin(story, 3).says(RULE) == "held"
    story = mounted().change(1, "old", status="lost").note(9, "old", "alive")
    call(story, 2, UNPUBLISH, "a", user="old")
    assert story.says(RULE) == "held"


@pytest.mark.parametrize(
    ("down_at", "verdict"), [(1.09, "not exercised"), (1.11, [{"fault": "attached-twice"}])]
)
def test_a_volume_may_be_attached_elsewhere_once_its_node_is_down(down_at, verdict):
    story = mounted().change(down_at, "a", status="down")
    call(story, 1, ATTACH, "b")
    assert story.says(RULE) == verdict


@pytest.mark.parametrize("name", [UNPUBLISH, UNSTAGE, DETACH])
def test_releasing_what_a_node_never_had_says_nothing(name):
    story = mounted()
    call(story, 1, name, "b", user="other")
    assert story.says(RULE) == "not exercised"


def test_publishing_again_takes_nothing_from_a_running_task():
    story = mounted()
    call(story, 1, PUBLISH, "a", user="old")
    assert story.says(RULE) == "not exercised"


@pytest.mark.parametrize(("name", "error"), [(UNPUBLISH, ""), (STAGE, "INTERNAL")])
def test_only_a_failed_unmount_counts_as_one(name, error):
    story = mounted().stop(0, "old").end(1, "old")
    call(story, 2, name, "a", user="old", error=error)
    call(story, 3, DETACH, "a")
    assert story.says(RULE) == [{"fault": "unmount-skipped", "after_failed_unmount": False}]


def test_only_a_collection_before_the_call_is_blamed_and_only_an_earlier_signal_counts():
    story = mounted().fault(0.5, "freeze", "c").fault(2, "gc").note(3, "old", "signal").note(4, "old", "exit")
    call(story, 1, UNPUBLISH, "a", user="old")
    assert story.says(RULE) == [{"fault": "taken-in-use", "task": "not-signalled", "after_gc": False}]
    assert story.fault(0.6, "gc").says(RULE)[0]["after_gc"]


def test_a_task_that_has_exited_is_not_running_because_its_allocation_is_reported_late():
    for story in mounted().note(0.5, "old", "exit"), mounted().task(0.6, "old", exited_at=0.5):
        call(story.end(9, "old"), 1, UNPUBLISH, "a", user="old")
        assert story.says(RULE) == "held"


def test_a_detach_after_a_clean_unmount_is_a_case_that_held():
    story = Story()
    call(story, 1, ATTACH, "a")
    assert story.says(RULE) == "not exercised"
    call(story, 2, DETACH, "a")
    assert story.says(RULE) == "held"


def test_one_running_user_of_a_volume_is_enough_to_say_that_a_task_still_ran():
    story = mounted().running("other", "app", "a", slot=1).note(-8, "other", "start")
    call(story, -8.5, PUBLISH, "a", user="other")
    story.drain(0, "a").evict(1, "old").note(1.1, "old", "exit").end(1.2, "old").evict(3, "plugin-a")
    assert stop_plugin(story, 3.2).note(9, "other", "alive").says(RULE) == [
        {"fault": "plugin-stopped-first", "left": "mounted", "task": "running"}
    ]


def test_a_volume_is_not_unstaged_under_a_publish():
    def story(lasts):
        story = mounted().stop(0, "old").end(1, "old")
        call(story, 1.5, PUBLISH, "a", user="new", lasts=lasts, error="FAILED_PRECONDITION")
        call(story, 2, UNPUBLISH, "a", user="old")
        call(story, 3, UNSTAGE, "a")
        return story

    assert {"fault": "unstaged-early"} in story(lasts=2).says(RULE)
    assert story(lasts=0.4).says(RULE) == "held"


@pytest.mark.parametrize(
    ("first", "second", "fault", "calls"),
    [
        ({"name": STAGE}, {"name": STAGE}, None, "node"),
        ({"name": ATTACH}, {"name": ATTACH, "node": "b"}, None, "controller"),
        ({"name": ATTACH}, {"name": ATTACH}, "b", "controller"),
        ({"name": STAGE}, {"name": STAGE}, "server-1", "node"),
        ({"name": STAGE, "lasts": 0.5}, {"name": STAGE}, None, None),
        ({"name": STAGE}, {"name": STAGE, "node": "b"}, None, None),
        ({"name": STAGE}, {"name": STAGE, "volume": "w"}, None, None),
        ({"name": STAGE}, {"name": ATTACH}, None, None),
        ({"name": STAGE, "error": "CANCELLED"}, {"name": STAGE}, None, None),
        ({"name": STAGE}, {"name": STAGE}, "a", None),
        ({"name": ATTACH}, {"name": ATTACH}, "server-1", None),
    ],
)
def test_a_caller_has_one_call_for_a_volume_at_a_time(first, second, fault, calls):
    story = Story().fault(1.5, "kill", fault) if fault else Story()
    call(story, 1, **{"node": "a", "lasts": 5, "shared": True} | first)
    call(story, 2, **{"node": "a", "shared": True, "serial": 1} | second)

    found = [finding.traits for finding in judged(story.history()).findings]

    assert found == ([{"fault": "two-at-once", "calls": calls}] if calls else [])


def test_a_call_that_a_plugin_notes_as_it_exits_is_not_under_way():
    story = Story().add(
        CsiNote(at=EPOCH + 0.99, call="Stop", phase="begin", plugin_allocation_id="controller", node_id="a")
    )
    call(story, 1, ATTACH, "a", shared=True)
    del story.records[-1]
    story.add(replace(story.records[-1], at=EPOCH + 30, plugin_allocation_id="successor"))

    assert not judged(story.history()).findings


@pytest.mark.parametrize("steps", [(STAGE, PUBLISH), (PUBLISH,)], ids=["staging", "no-staging"])
def test_without_a_controller_publish_the_next_mount_takes_the_volume(steps):
    def verdict(story, **fields):
        for step, name in enumerate(steps):
            call(story, 5 + step, name, "b", user="new", **fields)
        return story.says(RULE)

    def ended():
        return mounted(steps=steps).stop(0, "old").end(1, "old")

    released = ended()
    for step, name in enumerate(RELEASE[: len(steps)]):
        call(released, 2 + step, name, "a", user="old")
    running = mounted(steps=steps).note(9, "old", "alive")
    assert verdict(released) == "held"
    assert verdict(running) == [{"fault": "taken-in-use", "task": "not-signalled", "after_gc": False}]
    assert verdict(ended()) == [{"fault": "unmount-skipped", "after_failed_unmount": False}]
    assert verdict(mounted(steps=steps), shared=True) == "not exercised"
    assert verdict(mounted(steps=steps).change(1, "a", status="down")) == "held"
