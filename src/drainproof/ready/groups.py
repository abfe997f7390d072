"""A task group as it is now: which of its allocations would leave, and which can be counted on to serve."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from drainproof.history.records import Allocation, GroupSpec, JobKey, JobState
from drainproof.model import drainer
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.decode import Json
from drainproof.nomad.visiting.survey import Survey, in_parallel
from drainproof.ready.answer import Objection, Reason
from drainproof.rehearse import conditions, paces, state
from drainproof.rehearse.snapshot import Condition, Placed


@dataclass(frozen=True)
class Look:
    """The lists with which one answer begins."""

    survey: Survey
    out: Collection[str]  # the ids of the nodes in question
    nodes: Mapping[str, Json]
    allocations: list[Json]  # without their tasks
    deployments: list[Json]
    now: float

    def is_up(self, node_id: str) -> bool:
        return node_id in self.nodes and self.nodes[node_id]["Status"] == "ready"

    def groups_of(self, key: JobKey) -> "list[Group]":
        """None, if the job is stopped or gone."""
        raw = self.survey.http.find("job", key[1], namespace=key[0])
        if not raw or raw["Stop"]:
            return []
        stubs = self.survey.http.all("job", key[1], "allocations", namespace=key[0], all="true")
        job = state.noted(shapes.read(raw, shapes.Job), raw)
        return [Group(self, raw, job, shape, stubs) for shape in job.TaskGroups]


class Group:
    def __init__(
        self, look: Look, raw: Json, job: shapes.Job, shape: shapes.Group, stubs: list[Json]
    ) -> None:
        self.look, self.raw, self.job, self.shape = look, raw, job, shape
        self.key = job.key, shape.Name
        self.state: JobState = decode.job(raw, 0, 0)
        self.spec: GroupSpec = self.state.groups[shape.Name]
        self._stubs = {stub["ID"]: stub for stub in stubs if stub["TaskGroup"] == shape.Name}
        self.all = [decode.allocation(stub, look.now, 0) for stub in self._stubs.values()]
        self.live = [each for each in self.all if each.live]
        self.leaving = [each for each in self.live if each.node_id in look.out]
        self.staying = [each for each in self.live if each.node_id not in look.out]
        self._conditions: dict[str, Condition] = {}

    def objection(self, reason: Reason, message: str, *, certain: bool = True) -> Objection:
        return Objection(reason, message, *self.key, certain=certain)

    @property
    def count(self) -> int:
        """A system job's is of the nodes that it runs on, or was drained from."""
        if not self.job.on_every_node:
            return self.shape.Count
        return len({each.node_id for each in self.all if each.live or each.marked} & self.look.nodes.keys())

    @property
    def at_once(self) -> int:
        """How many the drainer would let go before it waits for a replacement."""
        return sum(map(drainer.in_service, self.live)) - drainer.keeps(self.spec)

    def keeps_serving(self, least: int) -> bool:
        """Whether so many surely serve on the nodes that stay. It asks no more clients than it has to."""
        unasked, sure = sorted(self.staying, key=lambda each: not each.healthy), 0
        while unasked and sure < least:
            batch, unasked = unasked[: least - sure], unasked[least - sure :]
            sure += in_parallel(self.condition, batch).count("well")
        return sure >= least

    def serving(self, among: list[Allocation], *, surely: bool) -> list[Allocation]:
        counted = ("well",) if surely else ("well", "shaky")
        return [a for a, its in zip(among, in_parallel(self.condition, among), strict=True) if its in counted]

    def condition(self, allocation: Allocation) -> Condition:
        if allocation.id not in self._conditions:
            self._conditions[allocation.id] = self._examine(allocation)
        return self._conditions[allocation.id]

    def _examine(self, allocation: Allocation) -> Condition:
        look, stub = self.look, self._stubs[allocation.id]
        if allocation.marked or not (look.is_up(allocation.node_id) and self._runs(allocation)):
            return "ailing"
        if not self.shape.has_checks:  # it serves while it runs, even if it was too slow to be called healthy
            stub = stub | {"DeploymentStatus": None}
        condition = conditions.of(stub, self.shape, look.survey.clients, look.now)
        # The servers call a client ready until it has missed its heartbeats.
        return (
            "shaky" if condition == "well" and look.survey.why_unreachable(allocation.node_id) else condition
        )

    def _runs(self, allocation: Allocation) -> bool:
        main = (allocation.tasks.get(task.Name) for task in self.shape.Tasks if not task.Lifecycle)
        return allocation.status == "running" and any(task and task.state == "running" for task in main)

    @property
    def has_unseen_checks(self) -> bool:
        return any(service.Provider != "nomad" for service in self.shape.checked_services)

    @cached_property
    def placed(self) -> list[Placed]:
        """Its live allocations as a snapshot has them, for what their pace says of a replacement's."""
        return list(self._placed())

    def _placed(self) -> Iterator[Placed]:
        stubs, key = list(self._stubs.values()), self.job.key
        stopped, runs = [s for s in stubs if s["DesiredStatus"] != "run"], paces.longest_runs({key: stubs})
        deployments = [each for each in self.look.deployments if job_of(each) == key]
        for each in self.live:
            yield Placed(
                namespace=each.namespace,
                job=each.job_id,
                group=each.group,
                name=each.name,
                node_id=each.node_id,
                status="running",
                share=shapes.Share(),
                pace=paces.of(self._stubs[each.id], self.shape, stopped, deployments, runs),
            )


def job_of(stub: Json) -> JobKey:
    return stub["Namespace"], stub["JobID"]


def has_ended(stub: Json) -> bool:
    return stub["ClientStatus"] in ("complete", "failed", "lost")


def is_live(stub: Json) -> bool:
    return stub["DesiredStatus"] == "run" and not has_ended(stub)
