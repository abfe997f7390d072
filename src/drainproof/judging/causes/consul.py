"""Causes in how a client keeps Consul up to date."""

from drainproof.history.outages import consul_of
from drainproof.history.records import Fault
from drainproof.judging.causes.base import Case, cause

# A new client spares services that it does not know for a minute, and looks again every 30 s.
_SWEPT_WITHIN = 95.0


@cause
def restarted_before_consul_heard(case: Case) -> bool:
    """A task ended while its Consul agent was down, its client went down too, and no sweep is due yet."""
    timeline = case.timeline
    for life in case.suspects:
        client = timeline.node_name(life.placed.node_id)
        for *_, service in life.services.values():
            task = life.tasks.get(life.owner_of(service) or "")
            if not (task and task.exited_at):
                continue
            before, after = (
                timeline.between(Fault, 0, task.exited_at),
                timeline.between(Fault, task.exited_at, timeline.end.at),
            )
            consuls = [fault.name for fault in before if fault.agent == consul_of(client)]
            next_fault = next((fault for fault in after if fault.agent in (client, consul_of(client))), None)
            start = next((fault for fault in after if (fault.agent, fault.name) == (client, "start")), None)
            listed_until = timeline.end.at if service.registered else service.at
            if (
                consuls[-1:] in (["kill"], ["stop"])
                and next_fault
                and next_fault.agent == client
                and start
                and start.at < listed_until < start.at + _SWEPT_WITHIN
            ):
                return True
    return False


@cause
def stopped_before_it_was_resumed(case: Case) -> bool:
    """A client that had just started stopped the task before running its hooks, and no sweep is due yet."""
    timeline = case.timeline
    for life in case.suspects:
        client = timeline.node_name(life.placed.node_id)
        starts = [f.at for f in timeline.all(Fault) if (f.agent, f.name) == (client, "start")]
        for *_, service in life.services.values():
            task = life.tasks.get(life.owner_of(service) or "")
            listed_until = timeline.end.at if service.registered else service.at
            if (
                task
                and task.reported.never_resumed
                and any(0 < listed_until - at < _SWEPT_WITHIN for at in starts)
            ):
                return True
    return False
