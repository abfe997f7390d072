"""A known issue excuses its own bug and nothing else.

Each is known in a recording from real Nomad. With its cause taken out and its symptom left, that must fail.
"""

from functools import reduce
from pathlib import Path

import pytest
from msgspec.structs import replace

from drainproof.history.file import History
from drainproof.history.records import (
    Action,
    AgentNote,
    Allocation,
    CsiNote,
    Deployment,
    DrainSpec,
    Fault,
    JobState,
    LastDrain,
    NodeState,
)
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues
from drainproof.judging.judge import Judge

HISTORIES = Path(__file__).parent / "histories"


def edited(edit):
    """`edit` gives the records that take each one's place."""

    def doctor(history):
        records = sorted((new for old in history.records for new in edit(old)), key=lambda r: r.at)
        return History(history.header, records, history.end)

    return doctor


def changed(kind, where=lambda _: True, **changes):
    """A change may be a function of the record."""

    def edit(record):
        if not (isinstance(record, kind) and where(record)):
            return [record]
        return [replace(record, **{k: v(record) if callable(v) else v for k, v in changes.items()})]

    return edited(edit)


def without(kind, where=lambda _: True):
    return edited(lambda record: [] if isinstance(record, kind) and where(record) else [record])


def together(*doctors):
    return lambda history: reduce(lambda doctored, doctor: doctor(doctored), doctors, history)


def ending(**changes):
    return lambda history: History(history.header, history.records, replace(history.end, **changes))


def saying(old, new):
    """The scenario failed at the same place, but on another answer."""

    def doctor(history):
        assert old in history.end.message
        return ending(message=history.end.message.replace(old, new))(history)

    return doctor


def every_task(**changes):
    def groups(job):
        return {
            name: replace(group, tasks={task: replace(spec, **changes) for task, spec in group.tasks.items()})
            for name, group in job.groups.items()
        }

    return changed(JobState, groups=groups)


def never_told_to_stop(job=""):
    return changed(Allocation, lambda a: a.job_id.startswith(job), desired="run", marked=False)


def tried_and_failed(history):
    """The scheduler did place the system job again."""
    last = [record for record in history.records if isinstance(record, Allocation)][-1]
    new = replace(
        last, at=history.end.at - 1, id="new", desired="run", status="failed", marked=False, tasks={}
    )
    return History(history.header, [*history.records, new], history.end)


def left_at_once(history):
    at = Timeline(history).drains[0].start.at + 2
    return History(history.header, [r for r in history.records if r.at < at], replace(history.end, at=at))


def with_room_all_along(history):
    (drain,) = Timeline(history).drains
    return changed(NodeState, lambda node: node.id != drain.node_id, eligible=True)(history)


def linked_to_the_drained(history):
    (old,) = (life.placed.id for life in Timeline(history).lives.values() if life.drained)
    return changed(Allocation, lambda allocation: allocation.id != old, previous_id=old)(history)


def placed_in_good_time(history):
    timeline = Timeline(history)
    began = timeline.drains[-1].start.at
    late = [life.placed for life in timeline.lives.values() if life.placed.at > began]
    return changed(Allocation, lambda allocation: allocation in late, at=began - 0.01)(history)


def alone(history):
    """No other node drained beside the last one to be drained, or the one that stayed stuck."""
    drains = Timeline(history).drains
    kept = next((drain for drain in reversed(drains) if not drain.end), drains[-1]).node_id
    return together(
        without(Action),
        changed(NodeState, lambda node: node.id != kept, drain=None, last_drain=None),
        changed(Allocation, lambda allocation: allocation.node_id != kept, marked=False),
    )(history)


def stopped_during_the_drain(history):
    began = Timeline(history).drains[0].start.at
    return together(
        changed(Allocation, lambda a: not a.live and a.at < began + 0.3, at=began + 0.3),
        changed(JobState, lambda job: job.stopped, at=began + 0.29),
    )(history)


def reopened_after_the_stop(history):
    timeline = Timeline(history)
    (drain,), stopped_at = (
        timeline.drains,
        max(life.stopped.at for life in timeline.lives.values() if life.stopped),
    )
    reopened = replace(timeline.nodes[drain.node_id][-1], at=stopped_at + 0.1)
    closed = changed(NodeState, lambda node: node.at > drain.start.at, eligible=False)(history)
    return History(history.header, sorted([*closed.records, reopened], key=lambda r: r.at), history.end)


NO_FAULT = without(Fault)
NOTHING_FAILED = changed(Allocation, lambda a: a.status == "failed", status="complete")
FAILED_UNMARKED = changed(Allocation, lambda a: a.status == "failed", marked=False)
NOT_LOGGED = without(AgentNote)
NOT_LINKED = changed(Allocation, previous_id=None)
NO_CANARY = changed(Allocation, canary=False)
NEVER_DOWN = changed(NodeState, status="ready")
NOT_PURGED = together(
    without(JobState, lambda job: job.stopped), without(Action, lambda a: a.name == "purge")
)
NO_DELAY = every_task(shutdown_delay=0)
OTHER_PLUGIN_COUNTS = saying("Counts(nodes=", "Counts(nodes=1")

NEAR_MISSES = {
    "14348": never_told_to_stop(),
    "18108": NOT_LINKED,
    "25726": NO_CANARY,
    "26023": together(NO_FAULT, never_told_to_stop()),
    "26175": changed(Allocation, lambda a: a.marked, desired="stop"),
    "26424": NEVER_DOWN,
    "26662": NOT_LINKED,
    "26961": never_told_to_stop(),
    "27499": tried_and_failed,
    "self-drain-five-seconds": left_at_once,
    "17996": saying("failed to find clients running controller plugin", "connection refused"),
    "26831": NO_FAULT,
    "14348-csi": never_told_to_stop("csi-writer"),
    "16826": NOT_LOGGED,
    "20317": saying("UUID must be 36 characters", "Permission denied"),
    "13028": without(CsiNote, lambda note: note.call == "NodePublishVolume"),
    "16762": NO_FAULT,
    "23858": NO_FAULT,
    "10446": changed(Allocation, lambda a: not a.ended, desired="run"),
    "16907": saying("distinct_hosts ruled out", "memory ruled out"),
    "17175": without(Action, lambda action: "restart" in action.name + action.target),
    "17652": NO_CANARY,
    "17971": saying("state=''", "state='pending'"),
    "18419": saying("Error querying agent info", "Error updating drain specification"),
    "18972": saying("Error querying agent info", "Error updating drain specification"),
    "20555": OTHER_PLUGIN_COUNTS,
    "12319": saying("assert 0 == 1", "assert 2 == 1"),
    "24297": every_task(hook=None),
    "25307": changed(CsiNote, error=""),
    "25157": changed(
        JobState, groups=lambda j: {n: replace(g, shutdown_delay=0) for n, g in j.groups.items()}
    ),
    "25428": NOT_LOGGED,
    "25528": saying("assert 'Migrate' in", "assert 'Edited' in"),
    "25923": changed(Allocation, lambda a: a.status == "unknown", status="running"),
    "25946": NO_FAULT,
    "27571": changed(AgentNote, text=lambda note: note.text.replace("nil pointer dereference", "bad index")),
    "23304": NOT_LOGGED,
    "16117": with_room_all_along,
    "28018": linked_to_the_drained,
    "overlapping-drains": alone,
    "force-beside-long-drain": changed(NodeState, lambda n: n.drain and not n.drain.force, drain=DrainSpec()),
    "sysbatch-ends-mid-drain": changed(Allocation, lambda a: a.ended, marked=True, desired="stop"),
    "poststop-after-completion": every_task(hook=None),
    "self-drain-force": changed(NodeState, lambda node: node.drain, last_drain=LastDrain(status="draining")),
    "stopping-before-drain": stopped_during_the_drain,
    "purged-mid-drain": NOT_PURGED,
    "purged-task-outlives-drain": NOT_PURGED,
    "stopping-at-election": changed(Fault, agent="client-2"),
    "resume-panic": without(Fault, lambda fault: fault.name == "resume-scheduler"),
    "stale-deadline": changed(NodeState, lambda node: node.drain, drain=DrainSpec()),
    "slow-csi-unpublish": without(CsiNote, lambda note: note.call == "NodeUnpublishVolume"),
    "stale-csi-controller-count": OTHER_PLUGIN_COUNTS,
    "csi-shutdown-delay-gc": NO_DELAY,
    "collected-mid-drain": NO_DELAY,
    "csi-detach-overtakes-retry": without(CsiNote, lambda note: note.call == "NodeUnpublishVolume"),
    "27739": NOT_PURGED,
    "drained-healthy-canary": changed(Allocation, lambda a: a.canary and not a.previous_id, healthy=None),
    "down-again": NEVER_DOWN,
    "27825": saying("plugin is shut down", "no such file"),
    "27852": saying("'dead', 'pending']", "'dead']"),
    "28275": saying("missing CSI Volume", "memory"),
    "renamed-plugin-again": OTHER_PLUGIN_COUNTS,
    "claim-collection-denied": NOT_LOGGED,
    "2685": NOT_LOGGED,
    "8671": changed(Deployment, status="successful"),
    "collected-work-runs-again": NO_FAULT,
    "second-drain-waits": alone,
    "collected-predecessor": changed(Allocation, lambda a: a.status == "removed", status="complete"),
    "28191": NOT_LOGGED,
    "cross-pool-disk-lost": NOT_LOGGED,
    "max-run-duration": changed(Allocation, timed_out=False),
    "shared-volume-detached-early": changed(CsiNote, shared=False),
    "second-kill-finds-no-cgroup": NOT_LOGGED,
    "self-drain-without-servers": NOT_LOGGED,
    "failed-neighbour-blocks-the-stop": NOTHING_FAILED,
    "placed-behind-the-drainer": placed_in_good_time,
    "task-service-outlives-reboot": without(Fault, lambda fault: fault.agent == "client-1"),
    "task-service-outlives-restore": changed(
        Allocation,
        tasks=lambda a: {name: replace(task, never_resumed=False) for name, task in a.tasks.items()},
    ),
    "cancelled-force-stops-system-job": reopened_after_the_stop,
    "failed-deployment-places-nothing": changed(Deployment, status="successful"),
    "purged-task-loses-volume": NOT_PURGED,
    "waiting-replacement-blocks-shutdown": NOT_LINKED,
    "stopped-replacement-runs-poststop": every_task(hook=None),
    "detach-skipped-without-controller": never_told_to_stop("csi-plugin"),
    "starting-task-collected": changed(Allocation, lambda a: a.status == "pending", status="running"),
    "disk-leaves-with-its-client": NO_FAULT,
    "old-batch-work-collected-alive": changed(JobState, version=0),
    "restart-forgets-volume-users": NO_FAULT,
    "detach-retry-skips-the-unmount": NOT_LOGGED,
    "self-drain-purge-panic": changed(NodeState, lambda n: n.status == "purged", status="ready", drain=None),
}

# Other ways in which an issue shows, each with a recording of its own.
OTHER_SHAPES = {
    ("8671", "no-canary-placed"): changed(Deployment, unpromoted=False),
    ("failed-neighbour-blocks-the-stop", "no-room"): NOTHING_FAILED,
    ("overlapping-drains", "not-marked"): FAILED_UNMARKED,
    ("overlapping-drains", "behind-a-deadline"): alone,
    ("overlapping-drains", "own-node"): FAILED_UNMARKED,
    ("overlapping-drains", "purged"): changed(Allocation, lambda a: a.status == "removed", status="complete"),
    ("poststop-after-completion", "replaced"): NOTHING_FAILED,
    ("purged-task-outlives-drain", "plugin"): NOT_PURGED,
    ("shared-volume-detached-early", "unstaging"): changed(CsiNote, shared=False),
    ("stale-deadline", "left-running"): changed(NodeState, lambda node: node.drain, drain=DrainSpec()),
    ("sysbatch-ends-mid-drain", "second-drain"): changed(Allocation, lambda a: not a.ended, marked=False),
}


@pytest.mark.parametrize("issue", [issue.id for issue in known_issues.bundled()])
def test_its_symptom_without_its_cause_fails(issue):
    check_near_miss(issue, f"bug-{issue}.jsonl", NEAR_MISSES[issue])


@pytest.mark.parametrize(("issue", "shape"), OTHER_SHAPES)
def test_so_does_each_of_its_other_symptoms(issue, shape):
    check_near_miss(issue, f"bug-{issue}-{shape}.jsonl", OTHER_SHAPES[issue, shape])


@pytest.mark.parametrize(
    "doctor",
    [
        changed(
            Allocation, lambda a: a.job_id.startswith("csi-plugin"), modified_at=lambda a: a.modified_at + 1
        ),
        changed(
            Allocation, lambda a: a.job_id.startswith("csi-writer") and a.ended, modified_at=lambda a: a.at
        ),
        changed(AgentNote, text="could not detach from controller"),
    ],
    ids=["there-was-time", "ended-after-its-unmount", "it-was-tried"],
)
def test_a_missing_detach_is_known_only_if_the_controllers_stop_overtook_it(doctor):
    check_near_miss("slow-csi-unpublish", "bug-slow-csi-unpublish-no-detach.jsonl", doctor)


def check_near_miss(issue, recording, doctor):
    judge, recorded = Judge.load(), History.load(HISTORIES / recording)
    real = judge(Timeline(recorded))
    symptoms = {finding.name for finding in real.findings if finding.known_issue == issue}
    assert (real.outcome, bool(symptoms)) == ("known", True)

    near = judge(Timeline(doctor(recorded)))

    assert near.outcome == "failed"
    assert issue not in near.known_issues
    assert symptoms & {finding.name for finding in near.findings if not finding.known_issue}


@pytest.mark.parametrize("issue", ["shared-volume-detached-early", "13028"])
def test_a_cause_holds_if_a_volume_is_mounted_before_we_hear_of_its_user(issue):
    heard_late = without(Allocation, lambda a: a.job_id.startswith("csi-writer") and a.status == "pending")

    judgement = Judge.load()(Timeline(heard_late(History.load(HISTORIES / f"bug-{issue}.jsonl"))))

    assert (judgement.outcome, issue in judgement.known_issues) == ("known", True)


def test_an_early_detach_is_known_only_if_the_volume_was_shared_on_that_node():
    def shared_only_elsewhere(history):
        drained = Timeline(history).drains[0].start.id
        return changed(CsiNote, lambda note: note.node_id == drained, shared=False)(history)

    issue = "shared-volume-detached-early"
    check_near_miss(issue, f"bug-{issue}.jsonl", shared_only_elsewhere)


@pytest.mark.parametrize(
    "doctor", [changed(CsiNote, shared=False), never_told_to_stop("csi-writer")], ids=["own", "still-wanted"]
)
def test_a_skipped_unmount_is_known_only_for_a_stopping_user_of_a_shared_volume(doctor):
    check_near_miss("shared-volume-detached-early", "bug-shared-volume-detached-early-killed.jsonl", doctor)
