"""How a service leaves discovery, with either provider. Several rules must agree on that."""

from drainproof.history.lives import Life
from drainproof.history.outages import consul_of
from drainproof.history.records import Service
from drainproof.history.timeline import Timeline

# For the client's request to be committed, and its event to arrive.
PROMPT = 1.5

TRAITS = {"level": ("group", "task"), "provider": ("nomad", "consul")}


def traits_of(life: Life, service: Service) -> dict[str, str | bool]:
    return {"level": "task" if life.owner_of(service) else "group", "provider": service.provider}


def due_out(timeline: Timeline, life: Life, service: Service, start: float, seconds: float) -> float:
    """When it must have left, given the faults of the servers, of its client, and of that one's Consul."""
    node_id = life.placed.node_id
    consul = consul_of(timeline.node_name(node_id)) if service.provider == "consul" else None
    return timeline.due(start, timeline.allow(seconds), node_id=node_id, agent=consul)
