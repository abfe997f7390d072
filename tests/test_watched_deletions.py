"""When `watch` takes a deletion to have happened. Nomad sends no event for one."""

import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from drainproof.history.records import Allocation, JobState, NodeState
from drainproof.live.recording import Recording
from drainproof.nomad.visiting.survey import ListedAllocation

NODE = NodeState(at=0, index=1, id="n", name="n", status="ready", eligible=False)
JOB = JobState(at=0, index=1, id="j", type="service", version=0)
STOPPING = Allocation(
    at=0, index=2, id="x", name="j.g[0]", job_id="j", group="g", node_id="n", desired="stop", status="running"
)


@pytest.fixture
def listed():
    return [ListedAllocation(STOPPING, created_index=1, job_version=0)]


@pytest.fixture
def recording(listed):
    survey = SimpleNamespace(
        nodes=lambda: [SimpleNamespace(state=NODE, draining=False)],
        node=lambda _: NODE,
        now=time.time,
        residents=lambda _: listed,
        job=lambda _: JOB,
        allocations_of=lambda _: listed,
    )
    return Recording(survey, ["n"], index=2, budgets={})


def test_a_deletion_comes_after_the_last_listing_that_had_the_allocation(recording, listed):
    still_listed_at = time.time()
    recording.note_deletions()
    listed.clear()

    recording.note_deletions()

    assert recording.allocations["x"].status == "removed"
    assert recording.allocations["x"].at > still_listed_at


def test_an_end_that_the_listing_overtook_is_no_deletion(recording, listed):
    listed.clear()
    recording.note_deletions()

    recording.take([replace(STOPPING, at=time.time(), index=3, status="complete")])

    assert [r.status for r in recording.records if isinstance(r, Allocation)] == ["running", "complete"]
