"""What a cluster that we did not start holds: its nodes, their work, and its jobs."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from drainproof.history.records import Allocation, JobState
from drainproof.nomad.api import decode
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.visiting.node_filter import labels_of

_SWITCHES = ("Node marked as", "Node drain strategy", "Node drain disabled")


@dataclass(frozen=True, kw_only=True)
class NodeFacts:
    id: str
    name: str
    status: str
    eligible: bool
    draining: bool
    datacenter: str
    pool: str  # empty before Nomad 1.6
    drivers: frozenset[str]
    labels: Mapping[str, str]  # by the keys of node filters
    index: int
    switches: tuple[int, ...]  # the indexes at which someone last changed its drain or eligibility


@dataclass(frozen=True)
class Work:
    """An allocation that has not ended."""

    allocation: Allocation
    job: JobState | None


class Inventory:
    def __init__(self, http: Transport) -> None:
        self._http = http

    def nodes(self, may_match: Callable[[Mapping[str, str]], bool]) -> list[NodeFacts]:
        """Those that are not down, by name. `may_match` sees no meta or attributes, and saves requests."""
        listed = [_facts(stub) for stub in self._http.all("nodes")]
        found = (self.node(node.id) for node in listed if node.status != "down" and may_match(node.labels))
        return sorted(filter(None, found), key=lambda node: (node.name, node.id))

    def node(self, node_id: str) -> NodeFacts | None:
        data = self._http.find("node", node_id)
        return _facts(data) if data else None

    def work_on(self, node_id: str) -> list[Work]:
        """Nomad leaves out, in silence, the namespaces that the token cannot read."""
        found = [
            Work(decode.allocation(data, time.time(), data["ModifyIndex"]), _job_of(data))
            for data in self._http.get("node", node_id, "allocations") or ()
        ]
        return [work for work in found if not work.allocation.ended]

    def allowed_drivers(self, drivers: list[str]) -> list[str]:
        """Those of them that jobs in our namespace may use."""
        limits = (self._http.find("namespace", self._http.locate().namespace) or {}).get("Capabilities") or {}
        enabled, disabled = (
            limits.get("EnabledTaskDrivers") or drivers,
            limits.get("DisabledTaskDrivers") or (),
        )
        return [driver for driver in drivers if driver in enabled and driver not in disabled]

    def has_job(self, job_id: str) -> bool:
        return self._http.find("job", job_id) is not None

    def children_of(self, job_id: str) -> list[str]:
        return [job["ID"] for job in self._http.all("jobs", prefix=f"{job_id}/") if job["ParentID"] == job_id]

    def stop_job(self, job_id: str, *, purge: bool = False) -> None:
        if self.has_job(job_id):
            self._http.delete("job", job_id, purge=str(purge).lower(), no_shutdown_delay="true")

    def is_being_scheduled(self, job_id: str) -> bool:
        evaluations = self._http.get("job", job_id, "evaluations") or ()
        # One with a time to wait for, as after a failed allocation, is not in the scheduler's hands.
        return any(e["Status"] == "pending" and e.get("WaitUntil", "0").startswith("0") for e in evaluations)

    def server_versions(self) -> list[str]:
        answer = self._http.get("agent", "members")
        region = self._http.locate().region or answer["ServerRegion"]
        members = [m["Tags"] for m in answer["Members"] if m["Status"] == "alive"]
        return [tags["build"].partition(":")[0] for tags in members if tags["region"] == region]

    def client_clock(self, node_id: str) -> float:
        """When the client last measured its host, which it does every second by default."""
        return float(self._http.get("client", "stats", node_id=node_id)["Timestamp"] / 1e9)


def _facts(data: decode.Json) -> NodeFacts:
    pool = data.get("NodePool") or ""
    return NodeFacts(
        id=data["ID"],
        name=data["Name"],
        status=data["Status"],
        eligible=data["SchedulingEligibility"] == "eligible",
        draining=data.get("DrainStrategy") is not None,
        datacenter=data["Datacenter"],
        pool=pool,
        drivers=frozenset(name for name, info in (data.get("Drivers") or {}).items() if info["Healthy"]),
        labels=labels_of(data),
        index=data["ModifyIndex"],
        switches=tuple(
            event["CreateIndex"]
            for event in data.get("Events") or ()
            if event["Message"].startswith(_SWITCHES)
        ),
    )


def _job_of(allocation: decode.Json) -> JobState | None:
    return decode.job(allocation["Job"], 0, 0) if allocation.get("Job") else None
