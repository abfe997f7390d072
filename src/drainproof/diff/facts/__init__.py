"""Reduces a history to facts. Each module reads one part of what a user can see."""

from collections import defaultdict

from drainproof.diff.fact import Fact
from drainproof.diff.facts import allocations, commands, jobs, nodes, storage, tasks, waits
from drainproof.diff.facts.reading import Reading
from drainproof.history.timeline import Timeline

Facts = dict[tuple[str, str], list[Fact]]  # by `about` and `of`


def of(timeline: Timeline) -> Facts:
    reading = Reading(timeline)
    found: Facts = defaultdict(list)
    for part in nodes, jobs, allocations, tasks, storage, commands, waits:
        for fact in part.facts(reading):
            if fact not in found[fact.about, fact.of]:
                found[fact.about, fact.of].append(fact)
    return dict(found)
