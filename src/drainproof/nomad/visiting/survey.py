"""Reads a live cluster's nodes and their work. Every request is a GET."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import NamedTuple, TypeVar

from drainproof.errors import BadInput, Inconclusive, NomadError, unknown
from drainproof.history.records import Allocation, GroupSpec, JobKey, JobState, NodeState
from drainproof.model import stopping
from drainproof.nomad.api import decode, placement
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting.inventory import Inventory
from drainproof.nomad.visiting.permissions import Permissions
from drainproof.support.versions import Release

_AT_ONCE = 8
_CLIENT_PATIENCE = 2.0
_BEFORE_POSTSTOP = 30.0

T = TypeVar("T")
U = TypeVar("U")


class ListedNode(NamedTuple):
    state: NodeState  # without its drain's terms
    draining: bool


class ListedAllocation(NamedTuple):
    state: Allocation
    created_index: int
    job_version: int


@dataclass(frozen=True)
class NodeEvent:
    index: int
    at: float
    message: str
    details: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Machine:
    """A node, with what Nomad keeps of its past."""

    state: NodeState
    created_index: int
    status_changed_at: float
    events: tuple[NodeEvent, ...]  # the last ten
    has_csi_plugin: bool

    @property
    def came_back_at(self) -> float:
        signs = "re-registered", "reregistered"
        return max((e.at for e in self.events if any(sign in e.message for sign in signs)), default=0.0)


@dataclass(frozen=True, kw_only=True)
class Resident:
    """An allocation, with what the version of its job that it runs says of it."""

    state: Allocation
    job: JobState
    created_at: float = 0.0
    next_id: str = ""
    volumes: tuple[str, ...] = ()
    min_healthy_time: float = 0.0
    healthy_deadline: float = 0.0
    task_events: dict[str, str] = field(default_factory=dict)  # the last few of each task, in Nomad's words

    @classmethod
    def of(cls, data: decode.Json, job: decode.Json | None = None) -> "Resident":
        state, job = decode.allocation(data, time.time(), data["ModifyIndex"]), job or data["Job"]
        group: decode.Json = next((g for g in job["TaskGroups"] if g["Name"] == state.group), {})
        timers = group.get("Update" if state.in_deployment else "Migrate") or {}
        slot = state.name[state.name.rfind("[") :]
        return cls(
            state=state,
            job=decode.job(job, state.at, job.get("ModifyIndex", 0)),
            created_at=decode.seconds(data.get("CreateTime")),
            next_id=data.get("NextAllocation") or "",
            volumes=tuple(
                volume["Source"] + (slot if volume.get("PerAlloc") else "")
                for volume in (group.get("Volumes") or {}).values()
                if volume["Type"] == "csi"
            ),
            min_healthy_time=decode.seconds(timers.get("MinHealthyTime")),
            healthy_deadline=decode.seconds(timers.get("HealthyDeadline")),
            task_events=decode.task_events(data),
        )

    @property
    def group(self) -> GroupSpec | None:
        return self.job.groups.get(self.state.group)

    @property
    def longest_stop(self) -> float:
        return stopping.longest(self.group) if self.group else 0.0

    def may_run(self, now: float) -> bool:
        """Its status can run ahead of its tasks.

        A task is pending during its shutdown_delay and between restarts, but also if it never gets its turn.
        """
        state = self.state
        due = state.status == "lost" or now < state.modified_at + _BEFORE_POSTSTOP
        return not state.ended or any(
            task.state == "running"
            or (task.state == "pending" and (due or task.set_up_at or task.started_at or task.restarts))
            for task in state.tasks.values()
        )


class Survey:
    def __init__(self, http: Transport) -> None:
        self.http = http
        self._clients = Transport(http.locate, patience=0, timeout=_CLIENT_PATIENCE)
        self.clients = Api(self._clients)  # gives up soon, as a client may be away

    def now(self) -> float:
        """By the clock of the agent that we ask, since times are compared with Nomad's own."""
        return time.time() + self._clock_offset

    @cached_property
    def _clock_offset(self) -> float:
        date = self.http.read("status", "leader").headers.get("Date")
        offset = parsedate_to_datetime(date).timestamp() - time.time() if date else 0.0
        return offset if abs(offset) > 2 else 0.0  # the header has whole seconds

    @cached_property
    def version(self) -> str:
        """Of the oldest server."""
        if not (versions := Inventory(self.http).server_versions()):
            raise Inconclusive(f"{self.http.locate().address} knows of no live server: check NOMAD_REGION")
        return min(versions, key=Release.of)

    def blind_spots(self) -> list[str]:
        """What the token lacks to be sure of seeing every allocation. Nomad hides the rest in silence."""
        token = Permissions(self.http)
        return token.to_see_all_work() or token.to_know_own_rules()

    def index(self, *kinds: str) -> int:
        """The Raft index of the latest change to those lists: by default, to a node or an allocation."""
        pages = (self.http.read(k, per_page=1, namespace="*") for k in kinds or ("nodes", "allocations"))
        return max(int(page.headers.get("X-Nomad-Index", 1)) for page in pages)

    def nodes(self) -> list[ListedNode]:
        stubs = self.http.all("nodes")
        return [
            ListedNode(decode.node(s, time.time(), s["ModifyIndex"]), s.get("Drain", False)) for s in stubs
        ]

    def node(self, node_id: str) -> NodeState | None:
        return Api(self.http).node(node_id)

    def machine(self, node_id: str) -> Machine | None:
        if not (data := self.http.find("node", node_id)):
            return None
        return Machine(
            state=decode.node(data, time.time(), data["ModifyIndex"]),
            created_index=data["CreateIndex"],
            status_changed_at=data.get("StatusUpdatedAt", 0),
            events=tuple(
                NodeEvent(
                    event.get("CreateIndex", 0),
                    decode.moment(event["Timestamp"]),
                    event["Message"],
                    event.get("Details") or {},
                )
                for event in data.get("Events") or ()
            ),
            has_csi_plugin=bool(data.get("CSINodePlugins")),
        )

    def residents(self, node_id: str) -> list[Resident]:
        """Also those that have ended."""
        return [Resident.of(data) for data in self.http.all("node", node_id, "allocations")]

    def resident(self, allocation_id: str, namespace: str) -> Resident | None:
        data = self.http.find("allocation", allocation_id, namespace=namespace)
        return Resident.of(data) if data else None

    def job(self, key: JobKey) -> JobState | None:
        data = self.http.find("job", key[1], namespace=key[0])
        return decode.job(data, time.time(), data["ModifyIndex"]) if data else None

    def versions_of(self, key: JobKey) -> list[decode.Json]:
        return list((self.http.find("job", key[1], "versions", namespace=key[0]) or {}).get("Versions") or ())

    def allocations_of(self, key: JobKey) -> list[ListedAllocation]:
        return [
            ListedAllocation(
                decode.allocation(stub, time.time(), stub["ModifyIndex"]),
                stub.get("CreateIndex", 0),
                stub.get("JobVersion", 0),
            )
            for stub in self.http.all("job", key[1], "allocations", namespace=key[0], all="true")
        ]

    def placement_failures(self, key: JobKey) -> dict[str, str]:
        return placement.by_group(self.http, key[1], key[0])

    def failing_checks(self, allocation: Allocation) -> list[str]:
        """Of Nomad's own discovery. A check that has yet to run is not failing."""
        with suppress(NomadError):  # before 1.4 there are none, and the client may be away
            return [text for text in self.clients.failing_checks(allocation) if ": pending" not in text]
        return []

    def checks_pass(self, allocation: Allocation) -> bool | None:
        """None if its client shows none, as for Consul's."""
        with suppress(NomadError):
            path = "client", "allocation", allocation.id, "checks"
            if checks := self._clients.get(*path, namespace=allocation.namespace):
                return all(check["Status"] == "success" for check in checks.values())
        return None

    def why_unreachable(self, node_id: str) -> str:
        """Empty if the servers can reach its client."""
        try:
            self._clients.get("client", "stats", node_id=node_id)
        except NomadError as error:
            if error.unreachable:
                return f"it gave no answer within {_CLIENT_PATIENCE:g} s"
            return str(error).partition(": ")[2]
        return ""

    def client_has_dropped(self, allocation: Allocation) -> bool:
        try:
            self._clients.get("client", "allocation", allocation.id, "stats", namespace=allocation.namespace)
        except NomadError as error:
            # The servers say the same of one that they have just deleted.
            unknown = "unknown allocation" in str(error).lower()
            return unknown and bool(self.resident(allocation.id, allocation.namespace))
        return False


def in_parallel(read: Callable[[T], U], things: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(read, things))


def choose(nodes: list[ListedNode], wanted: str) -> NodeState:
    """By id, name, or the beginning of an id. A machine that was rebuilt leaves a namesake that is down."""
    states, text = [node.state for node in nodes], wanted.strip()
    if not text:
        raise BadInput("the node is blank, as when a variable is not set")
    found = (
        [node for node in states if text in (node.name, node.id)]
        or [node for node in states if node.name.lower() == text.lower()]
        or [node for node in states if node.id.startswith(text.lower())]
    )
    if len({node.name for node in found}) == 1 and text.lower() == found[0].name.lower():
        found = [node for node in found if node.status != "down"] or found
    if not found:
        names = sorted({node.name for node in states})
        said = unknown("node", text, names)
        raise BadInput(said if "did you mean" in said or 0 < len(names) <= 10 else f"unknown node {text!r}")
    if len(found) > 1:
        some = ", ".join(f"{node.name} ({node.id[:8]})" for node in found[:10])
        raise BadInput(f"{text!r} fits {len(found)} nodes: give the id of one of {some}")
    return found[0]
