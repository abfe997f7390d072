"""A real drain with one gross fault, after which nothing happens for ten minutes. None may pass."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from drainproof.history import actions
from drainproof.history.file import History
from drainproof.history.records import Action, Allocation
from drainproof.history.timeline import Timeline
from drainproof.judging.judge import Judge

# In the oldest format, which says the least. A service moves, and then a system job stops.
REAL = Timeline(History.load(Path(__file__).parent.parent / "histories" / "system-last.jsonl"))
(DRAIN,) = REAL.drains
(NEW,) = [life for life in REAL.lives.values() if life.placed.previous_id]
OLD = REAL.lives[NEW.placed.previous_id]
SYSTEM, BYSTANDER = sorted(
    (x for x in REAL.lives.values() if x.job_type == "system"), key=lambda x: not x.marked
)
LATER = REAL.end.at + 1


def judged(records):
    records = sorted(records, key=lambda record: record.at)
    return Judge.load()(Timeline(History(REAL.header, records, replace(REAL.end, at=REAL.end.at + 600))))


def without(life, since=0):
    gone = [*life.states, *life.notes]
    return [record for record in REAL.records if record.at <= since or record not in gone]


def then(state, **changes):
    stamp = {"modified_at": LATER} if isinstance(state, Allocation) else {}
    return [*REAL.records, replace(state, at=LATER, index=999, **stamp, **changes)]


def edited(test, edit):
    return [edit(record) if test(record) else record for record in REAL.records]


def asked_for(**terms):
    return edited(
        lambda record: isinstance(record, Action) and isinstance(record.asked, actions.Drain),
        lambda action: replace(action, asked=replace(action.asked, **terms)),
    )


def other_node():
    return next(states[-1] for node, states in REAL.nodes.items() if node != DRAIN.node_id)


FAULTS = {
    "the drain vanishes": (
        "nodes-change-for-a-reason",
        lambda: [
            *(record for record in REAL.records if record.at <= DRAIN.start.at),
            replace(DRAIN.start, at=DRAIN.start.at + 0.5, drain=None),
        ],
    ),
    "ignore-system is dropped": ("nodes-obey", lambda: asked_for(ignore_system=True)),
    "the deadline is another": ("nodes-obey", lambda: asked_for(deadline=60)),
    "force is dropped": ("nodes-obey", lambda: asked_for(deadline=None, force=True)),
    "the node reopens": ("nodes-change-for-a-reason", lambda: then(DRAIN.end, eligible=True)),
    "another node closes": ("nodes-change-for-a-reason", lambda: then(other_node(), eligible=False)),
    "another node goes down": ("nodes-change-for-a-reason", lambda: then(other_node(), status="down")),
    "there are two replacements": (
        "placed-for-a-reason",
        lambda: [*REAL.records, *(replace(state, id="twin") for state in NEW.states)],
    ),
    "the replacement stays pending": ("placed-starts", lambda: without(NEW, since=NEW.placed.at)),
    "the replacement never gets its health": (
        "health-comes",
        lambda: edited(lambda record: record in NEW.states, lambda state: replace(state, healthy=None)),
    ),
    "the replacement is stopped": ("stops-for-a-reason", lambda: then(NEW.last, desired="stop")),
    "a bystander is stopped": ("stops-for-a-reason", lambda: then(BYSTANDER.last, desired="stop")),
    "a bystander counts as complete": ("states-add-up", lambda: then(BYSTANDER.last, status="complete")),
    "the old allocation comes back": (
        "states-add-up",
        lambda: then(OLD.last, desired="run", status="running"),
    ),
    "the system job is only marked": ("drain-advances", lambda: without(SYSTEM, since=SYSTEM.marked.at)),
    "the system job never stops": ("kill-timeout", lambda: without(SYSTEM, since=SYSTEM.stopped.at)),
}


def test_the_drain_itself_passes():
    assert judged(REAL.records).outcome == "passed"


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails(fault):
    rule, records = FAULTS[fault]

    judgement = judged(records())

    assert (judgement.outcome, judgement.verdicts[rule]) == ("failed", "broken")


def test_work_that_never_returns_is_no_pass_even_if_nothing_says_that_it_had_room():
    judgement = judged(without(NEW))

    assert judgement.outcome == "inconclusive"
    assert "was never replaced" in judgement.reason
