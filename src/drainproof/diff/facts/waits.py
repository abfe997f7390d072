"""How long each step of a drain waits for the one before. A slow machine stretches them all."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from drainproof.diff.fact import Fact
from drainproof.diff.facts.reading import Reading, kind
from drainproof.history.drains import DrainSpan, due_at
from drainproof.history.lives import Life
from drainproof.model import drainer
from drainproof.model.timers import BATCH

_ASKS_AGAIN = 2.0  # a replacement that finds its volume or disk not yet free is seen to lose so long


class _Wait(NamedTuple):
    what: str
    of: str
    start: float | None
    end: float | None
    pause: float = 0.0  # of Nomad's own, which may or may not fall into it


def facts(reading: Reading) -> Iterator[Fact]:
    """The shortest of each kind, which the machine has disturbed least."""
    if not reading.calm:
        return
    found = [wait for life in reading.lives for wait in _of_allocation(reading, life)]
    found += [wait for drain in reading.timeline.drains for wait in _of_drain(reading, drain)]
    waits = defaultdict(list)
    for what, of, start, end, pause in found:
        if start and end:
            waits[what, of, pause].append(max(end - start, 0.0))
    for (what, of, pause), seconds in waits.items():
        fact = Fact(f"The wait from {what}", of, min(seconds), steady=False)
        yield replace(fact, slack=fact.slack + pause)


def _of_drain(reading: Reading, drain: DrainSpan) -> Iterator[_Wait]:
    name, lives = drain.start.name, reading.timeline.lives_in(drain)
    marks = [life.drained.at for life in lives if life.drained and drainer.paces(life.job)]
    if marks and min(marks) < drain.forced_from():
        yield _Wait("a drain's start to its first mark", name, drain.start.at, min(marks))
    ends = [life.ended.at if life.ended else float("inf") for life in drainer.awaited(lives)]
    if drain.deadline_reached:
        yield _Wait(
            "a drain's deadline or force to its completion",
            name,
            due_at(drain.updates[-1]),
            drain.ended_at,
            pause=BATCH,
        )
    elif drain.completed:
        empty_at = max([drain.start.at, *ends])
        yield _Wait("the end of a node's last work to its drain's completion", name, empty_at, drain.ended_at)


def _of_allocation(reading: Reading, life: Life) -> Iterator[_Wait]:
    group, who = reading.group(life), f"a drained {kind(life)} allocation"
    if old := reading.timeline.lives.get(life.placed.previous_id or ""):
        if old.drained and old.ended and old.ended.at > life.placed.at:
            yield _Wait(
                f"the end of {who} to the set-up of its replacement",
                group,
                old.ended.at,
                life.set_up_at or None,
                pause=_ASKS_AGAIN,
            )
        health = (reading.view("allocations", life.placed.id) or {}).get("DeploymentStatus", {})
        if old.drained and health.get("Healthy") and (stamp := health.get("Timestamp")):
            healthy_at = datetime.fromisoformat(stamp).timestamp()
            yield _Wait("a replacement's start to its being healthy", group, life.started_at, healthy_at)
    if not (life.drained and life.stopped):
        return
    yield _Wait(f"the mark of {who} to its stop", group, life.drained.at, life.stopped.at)
    peers = (peer.first(lambda state: state.healthy is not None) for peer in reading.groups[group])
    turns = [s.at for s in peers if s and s.previous_id and s.at < life.drained.at]
    if turns and not any(d.forced_from() <= life.drained.at for d in reading.timeline.drains):
        yield _Wait(
            "the verdict on a replacement's health to the next mark", group, max(turns), life.drained.at
        )
    for task in life.tasks.values():
        of = f"{group}/{task.name}"
        if task.signalled_at and task.signalled_at > life.stopped.at - 1:
            yield _Wait(f"the stop of {who} to its task's signal", of, life.stopped.at, task.signalled_at)
        if task.killed:
            yield _Wait("a task's signal to its kill", of, task.signalled_at, task.exited_at)
    if life.ended and life.ended.at > life.stopped.at:
        yield _Wait(f"the last task's exit to the end of {who}", group, life.last_alive_at, life.ended.at)
