"""Histories of earlier versions open in today's form."""

import json
from pathlib import Path

import pytest
from story import EPOCH, Story

from drainproof.errors import BadInput
from drainproof.history import actions, holes
from drainproof.history.file import History
from drainproof.history.records import Action
from drainproof.history.timeline import Timeline
from drainproof.support import redaction

RECORDINGS = sorted(Path(__file__).parent.glob("histories/**/*.jsonl"))


@pytest.fixture
def opened(tmp_path):
    """Stores a story as that version did, with actions given as (at, name, target, details), and opens it."""

    def opened(story, version, *old, **end):
        path = tmp_path / "history.jsonl"
        story.history(**end).save(path)
        header, *lines, last = map(json.loads, path.read_text().splitlines())
        for at, name, target, *details in old:
            lines.append({"kind": "action", "at": EPOCH + at, "name": name, "target": target})
            lines[-1] |= {"details": details[0]} if details else {}
        path.write_text("".join(f"{json.dumps(r)}\n" for r in [header | {"version": version}, *lines, last]))
        return Timeline(History.load(path))

    return opened


def running():
    return Story().job("j").running("x", "j", "a").running("y", "j", "b")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("drain", "a", {"deadline": "2.5", "via": "cli"}), actions.Drain("a", 2.5, via="cli")),
        (("drain", "a", {"force": "True", "ignore_system": "1"}), actions.Drain("a", None, True, True)),
        (("run", "j", {"on": "a, b"}), actions.Run("j", ("a", "b"))),
        (("scale", "j", {"count": "3"}), actions.Scale("j", 3)),
        (("scale", "j", {"count": "many"}), actions.Scale("j")),
        (("purge", "j"), actions.Purge("j")),
        (("purge", "a"), actions.PurgeNode("a")),
        (("signal-allocation", "x", {"signal": "SIGHUP"}), actions.SignalAllocation("x", "SIGHUP")),
        (("slow-down", "NodeStageVolume", {"seconds": "1m"}), actions.SlowDown("NodeStageVolume", 60)),
        (("cli", "job stop j"), actions.Cli(("job", "stop", "j"))),
    ],
)
def test_an_action_gets_its_type(opened, old, new):
    (action,) = opened(running(), 3, (1, *old)).all(Action)
    assert (action.asked, action.target) == (new, old[1])


def test_an_action_that_no_release_wrote_is_damage(opened):
    with pytest.raises(BadInput, match=r"damaged.*unknown action 'dance'"):
        opened(running(), 3, (1, "dance", "a"))


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ("waited 9 s for the drain of a to complete, but last saw it waiting", ("a", False, False)),
        (
            "for the drain of a to complete, and saw it draining with nothing left to wait for",
            ("a", True, False),
        ),
        ("waited 9 s for a leader\nfor the drain of a to complete", ("", False, False)),
        ("the scenario's own code failed:\nKeyError", ("", False, True)),
    ],
)
def test_an_end_gets_the_fields_that_its_message_tells(opened, message, fields):
    end = opened(running(), 3, message=message).end
    assert (end.awaited_drain, end.nothing_left, end.own_fault) == fields


def test_what_a_command_line_did_shows_in_the_allocations_that_it_named(opened):
    def facts(version, line):
        story = running().evict(2, "x").evict(2, "y")
        lives = opened(story, version, (1, "cli", line)).lives.values()
        return [(life.by_hand, life.skips_delay, life.prodded) for life in lives]

    untouched = (False, False, False)
    assert facts(1, "alloc stop -no-shutdown-delay x") == [(True, True, False), untouched]
    assert facts(1, "alloc signal -s SIGKILL y") == [untouched, (False, False, True)]
    assert facts(1, "job restart -reschedule j") == [(True, False, True)] * 2
    assert facts(1, "job status j") == facts(2, "alloc stop x") == [untouched] * 2


def test_a_stop_by_hand_does_not_take_over_a_mark_of_the_drainer(opened):
    assert not opened(running().mark(0, "x").stop(2, "x"), 1, (1, "cli", "alloc stop x")).lives["x"].by_hand


def test_only_version_1_hides_stops_by_hand(opened):
    assert [opened(running(), version).header.hides_stops_by_hand for version in (1, 2)] == [True, False]


def test_a_purge_in_version_1_shows_in_its_node(opened):
    assert [state.status for state in opened(running(), 1, (1, "purge", "a")).nodes["a"]] == [
        "ready",
        "purged",
    ]


def test_no_event_is_owed_for_what_was_refused_without_a_note(opened):
    def is_whole(*arguments, **end):
        return not list(holes.find(opened(running(), *arguments, **end)))

    run, drain = (0, "run", "j"), (1, "drain", "a")
    assert is_whole(1, drain)
    assert is_whole(1, run, drain, message="PUT /v1/node/a/drain: Nomad answered 403: denied")
    assert not is_whole(1, run, drain)
    assert not is_whole(2, drain)


def test_every_recording_can_be_saved_and_opened_again(tmp_path, monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", set())  # a part of another test's token may be in an id
    assert RECORDINGS
    for path in RECORDINGS:
        history = History.load(path)
        history.save(tmp_path / "again.jsonl")
        assert History.load(tmp_path / "again.jsonl") == history
