"""Bugs that leave a service listed, or take it out, in Nomad's discovery or in Consul."""

from collections.abc import Iterator

from drainproof.bugs.bug import Bug
from drainproof.bugs.effects import breaks, fails, then
from drainproof.bugs.scene import Scene
from drainproof.history import actions
from drainproof.history.lives import TaskRun
from drainproof.history.outages import consul_of
from drainproof.history.records import Fault
from drainproof.model import timers

_STAYS_IN_CONSUL = breaks("no-stale-service", level="task", provider="consul") + then(
    "drained-service-leaves-consul"
)


@Bug("26424",
     "A client that misses heartbeats and comes back keeps its allocations but loses their services.",
     fails("services-survive-missed-heartbeats"), shown_by="test_client_faults.py::"
     "test_a_client_that_misses_heartbeats_and_comes_back_keeps_its_drain_and_its_services",
     link="pull/26424", fixed="1.8.16 1.9.12 1.10.4", red="1.9.7", green="1.11.3")  # fmt: skip
def services_dropped_with_the_node(scene: Scene) -> bool:
    """A live allocation's service was removed as its node was marked down."""
    timeline = scene.timeline
    return any(
        state.status == "down"
        for life in scene.suspects
        if (gone := life.deregistered) and life.last.live
        for state in timeline.node_during(life.placed.node_id, gone.at - timeline.allow(0.5), gone.at)
    )


# Fixed by 20590 and 20596.
@Bug("16762", "A service whose deregistration falls into an outage of the servers stays listed for good.",
     breaks("no-stale-service", provider="nomad") + fails("ended-allocation-has-no-service"),
     shown_by="test_leftovers.py::"
     "test_a_service_goes_with_its_allocation_even_if_its_deregistration_was_lost", link="issues/16762",
     fixed="1.6.11 1.7.8 1.8.0", red="1.7.7", green="1.9.7")  # fmt: skip
def stopped_while_the_servers_were_away(scene: Scene) -> bool:
    """The client's request to deregister the service could reach no server."""
    timeline = scene.timeline
    return any(
        any(outage.scope == "servers" for outage in timeline.outages_during(task.exited_at, task.exited_at))
        for life in scene.suspects
        if life.services
        for task in life.tasks.values()
        if task.exited_at
    )


@Bug("17175",
     "Restarting an allocation that has ended registers its services again, with no task behind them.",
     breaks("no-stale-service") + fails("restart-revives-no-service"),
     shown_by="test_leftovers.py::test_restarting_a_drained_allocation_does_not_bring_its_service_back",
     link="pull/17175", fixed="1.3.15 1.4.10 1.5.6", red="1.5.0", green="1.5.6")  # fmt: skip
def registered_after_the_end(scene: Scene) -> bool:
    """A restart was asked for, and a service was registered, after the allocation had ended."""
    return any(
        scene.was_asked(actions.RestartAllocation, "restart", life.ended.at, service.at)
        for life in scene.suspects
        if life.ended
        for *_, service in life.services.values()
        if service.registered
    )


# A restored dead task's service hook has no task environment, so it deregisters nothing. It is one way into
# what 16616 and 17079 describe.
@Bug("task-service-outlives-reboot", "If a task stops while Consul is down and its client then restarts, its "
     "service stays in Consul for a minute more.",
     _STAYS_IN_CONSUL,
     shown_by="test_consul.py::test_a_reboot_that_takes_consul_down_first_leaves_no_service[task]",
     red="1.11.3")  # fmt: skip
def restarted_before_consul_heard(scene: Scene) -> bool:
    """A task ended while its Consul agent was down, its client went down too, and no sweep is due yet."""
    for client, task, listed_until in _task_services(scene):
        if task.exited_at:
            faults = [f for f in scene.timeline.all(Fault) if f.agent in (client, consul_of(client))]
            consuls = [f.name for f in faults if f.at <= task.exited_at and f.agent != client]
            after = [f for f in faults if f.at > task.exited_at]
            starts = [f.at for f in after if (f.agent, f.name) == (client, "start")][:1]
            unswept = any(0 < listed_until - at < timers.CONSUL_SWEEP for at in starts)
            if consuls[-1:] in (["kill"], ["stop"]) and unswept and after[0].agent == client:
                return True
    return False


# The hook gets that environment in Poststart. It shows in about one of four tries on a busy machine.
@Bug("task-service-outlives-restore", "If a client hears of a stop just as it restores the task, the task's "
     "service stays in Consul for a minute more.",
     _STAYS_IN_CONSUL, racy=True)  # fmt: skip
def stopped_before_it_was_resumed(scene: Scene) -> bool:
    """A client that had just started stopped the task before running its hooks, and no sweep is due yet."""
    return any(
        task.reported.never_resumed and 0 < listed_until - fault.at < timers.CONSUL_SWEEP
        for client, task, listed_until in _task_services(scene)
        for fault in scene.timeline.all(Fault)
        if (fault.agent, fault.name) == (client, "start")
    )


# For the same reason, and with either provider. Nomad's own goes only once the allocation has ended.
@Bug("restored-task-stays-listed", "If a client restarts as a task is to stop, the task's service stays "
     "listed throughout its shutdown_delay.",
     breaks("deregisters-first", level="task") + then("deregistered-first"), racy=True)  # fmt: skip
def restored_only_to_be_stopped(scene: Scene) -> bool:
    """A client that had restarted ended the task without ever having run its hooks."""
    return any(
        task.reported.never_resumed and (fault.agent, fault.name) == (client, "start")
        for client, task, listed_until in _task_services(scene)
        for fault in scene.timeline.between(Fault, task.started_at or 0, listed_until)
    )


def _task_services(scene: Scene) -> Iterator[tuple[str, TaskRun, float]]:
    """Of each service that a task registered: its client, the task, and until when it was listed."""
    for life in scene.suspects:
        for *_, service in life.services.values():
            if task := life.tasks.get(life.owner_of(service) or ""):
                listed_until = scene.timeline.end.at if service.registered else service.at
                yield scene.timeline.node_name(life.placed.node_id), task, listed_until
