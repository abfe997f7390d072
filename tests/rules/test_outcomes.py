"""disk-follows, no-stale-service, deregisters-first and runs-once."""

import pytest
from msgspec.structs import replace
from story import EPOCH, Story

from drainproof.history.records import AgentNote, Disk, DiskEntry, TaskSpec


def evicted(kind="service", **job):
    story = Story(version=2).job("j", kind, **job).running("old", "j", "a", slot=0).drain(0, "a")
    return story.evict(1, "old").end(2, "old").complete(2.1, "a")


BEFORE = {"alloc/data": "drwxrwxrwx", "alloc/data/file": "-rwxr-xr-x", "alloc/data/link": "Lrwxrwxrwx"}
MISSING = [{"fault": "missing", "link": "direct"}]


def disks(after, *, written_at=2.5, previous_id="old", migrates=True, **more):
    story = evicted(group={"migrates_disk": migrates}).place(
        1.02, "new", "j", "b", slot=0, previous_id=previous_id
    )
    story.task(3, "new", set_up_at=3).start(4, "new")
    for name, modes, fields in ("old", BEFORE, {}), ("new", after, more):
        entries = {
            path: DiskEntry(mode=mode, size=1, modified_at=EPOCH + written_at) for path, mode in modes.items()
        }
        story.add(Disk(at=EPOCH + 9, allocation_id=name, entries=entries, **fields))
    return story


EMPTY = {"alloc/data": "drwxrwxrwx"}
REFUSED = AgentNote(
    at=EPOCH + 2.5, agent="b", what="warning", text="error migrating data from previous alloc: alloc_id=new"
)


@pytest.mark.parametrize(
    ("story", "verdict"),
    [
        (disks(BEFORE), "held"),
        (disks(EMPTY), MISSING),
        (disks(EMPTY | {"alloc/data/file": "-rwxr-xr-x"}), MISSING),
        (disks(BEFORE | {"alloc/data/file": "-rw-r--r--"}), [{"fault": "changed", "link": "direct"}]),
        (disks(BEFORE | {"alloc/data/file": "-rw-r--r--"}, written_at=5), "held"),
        (disks(EMPTY, written_at=5), "held"),
        (disks(EMPTY, written_at=5).add(REFUSED), MISSING),
        (disks(EMPTY, written_at=5, previous_id=None), [{"fault": "missing", "link": "none"}]),
        (disks(EMPTY, loss_reported=True), "held"),
        (disks(EMPTY, unlisted=("alloc/data",)), "held"),
        (disks(EMPTY, migrates=False), "not exercised"),
    ],
    ids=[
        "whole",
        "empty",
        "no-link",
        "mode",
        "task-rewrote",
        "task-deleted",
        "logged",
        "unlinked",
        "reported",
        "too-large",
        "not-asked",
    ],
)
def test_disk_follows(story, verdict):
    assert story.says("disk-follows") == verdict


@pytest.mark.parametrize(
    ("path", "change", "verdict"),
    [
        ("alloc/data/file", {}, "held"),
        ("alloc/data/file", {"content": "other"}, [{"fault": "changed", "link": "direct"}]),
        ("alloc/data/link", {"content": "other"}, [{"fault": "changed", "link": "direct"}]),
        ("alloc/data/link", {"mode": "drwxrwxrwx"}, [{"fault": "changed", "link": "direct"}]),
        ("alloc/data/file", {"owner": "0:0"}, [{"fault": "owner", "link": "direct"}]),
        ("alloc/data/link", {"owner": "0:0"}, "held"),
        ("alloc/data/file", {"content": "", "owner": ""}, "held"),
        ("alloc/data/file", {"content": "other", "owner": "0:0", "modified_at": EPOCH + 5}, "held"),
    ],
)
def test_a_disk_keeps_its_contents_and_owners(path, change, verdict):
    story = disks(BEFORE)
    *_, before, after = story.records
    for entries in before.entries, after.entries:
        entries[path] = replace(entries[path], owner="7:7", content="digest")
    after.entries[path] = replace(after.entries[path], **change)
    assert story.says("disk-follows") == verdict


def listed(task=None, **job):
    return Story().job("j", **job).running("x", "j", "a").service(-9, "x", task=task).stop(1, "x")


@pytest.mark.parametrize(
    ("story", "verdict"),
    [
        (listed().end(2, "x").service(5.9, "x", registered=False), "held"),
        (listed().end(2, "x").service(6.1, "x", registered=False), [{"level": "group", "provider": "nomad"}]),
        (listed().end(2, "x"), [{"level": "group", "provider": "nomad"}]),
        (listed("app").task(2, "x", state="dead", exited_at=2), [{"level": "task", "provider": "nomad"}]),
        (listed().fault(1.5, "kill", "server-1").end(2, "x"), "not exercised"),
        (
            listed().fault(1.5, "kill", "server-1").fault(9, "start", "server-1").end(12, "x"),
            [{"level": "group", "provider": "nomad"}],
        ),
        (listed().end(2, "x", "lost"), "not exercised"),
    ],
    ids=["in-time", "late", "never", "task-ended", "servers-away", "servers-back", "lost"],
)
def test_no_stale_service(story, verdict):
    assert story.says("no-stale-service") == verdict


@pytest.mark.parametrize(("left_at", "held"), [(1.1, True), (2.4, True), (2.7, False), (4, False)])
@pytest.mark.parametrize("level", ["group", "task"])
def test_a_service_leaves_as_the_delay_at_its_level_begins(level, left_at, held):
    task = "app" if level == "task" else None
    job = (
        {"tasks": {"app": TaskSpec(kill_timeout=5, shutdown_delay=3)}}
        if task
        else {"group": {"shutdown_delay": 3}}
    )
    story = listed(task, **job).task(4.1, "x", killing_at=1.05 if task else 4.05)
    story.service(left_at, "x", task=task, registered=False).end(5, "x")
    assert story.says("deregisters-first") == ("held" if held else [{"level": level, "provider": "nomad"}])


def test_a_delay_at_the_other_level_promises_nothing():
    story = listed("app", group={"shutdown_delay": 3}).task(4.1, "x", killing_at=4.05)
    assert (
        story.service(4.1, "x", task="app", registered=False).end(5, "x").says("deregisters-first")
        == "not exercised"
    )


def finished(kind="batch", status="complete"):
    return Story(version=2).job("j", kind).running("old", "j", "a", slot=0).end(1, "old", status)


@pytest.mark.parametrize(
    ("story", "verdict"),
    [
        (finished(), "held"),
        (finished().place(2, "new", "j", "b", slot=0), [{"work": "finished", "job_type": "batch"}]),
        (
            finished("sysbatch").place(2, "new", "j", "a", slot=0),
            [{"work": "finished", "job_type": "sysbatch"}],
        ),
        (finished("sysbatch").place(2, "new", "j", "b", slot=0), "held"),
        (evicted("batch").place(3, "new", "j", "b", slot=0), [{"work": "drained", "job_type": "batch"}]),
        (evicted("sysbatch").place(3, "new", "j", "a", slot=0), "not exercised"),
        (finished(status="failed").place(2, "new", "j", "b", slot=0), "not exercised"),
        (finished().job("j", "batch", at=1.5, version=1).place(2, "new", "j", "b", slot=0), "not exercised"),
        (finished("service").place(2, "new", "j", "b", slot=0), "not exercised"),
    ],
    ids=["once", "twice", "same-node", "other-node", "drained", "unfinished", "failed", "updated", "service"],
)
def test_runs_once(story, verdict):
    assert story.says("runs-once") == verdict


def test_only_work_that_failed_before_its_stop_may_be_tried_again():
    failed_first = finished(status="failed").drain(0, "a", force=True).evict(1.1, "old")
    stopped_first = Story(version=2).job("j", "batch").running("old", "j", "a", slot=0)
    stopped_first.drain(0, "a", force=True).evict(1, "old").end(2, "old", "failed")

    assert failed_first.place(6, "new", "j", "b", slot=0).says("runs-once") == "not exercised"
    assert stopped_first.place(6, "new", "j", "b", slot=0).says("runs-once") == [
        {"work": "drained", "job_type": "batch"}
    ]


def test_a_job_that_is_registered_after_its_collection_is_new_work():
    again = [{"work": "finished", "job_type": "batch"}]
    for story, verdict in [
        (finished().fault(2, "gc").act(3, "run", "j"), "not exercised"),
        (finished().fault(2, "gc").act(3, "run", "other").job("other", at=3.1), again),
        (finished().fault(2, "gc").act(3, "run", "j", namespace="other"), again),
        (finished().act(3, "run", "j"), again),
    ]:
        assert story.place(4, "new", "j", "b", slot=0).says("runs-once") == verdict
