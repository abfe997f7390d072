"""Bugs of ephemeral disks that migrate or stick."""

import re

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import OUTLASTS_ANY_WAIT, breaks, fails, says
from drainproof.bugs.scene import Scene
from drainproof.history.records import AgentNote, Disk, Fault

_LOSES_THE_DISK = breaks("disk-follows", fault="missing", link="direct")


@Bug("18108", "When a disk migrates within one node, the old allocation's logs are destroyed.",
     fails("old-logs-survive", message="*404*alloc/logs: no such file*"),
     shown_by="test_local_migration.py::test_the_old_allocations_logs_survive", link="pull/18108",
     fixed="1.4.13 1.5.9 1.6.2", red="1.5.6", green="1.6.3")  # fmt: skip
@Bug("26662", "A sticky disk keeps a job on its old node after the job has moved to another node pool.",
     fails("follows-its-pool"),
     shown_by="test_node_pools.py::test_a_sticky_disk_does_not_keep_a_job_in_the_pool_it_has_left",
     link="pull/26662", introduced="1.6.0", fixed="1.8.18 1.10.6 1.11.0", red="1.9.7",
     green="1.11.3")  # fmt: skip
def replaced_on_the_same_node(scene: Scene) -> bool:
    lives = scene.timeline.lives
    return any(
        (old := lives.get(new.placed.previous_id or "")) and old.placed.node_id == new.placed.node_id
        for new in scene.suspects
    )


@Bug("16826", "With ACLs on, a disk that has migrate but not sticky arrives empty.",
     _LOSES_THE_DISK
     + says("data-follows-under-acls", logged="*error getting snapshot*403*", scenario="*[not-sticky]"),
     shown_by="test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]", link="issues/16826",
     fixed="1.5.4", red="1.5.0", green="1.5.6")  # fmt: skip
def snapshot_denied(scene: Scene) -> bool:
    return scene.logged("error getting snapshot from previous alloc", "code: 403")


# It came with the check of 19887, after which the client discards the whole copy.
@Bug("2685", "One link that is absolute or begins with `..` makes a whole migrating disk arrive empty, and "
     "no task event says so.",
     _LOSES_THE_DISK, shown_by="test_disks.py::test_a_link_does_not_cost_the_rest_of_the_disk[absolute]",
     link="issues/2685", introduced="1.5.14 1.6.7 1.7.4", red="1.11.3")  # fmt: skip
def absolute_link_refused(scene: Scene) -> bool:
    """The old disk has a link, and the new allocation's client refused the copy for one."""
    links = (entry.mode.startswith("L") for disk in scene.shown(Disk) for entry in disk.entries.values())
    return any(links) and scene.logged("symlink that escapes")


# A drain ends with the tasks, whatever is still to be copied, and diskMigrationHook only logs a failed copy.
@Bug("disk-leaves-with-its-client", "If a drained client exits before a migrating disk has been fetched, the "
     "disk arrives empty, and no task event says so.",
     _LOSES_THE_DISK, racy=True)  # fmt: skip
def old_client_had_left(scene: Scene) -> bool:
    """The new allocation's client lost its connection for the copy, and the old one's had been stopped."""
    # Only a failed connection names the URL.
    lost = "error getting snapshot.*/snapshot|error reading snapshot: unexpected EOF"
    return any(
        re.search(lost, note.text) and scene.timeline.client_was_out(old.placed.node_id, note.at, note.at)
        for note in scene.shown(AgentNote)
        for old in scene.lives[:1]
    )


# The servers collect an allocation once it has ended. Its client then refuses to send the disk, or deletes it
# while it is being sent.
@Bug("disk-collected-before-the-copy", "If the old allocation is collected before its disk has been fetched, "
     "the disk arrives empty, and no task event says so.",
     OUTLASTS_ANY_WAIT + fails("*-follows*", scenario="*@*]"), racy=True)  # fmt: skip
def disk_collected_first(scene: Scene) -> bool:
    """A collection came while a replacement waited, and its client then found no disk to fetch."""
    timeline, gone = scene.timeline, "error getting snapshot.*not found|Error snapshotting.*no such file"
    return any(
        fault.name == "gc"
        for new in scene.suspects
        for note in timeline.all(AgentNote)
        if new.placed.id in note.text and re.search(gone, note.text)
        for fault in timeline.between(Fault, new.placed.at, note.at)
    )


# It came with 27718.
Bug("28191",
    "With ACLs, a replacement in another node pool may not read the old allocation, and waits for ever.",
    says("starts-in-its-new-pool", logged="*error querying previous alloc*Unknown allocation*"),
    shown_by="test_disks.py::test_a_disk_follows_its_job_into_another_pool_under_acls", link="pull/28191",
    introduced="2.0.1", fixed="2.0.5", red="2.0.4")  # fmt: skip


# It came with the fix for 28191, which gives up where it used to retry.
Bug("cross-pool-disk-lost",
    "With ACLs, a replacement in another node pool neither waits for the old allocation nor gets its disk.",
    says("data-follows-across-pools", logged="*previous alloc; skipping data migration*Unknown allocation*"),
    shown_by="test_disks.py::test_a_disk_follows_its_job_into_another_pool_under_acls", introduced="2.0.5",
    red="2.0.5")  # fmt: skip
