from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.outages import CLIENT_RECOVERY
from drainproof.history.records import Fault
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.orders import Order, orders
from drainproof.judging.rules.stops import EARLY, undisturbed_stops

_AT_ONCE = 1.0


@rule(
    "delay-comes-first",
    "whatever stops or restarts a task, its shutdown_delay passes before it is signalled",
    traits={"by": ("servers", "client", "restart"), "level": ("group", "task")},
)
def delay_comes_first(timeline: Timeline) -> Iterator[Observation]:
    """For what `kill-timeout` leaves out: restarts, a client's own stops, faults, and tasks without notes.

    A restart is owed only the task's own delay. Except a task that something else has signalled.
    """
    plain = {life.placed.id for life, _ in undisturbed_stops(timeline)}
    for life in timeline.lives.values():
        for order in orders(timeline, life):
            if order.by == "servers" and life.placed.id in plain and order.task.signalled_at:
                continue
            own, shared = life.delay_of(order.task.name), life.delay_of(None) if order.group_at else 0
            if (own or shared) and (at := _signalled_by(timeline, life, order)):
                yield _judge(timeline, life, order, at, own, shared)


def _judge(timeline: Timeline, life: Life, order: Order, at: float, own: float, shared: float) -> Observation:
    # A task that is restored in a stopped allocation begins its delay before its client says so.
    client, since = timeline.node_name(life.placed.node_id), order.at - timeline.allow(CLIENT_RECOVERY)
    starts = (
        f.at for f in timeline.between(Fault, since, order.at) if (f.name, f.agent) == ("start", client)
    )
    began = order.at if order.by == "restart" else max(starts, default=order.at)
    for level, over_at in ("task", began + own), ("group", (order.group_at or 0) + shared + own):
        if over_at - at > EARLY:
            notes = (note for note in life.notes if note.what == "signal" and note.at == at)
            return Violation(
                f"task {order.task.name} of {timeline.label(life.placed.id)} was "
                f"{'restarted' if order.by == 'restart' else 'stopped'} {over_at - at:.1f} s before "
                f"the {level}'s shutdown_delay was over",
                [order.sign, *notes],
                {"by": order.by, "level": level},
                lives=[life],
                at=at,
            )
    return HELD


def _signalled_by(timeline: Timeline, life: Life, order: Order) -> float | None:
    """A task that notes no signal was signalled by its exit, unless it may have ended by itself."""
    if order.by != "restart" and (life.prodded or life.ever_prodded_by_hand):
        return None
    notes = [note for note in life.notes if note.task == order.task.name and note.what == "signal"]
    until = order.exited_at or timeline.end.at
    if noted := next((note.at for note in notes if order.at <= note.at <= until), None):
        return noted
    if order.task.notes or not order.exited_at:
        return None
    others = (task.exited_at for task in life.tasks.values() if task is not order.task and task.exited_at)
    alone = not any(order.at - _AT_ONCE < exited_at < order.exited_at for exited_at in others)
    early = order.exited_at < order.at + life.delay_of(order.task.name)
    sudden = alone and order.exited_at < order.at + _AT_ONCE and life.job_type in ("service", "system")
    return order.exited_at if order.by == "restart" or sudden or not early else None
