"""Counts the events that a step can wait for, and says in a scenario's words how to count them."""

from collections.abc import Callable
from typing import NamedTuple

from drainproof.explore.step import Step, Table
from drainproof.history.records import Allocation

OF_AN_ALLOCATION: dict[str, tuple[Callable[[Allocation], bool], str]] = {
    "running": (lambda a: a.status != "pending", 'a.status != "pending"'),
    "healthy": (lambda a: bool(a.healthy), "bool(a.healthy)"),
    "marked": (lambda a: a.marked, "a.marked"),
    "told-to-stop": (lambda a: a.desired != "run", 'a.desired != "run"'),
    "ended": (lambda a: a.ended, "a.ended"),
}


class Tally(NamedTuple):
    so_far: Callable[[], int]
    source: Callable[[], str]


def tally_of(step: Step, table: Table) -> Tally | None:
    """None if nothing on the table can cause the event that the step waits for."""
    source = table.script.source
    if step.when == "complete" and (drains := list(table.drains.values())):
        return Tally(
            lambda: sum(bool(d.completed_at) for d in drains),
            lambda: f"sum(bool(d.completed_at) for d in [{', '.join(map(source, drains))}])",
        )
    if step.when == "unpublished" and (plugin := table.plugin):
        return Tally(
            lambda: sum(n.phase == "end" for n in plugin.notes("NodeUnpublishVolume")),
            lambda: f'sum(n.phase == "end" for n in {source(plugin)}.notes("NodeUnpublishVolume"))',
        )
    if step.when in OF_AN_ALLOCATION and step.of in table.jobs:
        (test, words), (job, _) = OF_AN_ALLOCATION[step.when], table.jobs[step.of]
        return Tally(
            lambda: sum(map(test, job.allocations())),
            lambda: f"sum({words} for a in {source(job)}.allocations())",
        )
    return None
