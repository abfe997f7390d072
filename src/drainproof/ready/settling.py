"""What earlier drains have yet to finish, anywhere in the cluster."""

from collections.abc import Iterator

from drainproof.history.records import Allocation, JobKey
from drainproof.model import serving
from drainproof.model.timers import HEALTHY_DEADLINE
from drainproof.nomad.api import decode
from drainproof.nomad.api.decode import Json
from drainproof.ready.answer import Objection
from drainproof.ready.groups import Group, Look, has_ended, is_live, job_of
from drainproof.rehearse import paces


def other_drains(look: Look) -> Iterator[Objection]:
    """Nomad can leave an empty node draining, which holds up nothing."""
    busy = {stub["NodeID"] for stub in look.allocations if not has_ended(stub)}
    for id, node in look.nodes.items():
        if node.get("Drain") and id in busy and id not in look.out and look.is_up(id):
            yield Objection("draining", f"{node['Name']} is still draining: `drainproof why` says for what")


def suspects(look: Look) -> set[JobKey]:
    """The jobs of which a drain has moved something that is not plainly well again. They are few."""

    def slot(stub: Json) -> tuple[object, ...]:
        return *job_of(stub), stub["Name"], stub["JobType"] == "system" and stub["NodeID"]

    def is_well(stub: Json) -> bool:
        is_old = decode.seconds(stub["ModifyTime"]) < look.now - HEALTHY_DEADLINE
        healthy = (stub["JobType"] == "system" and is_old) or (stub.get("DeploymentStatus") or {}).get(
            "Healthy"
        )
        return bool(healthy and stub["ClientStatus"] == "running")

    stubs = [stub for stub in look.allocations if stub["JobType"] in serving.JOB_TYPES]
    well = {slot(stub) for stub in stubs if is_live(stub) and is_well(stub)}
    moved = (stub for stub in stubs if (stub.get("DesiredTransition") or {}).get("Migrate"))
    return {job_of(stub) for stub in moved if not has_ended(stub) or slot(stub) not in well}


def unsettled(group: Group) -> Objection | None:
    if group.job.Type in serving.JOB_TYPES and (first := next(_loose_ends(group), None)):
        return group.objection("unsettled", first)
    return None


def _loose_ends(group: Group) -> Iterator[str]:
    def slot(each: Allocation) -> str:
        return each.node_id if group.job.on_every_node else each.name

    def who(each: Allocation) -> str:
        return f"{each.name} ({each.id[:8]})"

    moved, is_service = {slot(each) for each in group.all if each.marked}, group.job.Type == "service"
    for each in (each for each in group.all if group.look.is_up(each.node_id)):
        if each.marked and not each.ended:
            yield f"{who(each)} is still stopping"
        elif not each.live:
            continue
        elif is_service and each.healthy is None and (slot(each) in moved or group.leaving):
            yield f"{who(each)} has yet to be called healthy"
        elif slot(each) in moved and _fails(group, each):
            yield f"{who(each)} has taken a drained allocation's place, and does not serve yet"
    if is_service and moved - {*map(slot, group.live)} and len(group.live) < group.count:
        yield f"a drain has left it with {len(group.live)} of its {group.count}. Reopen its node, or add room"


def _fails(group: Group, each: Allocation) -> bool:
    """A system job's allocation may never be given a health, so a young one's checks have to tell."""
    is_young = (paces.started_at(each, group.shape) or group.look.now) > group.look.now - HEALTHY_DEADLINE
    in_doubt = is_young if each.healthy is None else not each.healthy
    return each.status != "running" or (in_doubt and group.condition(each) == "ailing")
