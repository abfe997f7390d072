import math
from collections.abc import Iterator

from drainproof.history.lives import Life
from drainproof.history.outages import consul_of
from drainproof.history.records import Service
from drainproof.history.timeline import Timeline
from drainproof.judging.rules.base import HELD, Observation, Violation, rule
from drainproof.judging.rules.listings import TRAITS, due_out, traits_of
from drainproof.model.timers import CLIENT_ACTS, TAKEN_UP


@rule(
    "services-stay",
    "a service is listed once it runs, and leaves only with its task, its node or its job",
    traits=TRAITS,
)
def services_stay(timeline: Timeline) -> Iterator[Observation]:
    """A client takes a service out first and reports why afterwards, so the reason may come later."""
    for life in timeline.lives.values() if timeline.header.ours else ():
        yield from _judge_listing(timeline, life)
        for *_, service in life.services.values():
            if service.registered or not life.groups:
                continue
            delays = (g.shutdown_delay + sum(t.shutdown_delay for t in g.tasks.values()) for g in life.groups)
            due = due_out(timeline, life, service, service.at + max(delays), CLIENT_ACTS)
            if _has_reason(timeline, life, service, due):
                yield HELD
            elif timeline.end.at > due:
                yield Violation(
                    f"the service {service.name} of {timeline.label(life.placed.id)} left discovery, "
                    "although its task ran on",
                    [life.state_at(service.at), service],
                    traits_of(life, service),
                    late=(service.at, due),
                    lives=[life],
                )


def _judge_listing(timeline: Timeline, life: Life) -> Iterator[Observation]:
    """Older histories, whose groups have no essence, may lack Consul's services."""
    running = life.first(lambda s: s.tasks and all(task.state == "running" for task in s.tasks.values()))
    offers = (
        g.essence and (g.has_services or any(t.has_services for t in g.tasks.values())) for g in life.groups
    )
    if running and life.groups and all(offers) and not life.services:
        consul = consul_of(timeline.node_name(running.node_id))
        due = timeline.due(running.at, timeline.allow(TAKEN_UP), node_id=running.node_id, agent=consul)
        state = life.state_at(due)
        if timeline.end.at > due and state and state.live and state.status == "running":
            message = (
                f"{timeline.label(running.id)} had run for {due - running.at:.1f} s with no service listed"
            )
            yield Violation(message, [running], late=(running.at, due), lives=[life])


def _has_reason(timeline: Timeline, life: Life, service: Service, due: float) -> bool:
    placed, state = life.placed, life.state_at(due) or life.placed
    consul = consul_of(timeline.node_name(placed.node_id))
    return (
        not (state.live and state.status == "running")
        or life.prodded
        or life.ever_prodded_by_hand
        or any(task.reported.restarts or (task.exited_at or math.inf) <= due for task in life.tasks.values())
        or len({(job.version, job.stopped) for job in life.jobs_until(due)}) > 1
        or any(node.status != "ready" for node in timeline.node_during(placed.node_id, placed.at, due))
        or any(outage.agent == consul for outage in timeline.outages_during(placed.at, service.at))
    )
