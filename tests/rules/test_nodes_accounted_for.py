"""Every request to a node has its effect, and every change to a node has its cause."""

import pytest
import story as stories
from story import EPOCH

from drainproof.history import actions
from drainproof.history.records import Action, AgentNote, DrainSpec, LastDrain
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge

OBEY, REASON = "nodes-obey", "nodes-change-for-a-reason"
THREE = ("server-1", "server-2", "server-3")


class Story(stories.Story):
    def request(self, at, asked):
        """Here each request is spelt out."""
        return self


def asking(story, at, asked):
    return story.add(Action(at=EPOCH + at, asked=asked))


def draining(**header):
    return asking(Story(**header), -0.1, actions.Drain("a")).drain(0, "a")


def changes(story):
    said = story.says(REASON)
    return said if isinstance(said, str) else [traits["change"] for traits in said]


@pytest.mark.parametrize(
    ("asked", "terms", "obeyed"),
    [
        ({}, {}, True),
        ({}, {"deadline": 3600}, False),
        ({"deadline": 60}, {"deadline": 60}, True),
        ({"deadline": 60}, {"deadline": 59}, False),
        ({"deadline": 60}, {"deadline": 61}, False),
        ({"deadline": 60}, {}, False),
        ({"force": True}, {"force": True}, True),
        ({"force": True}, {}, False),
        ({}, {"force": True}, False),
        ({"ignore_system": True}, {"ignore_system": True}, True),
        ({"ignore_system": True}, {}, False),
        ({}, {"ignore_system": True}, False),
    ],
)
def test_a_drain_has_the_terms_that_were_asked_for(asked, terms, obeyed):
    story = asking(Story(), -0.1, actions.Drain("a", **asked)).drain(0, "a", **terms)

    assert story.says(OBEY) == ("held" if obeyed else [{"request": "drain"}])


def test_a_new_deadline_counts_from_its_own_request():
    story = asking(Story(), 0, actions.Drain("a", 60)).drain(0.1, "a", deadline=60.05)
    asking(story, 10, actions.Drain("a", 60))
    assert story.says(OBEY) == [{"request": "drain"}]

    assert story.drain(10.1, "a", deadline=70.05).says(OBEY) == "held"


@pytest.mark.parametrize(("keep", "eligible"), [(False, False), (True, True), (False, True), (True, False)])
def test_a_cancel_reopens_the_node_or_not_as_asked(keep, eligible):
    story = asking(draining(), 5, actions.CancelDrain("a", keep))
    assert story.says(OBEY) == [{"request": "cancel-drain"}]

    story.change(5.1, "a", drain=None, last_drain=LastDrain(status="canceled"), eligible=eligible)

    assert story.says(OBEY) == ("held" if keep != eligible else [{"request": "cancel-drain"}])
    assert changes(story) == (["reopened"] if keep and eligible else "held")


def test_a_later_request_does_not_make_up_for_one_that_was_ignored():
    story = Story().act(0, "make-ineligible", "a").act(3, "drain", "a").drain(3.1, "a")

    assert story.says(OBEY) == [{"request": "make-ineligible"}]


def test_a_refused_request_is_owed_nothing_and_explains_nothing():
    story = Story().act(0, "make-ineligible", "a").act(0.1, "refused", "a")
    assert story.says(OBEY) == "not exercised"

    assert changes(story.change(0.05, "a", eligible=False)) == ["closed"]
    assert changes(story.fault(0.06, "kill", "server-1")) == "held"  # only the answer was lost


def test_a_drain_ends_only_by_completion_or_a_cancel():
    assert changes(draining().complete(5, "a")) == "held"
    assert changes(draining().act(4.9, "cancel-drain", "a").cancel(5, "a")) == "held"
    assert changes(draining().cancel(5, "a")) == ["cancelled"]
    assert changes(draining().change(5, "a", drain=None)) == ["vanished"]


def test_each_request_explains_one_change_to_its_own_node():
    assert changes(draining().drain(1, "b")) == ["began"]
    assert changes(draining().drain(1, "a", deadline=60)) == ["changed"]
    assert changes(draining().complete(1, "a").drain(2, "a")) == ["began"]
    assert changes(draining().complete(1, "a").change(2, "a", eligible=True)) == ["reopened"]
    assert changes(draining().complete(1, "a").change(2, "a", last_drain=None)) == ["record"]


@pytest.mark.parametrize(
    ("command", "explains"),
    [
        ("node drain -enable -yes a", True),
        ("node drain -enable -self", True),
        ("operator api -X PUT /v1/node/a/drain", True),
        ("node drain -enable -yes b", False),
        ("node drain -monitor a", False),
        ("node status a", False),
    ],
)
def test_a_command_explains_what_it_may_do(command, explains):
    assert changes(Story().act(0, "cli", command).drain(1, "a")) == ("held" if explains else ["began"])


def test_a_client_drains_itself_only_as_it_stops():
    def self_drain(story):
        own = LastDrain(status="draining", meta={"message": "shutting down"})
        return story.change(5, "a", drain=DrainSpec(), eligible=False, last_drain=own)

    assert changes(self_drain(Story().fault(4, "stop", "a"))) == "held"
    assert changes(self_drain(Story().fault(2, "stop", "a").fault(3, "start", "a"))) == ["began"]
    assert changes(Story().fault(4, "stop", "a").drain(5, "a")) == ["began"]

    overtaken = self_drain(Story().fault(4, "stop", "a").act(4.9, "drain", "a"))
    assert changes(overtaken.complete(5.1, "a").drain(5.2, "a")) == "held"


def test_a_drain_that_the_scenario_leaves_to_a_task_is_not_judged():
    assert changes(Story().act(0, "expect-drain", "a").drain(1, "a").cancel(2, "a")) == "unknown"

    by_command = Story().act(0, "expect-drain", "a").act(0.5, "cli", "node drain -enable a").drain(1, "a")
    assert changes(by_command.cancel(2, "a")) == ["cancelled"]


def test_a_node_that_was_forgotten_starts_afresh():
    story = draining().change(2, "a", status="purged")
    story.change(3, "a", status="ready", eligible=True, drain=None, last_drain=None)

    assert changes(story) == ["purged"]
    assert changes(story.act(1.9, "purge-node", "a")) == "held"


@pytest.mark.parametrize(
    ("faults", "servers", "explained"),
    [
        ([], THREE, False),
        ([(0, "kill", "a")], THREE, True),
        ([(0, "kill", "b")], THREE, False),
        ([(0, "freeze", "a"), (1, "thaw", "a")], THREE, False),
        ([(0, "freeze", "server-1"), (19, "thaw", "server-1")], THREE[:1], True),
        ([(0, "kill", "server-1"), (19, "start", "server-1")], THREE[:1], False),
        ([(10, "kill", "server-1")], THREE, True),
    ],
)
def test_a_node_goes_down_only_if_its_heartbeats_may_have_been_missed(faults, servers, explained):
    story = Story(servers=servers).change(20, "a", status="down")
    for fault in faults:
        story.fault(*fault)

    assert changes(story) == ("held" if explained else ["down"])


def test_a_crash_explains_it_too_and_a_dead_client_does_not_come_back():
    crash = AgentNote(at=EPOCH, agent="a", what="panic", text="panic: boom")
    assert changes(Story().add(crash).change(20, "a", status="down")) == "held"

    story = Story().fault(0, "kill", "a").change(20, "a", status="down").change(30, "a", status="ready")
    assert changes(story) == ["up"]
    assert changes(story.fault(29, "start", "a")) == "held"


def test_a_watcher_says_what_it_cannot_judge_and_judges_the_rest():
    story = Story(backend="watched").drain(0, "a").cancel(1, "a").change(2, "b", status="down")

    judgement = Judge.load()(Timeline(story.history()))

    assert (judgement.outcome, judgement.verdicts[OBEY], judgement.verdicts[REASON]) == (
        "passed",
        "unknown",
        "unknown",
    )
    assert len(judgement.unjudged) == 3
    assert changes(story.drain(3, "a").change(4, "a", drain=None)) == ["vanished"]


def test_a_node_is_ready_again_once_its_client_is_back():
    story = Story().fault(0, "kill", "a").change(20, "a", status="down").fault(30, "start", "a")
    assert story.says(OBEY, until=70) == "not exercised"
    assert story.says(OBEY) == [{"request": "return"}]

    assert story.change(40, "a", status="ready").says(OBEY) == "held"
