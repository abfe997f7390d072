"""Whether a live allocation can be counted on to serve while its peers move."""

from drainproof.errors import NomadError
from drainproof.nomad.api import decode, shapes
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.decode import Json
from drainproof.rehearse.snapshot import Condition

_JUST_NOW = 600.0


def of(stub: Json, group: shapes.Group, clients: Api, now: float) -> Condition:
    """Nomad decides an allocation's health once, so the drainer counts on one that has failed since."""
    state = decode.allocation(stub, now, 0)
    tasks = (stub.get("TaskStates") or {}).values()
    if state.ended:
        return "well"
    if any(task.state == "pending" and task.restarts for task in state.tasks.values()):
        return "ailing"
    if state.status == "running" and any(service.Provider == "nomad" for service in group.checked_services):
        try:
            if clients.failing_checks(state):
                return "ailing"
        except NomadError:
            return "shaky"
    elif state.healthy is False:
        return "ailing"
    return "shaky" if any(_has_just_crashed(task, now) for task in tasks) else "well"


def _has_just_crashed(task: Json, now: float) -> bool:
    """A restart that a template or an operator asked for is no crash."""
    kinds = [e["Type"] for e in task.get("Events") or () if decode.seconds(e["Time"]) > now - _JUST_NOW]
    return kinds.count("Restarting") > kinds.count("Restart Signaled")
