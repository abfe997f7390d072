"""What every step of a schedule has, and what it is played on. Each kind of step is a class in moves/."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import Any, ClassVar, Literal

from msgspec import Struct, structs

from drainproof.csi.handles import Layout, Plugin, Volume
from drainproof.errors import BadInput
from drainproof.explore.script import Script
from drainproof.scenario.agent import Agent
from drainproof.scenario.cluster import Cluster
from drainproof.scenario.drain import Drain
from drainproof.scenario.job import Job
from drainproof.scenario.needs import Needs
from drainproof.scenario.node import Node
from drainproof.support import durations

JobType = Literal["service", "batch", "sysbatch", "system", "periodic", "parameterized"]
Helper = Literal["prestart", "poststart", "sidecar", "poststop", "follower"]
Event = Literal["running", "healthy", "marked", "told-to-stop", "ended", "unpublished", "complete"]
Call = Literal["NodeUnpublishVolume", "NodeUnstageVolume", "ControllerUnpublishVolume", "NodePublishVolume"]
Signal = Literal["SIGHUP", "SIGTERM", "SIGKILL"]

LONGEST_SETTLING = 60.0  # nothing that is further off is waited for
SERVERS = "servers"  # while they are held, no step is taken


class Step(Struct, frozen=True, kw_only=True, tag_field="do"):
    """A move sets `weight` and writes `play`, and may add fields. docs/guides/explorer.md lists them."""

    weight: ClassVar[float] = 0  # how often it is drawn, against the others
    aim: ClassVar[Literal["job", "node"] | None] = None  # what it must name
    fault: ClassVar[bool] = False  # it is drawn only with --faults
    needs_clients: ClassVar[bool] = False  # real ones, so the twin leaves it out
    drains: ClassVar[bool] = False
    closes: ClassVar[bool] = False  # its node, to new work
    stops: ClassVar[bool] = False  # allocations of its job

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

    @classmethod
    def applies(cls, earlier: Sequence["Step"]) -> bool:
        """Whether it has anything to act on after those steps."""
        return True

    @classmethod
    def jobs(cls, earlier: Sequence["Step"]) -> list[str | None]:
        """Those that it may be drawn for."""
        return [step.job for step in earlier if step.do == "run"]

    @classmethod
    def terms(cls, random: Random) -> dict[str, Any]:
        """Draws its values, other than its moment and what it is aimed at."""
        return {}

    def needs(self, version: str) -> Needs:
        """Of its cluster."""
        return Needs()

    def play(self, table: "Table") -> None:
        """Makes its calls through `table.do`, or none if there is nothing to do."""
        raise NotImplementedError

    def meets(self, job: "Step", nodes: set[int]) -> bool:
        """Whether it is likely to touch a job that runs on those nodes."""
        return self.job == job.job if self.job else not self.node or self.node in nodes

    @property
    def cost(self) -> float:
        """Roughly the seconds that it adds to a run, or that its CPU is worth."""
        return self.seconds or 1 if self.fault else 0

    @property
    def do(self) -> str:
        return str(self.__struct_config__.tag)

    @classmethod
    @cache
    def defaults(cls) -> dict[str, Any]:
        return {field.name: field.default for field in structs.fields(cls)}

    def given(self) -> dict[str, Any]:
        """Its values that are not the default."""
        return {"do": self.do} | {k: v for k, v in structs.asdict(self).items() if v != self.defaults()[k]}

    def __post_init__(self) -> None:
        if (self.aim == "job" and not self.job) or (self.aim == "node" and self.node is None):
            raise BadInput(f"the step `{self.do}` needs a `{self.aim}`")
        if bool(self.of) != (self.when not in (None, "unpublished", "complete")):
            raise BadInput("`of` names the job that `when` is about, unless that is unpublished or complete")
        delays = self.min_healthy_time, self.shutdown_delay, self.group_delay
        for value in filter(None, (self.after, self.stop_seconds, self.seconds, self.deadline, *delays)):
            durations.seconds(value)
        if self.deadline == 0 or not (0 <= self.count <= 100 and 1 <= self.max_parallel <= 100):
            raise BadInput("`deadline` and `max_parallel` must be above zero, and counts at most 100")
        if not 1 <= self.groups <= 10:
            raise BadInput("a job has 1 to 10 `groups`")
        if self.volume and self.type != "service":
            raise BadInput("only a service takes a `volume`")


@dataclass
class Table:
    """The cluster, and what the steps so far have put on it."""

    cluster: Cluster
    layout: Layout
    time_scale: float
    jobs: dict[str | None, tuple[Job, Step]] = field(default_factory=dict)  # each with the step that ran it
    drains: dict[Node, Drain] = field(default_factory=dict)  # the latest of each node
    plugin: Plugin | None = None
    shared_volume: Volume | None = None
    release: int = 1
    held: dict[object, tuple[float, Callable[[], object]]] = field(default_factory=dict)
    busy_until: float = 0.0  # a deadline, or the recovery from a fault, is still to come
    work_until: float = 0.0  # work that ends by itself

    def __post_init__(self) -> None:
        self.script = Script(self.cluster)
        self.do = self.script.do

    def node(self, number: int | None) -> Node:
        assert number
        return self.cluster.nodes[number - 1]

    def hold(self, what: object, seconds: float | None, end: Callable[[], object]) -> None:
        """A node, the SERVERS or anything else is under a fault, which the player will `end` in time."""
        self.held[what] = time.time() + (seconds or 1), end

    def start(self, agent: Agent) -> None:
        self.do(agent.start)
        self.do(agent.wait_ready)

    def stay_busy(self, seconds: float) -> None:
        self.busy_until = max(self.busy_until, time.time() + seconds)
