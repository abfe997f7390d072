"""The typed records of which a history is made. Their fields are the history's file format.

`at` is in seconds since the epoch. For Nomad's events it is the moment we received them, and it
rises with every Raft index, so it also gives their order.
"""

from typing import Any, Literal

from msgspec import Struct

from drainproof.history.actions import AnyAsked

JobKey = tuple[str, str]  # a namespace, and an id that is unique only within it


class _Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    at: float


class Event(Record, frozen=True, kw_only=True):
    """The state of one of Nomad's objects after the Raft entry `index`."""

    index: int
    id: str
    found: bool = False  # `watch` found it so, and did not see when or how it came about


class DrainSpec(_Part, frozen=True, kw_only=True):
    deadline_at: float | None = None  # by the server's clock; None with no deadline, and with force
    force: bool = False
    ignore_system: bool = False


class LastDrain(_Part, frozen=True, kw_only=True):
    status: str
    accessor_id: str = ""
    meta: dict[str, str] = {}
    started_at: float = 0.0  # by the server's clock, rounded down to a second,
    updated_at: float = 0.0  # as this is


class NodeState(Event, frozen=True, kw_only=True, tag="node"):
    name: str
    status: str
    eligible: bool
    drain: DrainSpec | None = None
    last_drain: LastDrain | None = None
    deadline_reached: bool = False  # the newest drain event says so
    latest_event: str = ""  # in the servers' words, of its membership, eligibility or drains

    @property
    def open(self) -> bool:
        """New work may be placed on it."""
        return self.status == "ready" and self.eligible and not self.drain


class TaskState(_Part, frozen=True, kw_only=True):
    """What the client reports of a task's latest run, by the client's clock."""

    state: str
    started_at: float | None = None
    killing_at: float | None = None
    exited_at: float | None = None
    killed: bool = False  # it ended by SIGKILL
    # Only if the client lost its exit status: by how much its stop outlasted its kill_timeout.
    lost_status_after: float | None = None
    restarts: int = 0
    set_up_at: float | None = None  # when the client first prepared it, which is after any disk has arrived
    prodded: bool = False  # an operator, a template, a check or the kernel has signalled or restarted it
    failure: str = ""  # the type of the event that failed it
    never_resumed: bool = False  # a client that had restarted stopped it before it took to watching it again

    # Of each run that something told to restart, as far as the client remembers: when, and when it exited.
    ordered_restarts: tuple[tuple[float, float], ...] = ()


class Allocation(Event, frozen=True, kw_only=True, tag="allocation"):
    name: str
    job_id: str
    group: str
    node_id: str
    desired: str
    status: str
    namespace: str = "default"
    modified_at: float = 0.0  # by the server's clock
    previous_id: str | None = None
    marked: bool = False  # for migration
    healthy: bool | None = None
    canary: bool = False
    reschedules: int = 0
    tasks: dict[str, TaskState] = {}
    by_hand: bool = False  # `nomad alloc stop` has been given for it
    skips_delay: bool = False  # with -no-shutdown-delay
    why_stopped: str = ""  # in the scheduler's words
    in_deployment: bool = False
    timed_out: bool = False  # by its max_run_duration
    evaluation_id: str = ""  # that placed it, or last updated it in place
    job_version: int | None = None  # no event has it, so it is known only if Nomad listed it so
    preempted_by: str = ""
    rescheduling: bool = False  # it has been marked to be rescheduled, if it fails or has failed
    follow_up_id: str = ""  # the evaluation that will see to it later
    found_no_room: bool = False  # for the latest try to reschedule it

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    @property
    def ended(self) -> bool:
        """Terminal on the client, or `removed`: deleted by the servers before it was."""
        return self.status in ("complete", "failed", "lost", "removed")

    @property
    def live(self) -> bool:
        """Nomad wants it to run, and it has not ended."""
        return self.desired == "run" and not self.ended

    def __repr__(self) -> str:
        return f"<{self.name} {self.id[:8]} {self.desired}/{self.status}>"


class TaskSpec(_Part, frozen=True, kw_only=True):
    kill_timeout: float
    shutdown_delay: float = 0.0
    hook: str | None = None
    sidecar: bool = False
    leader: bool = False
    has_services: bool = False


class Reschedule(_Part, frozen=True, kw_only=True):
    attempts: int | None  # None for no limit
    delay: float
    max_delay: float  # to which it grows with each attempt


class GroupSpec(_Part, frozen=True, kw_only=True):
    count: int
    max_parallel: int | None = None
    shutdown_delay: float = 0.0
    has_services: bool = False
    deploys: bool = False
    tasks: dict[str, TaskSpec] = {}
    min_healthy_time: float = 0.0  # of its migrate block
    migrates_disk: bool = False
    sticky_disk: bool = False
    has_checks: bool = False
    # For how long its checks must pass before it is healthy, by each of these blocks that waits for them.
    checked_for: dict[Literal["migrate", "update"], float] = {}
    canaries: int = 0
    healthy_deadline: float = 0.0  # the longer of its migrate block's and its update block's
    lost_after: float = 0.0  # for so long its allocations outlast their node's going down
    stop_after: float = 0.0  # a client that has lost the servers for so long stops them
    essence: str = ""  # a digest of all that cannot be changed in place, and of where it may run
    reschedule: Reschedule | None = None
    replaces_unreachable: bool = True  # an allocation whose client is disconnected or down gets a replacement
    budget: dict[str, str] = {}  # what its meta, or its job's, says that it can bear


class JobState(Event, frozen=True, kw_only=True, tag="job"):
    type: str
    version: int
    namespace: str = "default"
    stopped: bool = False
    purged: bool = False
    plugin: bool = False
    template: bool = False  # it is periodic or parameterized, so only its children run
    groups: dict[str, GroupSpec] = {}

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.id


class Deployment(Event, frozen=True, kw_only=True, tag="deployment"):
    job_id: str
    job_version: int
    namespace: str = "default"
    status: str
    unpromoted: bool = False  # it asks for canaries, placed or not, that have yet to be promoted

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    canaries: dict[str, int] = {}  # how many of those, by group


class Evaluation(Event, frozen=True, kw_only=True, tag="evaluation"):
    """One look that the scheduler takes at a job, or is to take."""

    job_id: str
    trigger: str
    status: str  # `blocked` while it waits for room
    namespace: str = "default"
    node_id: str = ""  # if a change to that node caused it
    previous_id: str = ""
    wait_until: float = 0.0  # by the server's clock
    unplaced: tuple[str, ...] = ()  # the groups for which it found no room

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id


class Service(Event, frozen=True, kw_only=True, tag="service"):
    name: str
    job_id: str
    allocation_id: str
    address: str
    registered: bool
    namespace: str = "default"
    provider: Literal["nomad", "consul"] = "nomad"  # Consul's events have no place in Nomad's order: index 0
    passing: bool = True  # Consul's checks of it and of its node. Nomad lists a service whatever they say

    @property
    def offered(self) -> bool:
        """Discovery gives it to callers."""
        return self.registered and self.passing

    @property
    def portless(self) -> bool:
        return self.address.endswith(":0")


class Checks(Record, frozen=True, kw_only=True, tag="checks"):
    """Whether all of an allocation's checks pass from now on."""

    allocation_id: str
    passing: bool


class Action(Record, frozen=True, kw_only=True, tag="action"):
    """Something the scenario asked of Nomad."""

    asked: AnyAsked

    @property
    def name(self) -> str:
        return self.asked.name

    @property
    def target(self) -> str:
        return self.asked.target

    @property
    def details(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.asked.details.items()}


FaultName = Literal[
    "kill", "stop", "start", "freeze", "thaw", "cut-off", "reconnect", "signal",
    "pause-scheduler", "resume-scheduler", "gc", "snapshot",
]  # fmt: skip


class Fault(Record, frozen=True, kw_only=True, tag="fault"):
    """Something the scenario did to an agent or to the whole cluster, or the end of it."""

    name: FaultName
    agent: str | None = None
    detail: str = ""


class Twisted(Record, frozen=True, kw_only=True, tag="twist"):
    """A twist fired, at that moment of that node's drain. What it did follows as actions and faults."""

    name: str
    moment: str
    node_id: str


class TaskNote(Record, frozen=True, kw_only=True, tag="task"):
    """What a task wrote about itself: `start`, `signal`, `alive`, `exit`, or a word of its own."""

    allocation_id: str
    task: str
    what: str
    detail: str = ""


class Process(Record, frozen=True, kw_only=True, tag="process"):
    """A task's process, which the operating system showed from `at` until `until`."""

    until: float
    gone_at: float | None = None  # when we first missed it
    allocation_id: str
    task: str
    pid: int
    launcher: int = 0  # the pid of the executor or driver that started it; 0 for a child that a task has left
    orphaned: bool = False  # it has outlived its launcher


class CsiNote(Record, frozen=True, kw_only=True, tag="csi"):
    """The beginning or end of a call to the CSI plugin, or the plugin's own `Start` and `Stop`."""

    call: str
    phase: Literal["begin", "end"]
    plugin_allocation_id: str
    node_id: str  # the node that the call is about
    serial: int = 0  # pairs a call's beginning with its end
    volume: str = ""
    allocation_id: str = ""
    error: str = ""
    shared: bool = False  # the call asks for a volume that several nodes may have


class Requests(Record, frozen=True, kw_only=True, tag="requests"):
    """A caller's requests in a row to one address, which all went alike. The first was sent `at`."""

    until: float  # when the last was sent
    count: int
    slowest: float
    caller: str  # named after the job or the URL that it calls
    address: str = ""  # empty if discovery had none
    service_id: str = ""
    allocation_id: str = ""
    error: str = ""

    @property
    def complaint(self) -> str:
        if self.allocation_id:
            return f"{self.allocation_id[:8]} at {self.address} was listed but did not answer: {self.error}"
        return f"{self.address}: {self.error}" if self.address else self.error


class Room(Record, frozen=True, kw_only=True, tag="room"):
    """The scheduler's answer, in a dry run, to whether one more allocation of a group would fit."""

    namespace: str
    job_id: str
    group: str
    node_id: str = ""  # for a system job, the node that it was asked about
    fits: bool


class Fit(Record, frozen=True, kw_only=True, tag="fit"):
    """By our own reckoning, the nodes that suit a group, and those with room for one more. Open or not."""

    namespace: str
    job_id: str
    group: str
    suited: tuple[str, ...]
    with_room: tuple[str, ...]


class Misfit(Record, frozen=True, kw_only=True, tag="misfit"):
    """By our own reckoning, a live allocation does not fit beside the older ones."""

    allocation_id: str
    lacking: str  # such as `memory` or `distinct_hosts`


class DiskEntry(_Part, frozen=True, kw_only=True):
    mode: str  # as `ls -l` shows it, but with `L` for a link
    size: int
    modified_at: float
    # These two are empty unless the disk is on the harness's machine.
    owner: str = ""  # as `uid:gid`
    content: str = ""  # a digest of a file, or of a link's target


class Disk(Record, frozen=True, kw_only=True, tag="disk"):
    """What an allocation's ephemeral disk held, by path. A folder that is listed is listed in full."""

    allocation_id: str
    entries: dict[str, DiskEntry]
    unlisted: tuple[str, ...] = ()  # folders that were left unread, since the disk is large
    loss_reported: bool = False  # one of its task events speaks of the migration


class View(Record, frozen=True, kw_only=True, tag="view"):
    """One object as the API showed it when the scenario had ended, under Nomad's own names."""

    source: str  # the path below /v1/: a list, such as `allocations`, or `node` for one node in full
    fields: dict[str, Any]


class Answer(Record, frozen=True, kw_only=True, tag="answer"):
    """How a `nomad` command ended, or how the API refused to change a node."""

    arguments: tuple[str, ...]  # of the command, or of the one that would have asked the same
    status: int  # the exit code, or the HTTP status
    text: str = ""  # only of commands that print nothing of a job's contents or of tokens
    via: Literal["cli", "api"] = "cli"


class AgentNote(Record, frozen=True, kw_only=True, tag="agent"):
    agent: str
    what: Literal["panic", "exit", "race", "error", "warning"]
    text: str


class Measurement(Record, frozen=True, kw_only=True, tag="measurement"):
    name: str
    value: float
    unit: str = "s"


class Stall(Record, frozen=True, kw_only=True, tag="stall"):
    """The machine gave the harness no CPU for the `seconds` before `at`."""

    seconds: float


class Gap(Record, frozen=True, kw_only=True, tag="gap"):
    """Events may be missing from here on."""

    reason: str


class Header(Record, frozen=True, kw_only=True, tag="header"):
    version: int
    scenario: str
    nomad_version: str
    nomad_sha256: str = ""
    upgraded_from: str = ""  # the version on which the agents started, if it was another
    backend: str = "local"
    servers: tuple[str, ...] = ()
    time_scale: float = 1.0
    clock_skew: float = 0.0  # how far any two hosts' clocks may differ
    max_kill_timeout: float = 30.0
    foreign_work: bool = False  # the nodes also run allocations that the history leaves out
    exercises: tuple[str, ...] = ()  # the rules without which the scenario shows nothing
    twist: str = ""  # the one that it runs under, and the moment that this waits for, as in `gc@begun`
    hides_stops_by_hand: bool = False  # a mark that was made by hand may look like the drainer's

    @property
    def watched(self) -> bool:
        """It is of other people's drains, on a cluster whose faults and clients' settings are unknown."""
        return self.backend == "watched"

    @property
    def ours(self) -> bool:
        """The cluster was made for the scenario, so the history has every request and every fault."""
        return self.backend in ("local", "docker")


class End(Record, frozen=True, kw_only=True, tag="end"):
    """How the scenario's own code ended. A history without it is truncated."""

    how: Literal["finished", "assertion", "timeout", "inconclusive", "skipped"]
    name: str | None = None  # of the promise that was being checked
    message: str = ""
    location: str = ""
    waiting_since: float | None = None  # of the wait that ran out of time
    awaited_drain: str = ""  # the name of the node for whose drain it gave up waiting,
    nothing_left: bool = False  # and whether every allocation that the drain waits for had ended
    own_fault: bool = False  # its code raised something that says nothing of Nomad


AnyRecord = (
    NodeState | Allocation | JobState | Deployment | Evaluation | Service | Checks
    | Action | Fault | TaskNote | CsiNote | Requests | Room | Disk | AgentNote | Measurement | Stall | Gap
    | View | Answer | Process | Fit | Misfit | Twisted | Header | End
)  # fmt: skip
