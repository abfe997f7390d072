"""Writes histories by hand, for the rules' tests. Times are seconds from the start."""

from typing import get_args

from msgspec.structs import replace

from drainproof.history.actions import AnyAsked, CancelDrain, Cli, Drain
from drainproof.history.file import VERSION, History
from drainproof.history.records import (
    Action,
    Allocation,
    DrainSpec,
    End,
    Fault,
    GroupSpec,
    Header,
    JobState,
    LastDrain,
    NodeState,
    Service,
    TaskNote,
    TaskSpec,
    TaskState,
)
from drainproof.history.timeline import Timeline
from drainproof.judging import rules
from drainproof.judging.judge import Judge

EPOCH = 1000.0


class Story:
    """Nodes `a`, `b` and `c` are ready from the start. Each method adds a record and returns the story."""

    def __init__(self, **header):
        defaults = {
            "version": VERSION,
            "scenario": "story",
            "nomad_version": "1.11.3",
            "servers": ("server-1",),
        }
        self.header = Header(at=EPOCH - 20, **defaults | header)
        self.records = []
        self._latest = {}
        for name in "abc":
            self._put(-20, NodeState(at=0, index=0, id=name, name=name, status="ready", eligible=True))

    def _put(self, at, state, **changes):
        self._latest[state.id] = replace(state, at=EPOCH + at, index=len(self.records), **changes)
        return self.add(self._latest[state.id])

    def add(self, record):
        self.records.append(record)
        return self

    def change(self, at, name, **changes):
        return self._put(at, self._latest[name], **changes)

    def job(self, name, kind="service", *, at=-15, count=1, max_parallel=1, tasks=None, group=None, **state):
        pace = max_parallel if kind == "service" else None
        tasks = tasks or {"app": TaskSpec(kill_timeout=5)}
        groups = {"g": GroupSpec(count=count, max_parallel=pace, tasks=tasks, **group or {})}
        state = {"version": 0} | state
        return self._put(at, JobState(at=0, index=0, id=name, type=kind, groups=groups, **state))

    def place(self, at, name, job, node, *, slot=None, **state):
        allocation = Allocation(
            at=0,
            index=0,
            id=name,
            name=f"{job}.g[{name if slot is None else slot}]",
            job_id=job,
            group="g",
            node_id=node,
            desired="run",
            status="pending",
            **state,
        )
        return self._put(at, allocation)

    def task(self, at, name, task="app", **changes):
        """What the client reports of a task. Fields that end in `_at` are story times."""
        changes = {key: EPOCH + value if key.endswith("_at") else value for key, value in changes.items()}
        tasks = self._latest[name].tasks
        state = replace(tasks.get(task, TaskState(state="running")), **changes)
        return self.change(at, name, tasks=tasks | {task: state})

    def start(self, at, name, *, healthy=True):
        return self.change(at, name, status="running", healthy=healthy).task(at, name, started_at=at)

    def running(self, name, job, node, **state):
        """An allocation that has been there since before the story."""
        return self.place(-10, name, job, node, **state).start(-9, name)

    def mark(self, at, *names):
        for name in names:
            self.change(at, name, marked=True)
        return self

    def stop(self, at, name):
        return self.change(at, name, desired="stop", modified_at=EPOCH + at)

    def evict(self, at, name):
        return self.mark(at, name).stop(at + 0.01, name)

    def end(self, at, name, status="complete"):
        if "app" in self._latest[name].tasks and not self._latest[name].tasks["app"].exited_at:
            self.task(at, name, state="dead", exited_at=at)
        return self.change(at, name, status=status)

    def note(self, at, name, what, task="app"):
        return self.add(TaskNote(at=EPOCH + at, allocation_id=name, task=task, what=what))

    def request(self, at, asked):
        """What brings about a drain or a cancel. A watcher does not see it."""
        return self if self.header.watched else self.add(Action(at=EPOCH + at, asked=asked))

    def drain(self, at, node, deadline=None, **spec):
        self.request(at - 1e-4, Drain(self._latest[node].name, deadline and deadline - at, **spec))
        spec = DrainSpec(deadline_at=deadline and EPOCH + deadline, **spec)
        return self.change(at, node, drain=spec, eligible=False, last_drain=LastDrain(status="draining"))

    def complete(self, at, node, *, by_deadline=False):
        return self.change(
            at, node, drain=None, last_drain=LastDrain(status="complete"), deadline_reached=by_deadline
        )

    def cancel(self, at, node):
        self.request(at - 1e-4, CancelDrain(self._latest[node].name))
        return self.change(at, node, drain=None, last_drain=LastDrain(status="canceled"), eligible=True)

    def fault(self, at, name, agent=None):
        return self.add(Fault(at=EPOCH + at, name=name, agent=agent))

    def act(self, at, name, target, **more):
        (kind,) = [kind for kind in get_args(AnyAsked) if kind.__struct_config__.tag == name]
        asked = kind(tuple(target.split()) if kind is Cli else target, **more)
        return self.add(Action(at=EPOCH + at, asked=asked))

    def service(self, at, name, *, task=None, registered=True, **more):
        allocation = self._latest[name]
        owner = task or "group-g"
        listing = {"name": "web", "job_id": allocation.job_id, "allocation_id": name, "address": ":80"}
        state = Service(
            at=0, index=0, id=f"_nomad-task-{name}-{owner}-web-", registered=registered, **listing, **more
        )
        return self._put(at, state)

    def history(self, until=100, **end):
        records = sorted((r for r in self.records if r.at <= EPOCH + until), key=lambda record: record.at)
        return History(self.header, records, End(at=EPOCH + until, **{"how": "finished"} | end))

    def says(self, rule, until=100):
        """`held`, `not exercised`, or the traits of each violation."""
        (chosen,) = [candidate for candidate in rules.BUILT_IN if candidate.name == rule]
        judgement = Judge([chosen])(Timeline(self.history(until)))
        assert not judgement.reason
        for finding in judgement.findings:
            assert finding.evidence
            assert "None" not in finding.message
        return [finding.traits for finding in judgement.findings] or judgement.verdicts[rule]


def broken_rules(history):
    judgement = Judge(rules.BUILT_IN)(Timeline(history))
    assert not judgement.reason
    return {finding.name for finding in judgement.findings}
