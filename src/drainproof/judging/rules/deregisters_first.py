from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.records import Fault, Service
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.listings import PROMPT, TRAITS, due_out, traits_of
from drainproof.judging.rules.orders import Order, orders
from drainproof.model import stopping


@rule(
    "deregisters-first",
    "a service leaves discovery as its shutdown_delay begins, not as it ends",
    traits=TRAITS,
)
def deregisters_first(timeline: Timeline) -> Iterator[Observation]:
    """For a service and a delay at the same level, group or task, if the delay is long enough to tell.

    Whatever stops the task. A restart has to take a task's own services out, with or without a delay.
    Except lost allocations, and purged nodes.
    """
    for life in timeline.lives.values():
        if not life.services or life.lost or _was_purged(timeline, life):
            continue
        given = list(orders(timeline, life))
        for events in life.services.values():
            task = life.owner_of(events[0])
            own = [order for order in given if task in (None, order.task.name)]
            if stops := [order for order in own if order.by != "restart" and order.task.stopping_at]:
                yield from _judge_stop(timeline, life, events[-1], min(stops, key=lambda order: order.at))
            for order in own:
                if task and order.by == "restart":
                    yield from _judge_restart(timeline, life, events, order)


def _was_purged(timeline: Timeline, life: Life) -> bool:
    states = timeline.node_during(life.placed.node_id, life.placed.at, life.span()[1])
    return any(node.status == "purged" for node in states)


def _judge_stop(timeline: Timeline, life: Life, service: Service, order: Order) -> Iterator[Observation]:
    task = life.owner_of(service)
    if (delay := life.delay_of(task)) <= timeline.allow(PROMPT):
        return
    # The client turns to the tasks once the group's delay is over.
    began = order.at if task else max(order.at - delay, order.group_at or order.at)
    due = _due(timeline, life, service, order, began)
    if (listed_until := timeline.end.at if service.registered else service.at) > due:
        yield _late(
            timeline,
            life,
            service,
            order,
            (began, due),
            f"{listed_until - began:.1f} s into its shutdown_delay of {delay:g} s",
        )
    elif not service.registered:
        yield HELD


def _judge_restart(
    timeline: Timeline, life: Life, events: list[Service], order: Order
) -> Iterator[Observation]:
    """We read Consul's catalogue only when it changes, so a short absence from it can go unseen."""
    before = [event for event in events if event.at < order.at - timeline.header.clock_skew]
    unseen = events[0].provider == "consul" and (order.exited_at or 0) < order.at + timeline.allow(PROMPT)
    if not (before and before[-1].registered) or unseen:
        return
    due = _due(timeline, life, before[-1], order, order.at + stopping.before_a_restart(life.groups))
    if any(not event.registered and event.at <= due for event in events[len(before) :]):
        yield HELD
    elif timeline.end.at > due:
        yield _late(timeline, life, before[-1], order, (order.at, due), "while its task was restarted")


def _due(timeline: Timeline, life: Life, service: Service, order: Order, began: float) -> float:
    """A stop that the servers made and the client heard shows that both had got over any earlier fault.

    That does not hold for each of several servers, nor for an event stream that is still catching up.
    """
    start = began + timeline.header.clock_skew
    if order.by == "servers":
        start = max(start, order.sign.at)
        prompt = start + timeline.allow(PROMPT)
        behind = any(delay.happened_at < prompt and delay.arrived_at > start for delay in timeline.delays)
        unsure = behind or (len(timeline.header.servers) > 1 and timeline.servers_were_out(start, prompt))
        if service.provider == "nomad" and not (
            unsure or timeline.between(Fault, order.sign.modified_at, prompt)
        ):
            return prompt
    return due_out(timeline, life, service, start, PROMPT)


def _late(
    timeline: Timeline, life: Life, service: Service, order: Order, late: tuple[float, float], when: str
) -> Violation:
    return Violation(
        f"the service {service.name} of {timeline.label(life.placed.id)} was still listed {when}",
        [order.sign, service, life.ended],
        traits_of(life, service),
        late=late,
        lives=[life],
    )
