"""A plugin's own fault is never put down to Nomad, and Nomad's is never put down to the plugin."""

import pytest

from drainproof.csi import blame
from drainproof.history.records import CsiNote
from drainproof.programs.call_log import MADE_TO_FAIL

ATTACH, STAGE, PUBLISH = blame.MOUNT
UNPUBLISH, UNSTAGE, DETACH = blame.RELEASE
BROKE = "INTERNAL: it broke"


def call(name, error="", *, node="a", user="old", phases=("begin", "end"), **fields):
    about = {"call": name, "node_id": node, "volume": "v" * ("Volume" in name), **fields}
    about["allocation_id"] = user if name in (PUBLISH, UNPUBLISH) else ""
    about["serial"] = hash((name, node, user))
    return [{**about, "phase": phase, "error": error * (phase == "end")} for phase in phases]


def stop(error=""):
    return [{"call": "Stop", "phase": "begin", "node_id": "a", "error": error}]


def faults(*calls, steps=blame.MOUNT, delays=None, now=0):
    fields = [note for notes in calls for note in notes]
    notes = [CsiNote(at=n / 100, plugin_allocation_id="p", **note) for n, note in enumerate(fields)]
    return [note.call for note, _ in blame.faults(notes, steps, delays or {}, now)]


MOUNTED = [*call(ATTACH), *call(STAGE), *call(PUBLISH)]


@pytest.mark.parametrize("position", range(6))
def test_a_call_in_good_order_must_succeed(position):
    *before, last = (blame.MOUNT + blame.RELEASE)[: position + 1]
    assert faults(*map(call, before), call(last)) == []
    assert faults(*map(call, before), call(last, BROKE)) == [last]


@pytest.mark.parametrize(
    "calls",
    [
        [call(STAGE, BROKE)],
        [call(ATTACH), call(PUBLISH, BROKE)],
        [MOUNTED, call(ATTACH, BROKE, node="b")],
        [MOUNTED, call(PUBLISH, BROKE, user="new")],
        [MOUNTED, call(UNSTAGE, BROKE)],
        [MOUNTED, call(UNPUBLISH), call(DETACH, BROKE)],
        [MOUNTED, call(UNPUBLISH, f"INTERNAL: {MADE_TO_FAIL}")],
        [MOUNTED, call(UNPUBLISH, "CANCELLED: the caller hung up")],
        [MOUNTED, call(UNPUBLISH, "it named another path than /x")],
        [MOUNTED, call(UNPUBLISH, phases=["begin"]), stop(), call(UNPUBLISH, BROKE, phases=["end"])],
        [call(ATTACH, phases=["begin"]), call(DETACH), call(ATTACH, BROKE, phases=["end"])],
    ],
)
def test_it_may_refuse_what_nomad_or_the_scenario_got_wrong(calls):
    assert faults(*calls) == []


def test_only_declared_steps_are_owed_to_it():
    assert faults(call(PUBLISH, BROKE), steps=[PUBLISH]) == [PUBLISH]


def test_a_shared_volume_is_not_to_be_refused_to_a_second_node():
    assert faults(MOUNTED, call(ATTACH, BROKE, node="b", shared=True)) == [ATTACH]


def test_a_failure_is_made_good_only_where_nomad_has_to_try_again():
    assert faults(MOUNTED, call(UNPUBLISH, BROKE), call(UNPUBLISH)) == []
    assert faults(call(ATTACH), call(STAGE, BROKE), call(STAGE)) == [STAGE]


def test_it_may_fail_its_probes_only_while_it_starts():
    assert faults(call("Probe", BROKE), call("Probe"), call("Other", "UNIMPLEMENTED: no")) == []
    assert faults(call("Probe"), call("Probe", BROKE), call("Probe")) == ["Probe"]
    assert faults(call("GetPluginInfo", BROKE)) == ["GetPluginInfo"]


def test_it_may_neither_hang_nor_exit():
    hanging = call(ATTACH, phases=["begin"])
    assert faults(hanging, now=11) == [ATTACH]
    assert faults(hanging, now=11, delays={ATTACH: 5}) == faults(hanging, stop(), now=11) == []
    assert faults(stop("it exited unasked")) == ["Stop"]
