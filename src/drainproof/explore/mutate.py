"""Makes a schedule like another, with a few things changed."""

from random import Random

from msgspec.structs import replace

from drainproof.explore.edits import without
from drainproof.explore.generate import MOST_ACTIONS, Draw
from drainproof.explore.moves.job_runs import MOST_JOBS
from drainproof.explore.schedule import Schedule, opening
from drainproof.explore.step import Step


def mutate(random: Random, parent: Schedule, other: Schedule, *, faults: bool) -> Schedule:
    """It is never larger than a blind schedule can be. `other` may lend it steps."""
    clients = parent.clients + (parent.clients < 3 and random.random() < 0.15)
    draw = Draw(random, clients, faults=faults)
    jobs = opening(parent.steps)
    actions = list(parent.steps[len(jobs) :])
    for _ in range(random.randint(2, 8)):
        spot = random.randint(0, len(actions))
        before, rest = jobs + actions[:spot], actions[spot:]
        kind = draw.weighted({"add": 5, "retime": 2, "drop": 2, "job": 3, "recast": 4, "splice": 1})
        if kind == "job" or not jobs:
            jobs.append(draw.job(jobs + actions, volume=parent.has_volumes and random.random() < 0.4))
        elif kind == "recast":
            position = random.randrange(len(jobs))
            anew = draw.job([], volume=bool(jobs[position].volume))
            jobs[position] = replace(anew, job=jobs[position].job)
        elif kind == "add":
            actions.insert(spot, draw.action(before))
        elif kind == "splice":
            actions[spot:] = _borrowed(random, other, clients)
        elif rest:
            actions[spot : spot + 1] = [draw.timed(rest[0], before)] if kind == "retime" else []
    steps = draw.mended(without(jobs[-MOST_JOBS:] + actions[:MOST_ACTIONS], cut=()))
    if not any(step.drains for step in steps):
        steps.insert(len(opening(steps)), replace(draw.action(steps, drain=True), when=None, of=None))
    return Schedule(clients=clients, profile=parent.profile, plugin=parent.plugin, steps=tuple(steps))


def _borrowed(random: Random, other: Schedule, clients: int) -> list[Step]:
    actions = [step for step in other.steps if step.do != "run"]
    return [
        replace(s, node=s.node and min(s.node, clients)) for s in actions[random.randint(0, len(actions)) :]
    ]
