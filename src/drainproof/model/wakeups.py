"""What makes the scheduler or the drainer look again. Neither polls, so a missed wake-up lasts."""

from collections.abc import Iterable

from drainproof.history.lives import Life
from drainproof.history.records import Allocation, Event, JobKey
from drainproof.model import drainer


def may_wake_scheduler(event: Event) -> bool:
    """Any change may, except a client's report that an allocation runs on, outside a deployment.

    nomad/node_endpoint.go: UpdateAlloc, createNodeEvals. nomad/fsm.go, wherever it unblocks evaluations.
    """
    if not isinstance(event, Allocation):
        return True
    return event.status != "running" or event.in_deployment or not drainer.has_yet_to_move(event)


def watched_jobs(lives: Iterable[Life], began: float) -> set[JobKey]:
    """Those with a live allocation on the node as its drain began. nomad/drainer/draining_node.go"""
    states = (life.state_at(began) for life in drainer.awaited(lives))
    return {state.job_key for state in states if state and state.live}


def drainer_wakes_at(lives: Iterable[Life], since: float) -> float | None:
    """At the next change to any allocation of a watched job. nomad/drainer/watch_jobs.go: getJobAllocs"""
    return min((state.at for life in lives for state in life.states if state.at > since), default=None)
