"""Makes schedules from a seed. It knows the drainer's timers, and none of its bugs."""

from random import Random

from drainproof.explore.schedule import JobType, Schedule, Step, Verb

# Around a client's update batch (0.2 s), the drainer's batch (1 s) and a whole wave (2.2 s).
_GAPS = (0, 0, 0.1, 0.3, 0.6, 0.9, 1.1, 1.2, 1.4, 1.8, 2.1, 2.4, 3.3)
# Around the batch, and the 5 s within which deadlines are merged.
_DEADLINES = (0.5, 1, 2, 3, 4.5, 6.5)
_STOP_SECONDS = (0, 0, 0.3, 0.6, 1.5, 3, 30)  # the last one outlasts its kill_timeout

_TYPES: dict[JobType, int] = {"service": 6, "batch": 2, "sysbatch": 1, "system": 2}
_ACTIONS: dict[Verb, int] = {
    "drain": 8, "cancel": 2, "eligible": 3, "ineligible": 1,
    "run": 1, "update": 2, "scale": 2, "stop": 2, "purge": 2, "gc": 1,
}  # fmt: skip
_FAULTS: dict[Verb, int] = {
    "restart-client": 2,
    "freeze-client": 2,
    "restart-server": 2,
    "pause-scheduler": 2,
}


def generate(seed: int, number: int, *, faults: bool = False) -> Schedule:
    """The `number`th schedule of a seed: a few jobs, then actions of which at least one is a drain."""
    random = Random(f"{seed}/{number}")
    clients = random.choice((2, 3, 3))
    steps: list[Step] = []
    for _ in range(random.choice((1, 2, 2, 3, 3, 4))):
        steps.append(_run(random, steps, clients, after=0))
    weights = _ACTIONS | (_FAULTS if faults else {})
    verbs = random.choices(list(weights), list(weights.values()), k=random.randint(1, 6))
    verbs.insert(random.choice((0, 0, 1)), "drain")
    for verb in verbs:
        steps.append(_step(random, verb, steps, clients))
    return Schedule(clients=clients, steps=tuple(steps))


def _run(random: Random, earlier: list[Step], clients: int, after: float) -> Step:
    (kind,) = random.choices(list(_TYPES), list(_TYPES.values()))
    count = random.choice((1, 1, 2, 3)) if kind == "service" else 1
    return Step(
        do="run",
        after=after,
        job=chr(ord("a") + sum(step.do == "run" for step in earlier)),
        node=None
        if kind == "system" or (count > 1 and random.random() < 0.4)
        else random.randint(1, clients),
        type=kind,
        count=count,
        max_parallel=random.choice((1, 1, min(2, count))),
        stop_seconds=random.choice(_STOP_SECONDS),
        seconds=random.choice((3, 5, 8, None)) if kind in ("batch", "sysbatch") else None,
    )


def _step(random: Random, verb: Verb, earlier: list[Step], clients: int) -> Step:
    after = random.choice(_GAPS)
    jobs = [step for step in earlier if step.do == "run"]
    # Mostly a node on which something has happened, since little can go wrong on an idle one.
    busy = [step.node for step in earlier if step.node and step.do == ("run" if verb == "drain" else "drain")]
    node = random.choice([*busy, *busy, random.randint(1, clients)])
    match verb:
        case "run":
            return _run(random, earlier, clients, after)
        case "drain":
            mode = random.choice(("long", "long", "long", "none", "short", "short", "force"))
            deadline = {"long": 3600, "short": random.choice(_DEADLINES)}.get(mode)
            ignore_system = random.random() < 0.2
            return Step(
                do=verb,
                after=after,
                node=node,
                deadline=deadline,
                force=mode == "force",
                ignore_system=ignore_system,
            )
        case "cancel":
            return Step(do=verb, after=after, node=node, keep_ineligible=random.random() < 0.3)
        case "eligible" | "ineligible" | "restart-client":
            return Step(do=verb, after=after, node=node)
        case "freeze-client":
            return Step(do=verb, after=after, node=node, seconds=random.choice((0.5, 2, 4)))
        case "pause-scheduler":
            return Step(do=verb, after=after, seconds=random.choice((0.5, 2, 4)))
        case "scale":
            return Step(do=verb, after=after, job=random.choice(jobs).job, count=random.randint(0, 3))
        case "update" | "stop" | "purge":
            return Step(do=verb, after=after, job=random.choice(jobs).job)
    return Step(do=verb, after=after)
