"""A schedule: a few steps, each a moment and an action, stored as YAML."""

from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml
from msgspec import Struct

from drainproof.backends.profile import MAX_CLIENTS
from drainproof.csi.handles import Layout
from drainproof.errors import BadInput
from drainproof.support import durations, files, userfiles

VERSION = 2
MAX_STEPS = 200

JobType = Literal["service", "batch", "sysbatch", "system", "periodic", "parameterized"]
Helper = Literal["prestart", "poststart", "sidecar", "poststop", "follower"]
Event = Literal["running", "healthy", "marked", "told-to-stop", "ended", "unpublished", "complete"]
Call = Literal["NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume", "NodePublishVolume"]
Signal = Literal["SIGHUP", "SIGTERM", "SIGKILL"]
Verb = Literal[
    "run", "update", "scale", "stop", "purge", "promote", "fail-deployment",
    "stop-alloc", "restart-alloc", "signal-alloc",
    "drain", "cancel", "eligible", "ineligible", "self-drain", "add-node", "gc", "slow-csi", "fail-csi",
    "restart-client", "kill-client", "freeze-client", "reload-client", "purge-node",
    "restart-server", "kill-server", "freeze-server", "pause-scheduler",
]  # fmt: skip

ON_AN_ALLOCATION = ("stop-alloc", "restart-alloc", "signal-alloc")
ON_A_JOB = ("run", "update", "scale", "stop", "purge", "promote", "fail-deployment", *ON_AN_ALLOCATION)
ON_A_CLIENT = ("self-drain", "restart-client", "kill-client", "freeze-client", "reload-client")
ON_A_NODE = ("drain", "cancel", "eligible", "ineligible", "purge-node", *ON_A_CLIENT)
ON_THE_LEADER = ("restart-server", "kill-server", "freeze-server")
DRAINS = ("drain", "self-drain")


class Step(Struct, frozen=True, kw_only=True):
    """docs/explorer.md says which step takes what."""

    do: Verb
    when: Event | None = None  # it first waits for this event,
    of: str | None = None  # of this job
    after: float = 0.0  # seconds since that event, or else since the step before it
    job: str | None = None
    node: int | None = None  # counted from 1
    seconds: float | None = None  # how long work, a fault or a slow call lasts
    deadline: float | None = None
    force: bool = False
    ignore_system: bool = False
    keep_ineligible: bool = False
    skip_delay: bool = False
    canary: bool = False
    signal: Signal = "SIGTERM"
    call: Call = "NodeUnpublishVolume"

    type: JobType = "service"
    count: int = 1
    groups: int = 1
    max_parallel: int = 1
    min_healthy_time: float = 0.0
    stop_seconds: float = 0.0  # how long the job's task takes to exit
    shutdown_delay: float = 0.0
    group_delay: float = 0.0
    fails: bool = False  # after its `seconds`
    endless_on: int | None = None  # a node on which its `seconds` never run out
    helper: Helper | None = None
    service: Literal["group", "task"] | None = None
    disk: Literal["files", "links"] | None = None
    sticky: bool = False
    volume: Literal["own", "shared"] | None = None
    distinct_hosts: bool = False
    namesake: bool = False  # another namespace gets a job of the same id

    def __post_init__(self) -> None:
        if self.do in ON_A_JOB and not self.job:
            raise BadInput(f"the step `{self.do}` needs a `job`")
        if self.do in ON_A_NODE and self.node is None:
            raise BadInput(f"the step `{self.do}` needs a `node`")
        if bool(self.of) != (self.when not in (None, "unpublished", "complete")):
            raise BadInput("`of` names the job that `when` is about, unless that is unpublished or complete")
        delays = self.min_healthy_time, self.shutdown_delay, self.group_delay
        for value in self.after, self.stop_seconds, self.seconds or 0, self.deadline or 0, *delays:
            durations.seconds(value)
        if self.deadline == 0 or not (0 <= self.count <= 100 and 1 <= self.max_parallel <= 100):
            raise BadInput("`deadline` and `max_parallel` must be above zero, and counts at most 100")
        if not 1 <= self.groups <= 10:
            raise BadInput("a job has 1 to 10 `groups`")
        if self.volume and self.type != "service":
            raise BadInput("only a service takes a `volume`")

    def given(self) -> dict[str, Any]:
        """Its values that are not the default."""
        return {key: v for key, v in msgspec.structs.asdict(self).items() if v != DEFAULTS[key]}


DEFAULTS = {field.name: field.default for field in msgspec.structs.fields(Step)}


class Schedule(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    finding: str | None = None  # the signature that it shows,
    nomad: str | None = None  # on this version,
    reproduced: str | None = None  # so often
    clients: int = 3
    profile: Literal["ha", "secure"] | None = None
    plugin: Layout | None = None  # of the CSI plugin, if it is not `system`
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if not (1 <= self.clients <= MAX_CLIENTS and 1 <= len(self.steps) <= MAX_STEPS):
            raise BadInput(f"a schedule has 1 to {MAX_CLIENTS} clients and 1 to {MAX_STEPS} steps")
        if self.profile and self.has_volumes:
            raise BadInput("a schedule with a `volume` runs on the csi profile, and takes no `profile`")
        jobs: set[str | None] = {None}
        for number, step in enumerate(self.steps, 1):
            for node in step.node, step.endless_on:
                if node is not None and not 1 <= node <= self.clients:
                    raise BadInput(f"step {number} names node {node}, but there are {self.clients} clients")
            if step.do == "run" and step.job in jobs:
                raise BadInput(f"step {number} runs a second job named {step.job!r}")
            for job in {step.of, None if step.do == "run" else step.job} - jobs:
                raise BadInput(f"step {number} names the job {job!r}, which no earlier step runs")
            jobs.add(step.job)

    @property
    def has_volumes(self) -> bool:
        return any(step.volume for step in self.steps)

    @classmethod
    def load(cls, path: Path) -> "Schedule":
        return userfiles.load_yaml(path, cls, newest=VERSION)

    def save(self, path: Path) -> None:
        document = {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}
        document |= {"version": VERSION, "steps": [step.given() for step in self.steps]}
        files.write(path, [yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)])


def opening(steps: Iterable[Step]) -> list[Step]:
    """The jobs at the head of a schedule, which get healthy before its clock starts."""
    return list(takewhile(lambda step: step.do == "run" and not step.when, steps))
