"""Draws schedules, and the parts of schedules, blindly. It knows Nomad's timers, and none of its bugs."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from drainproof.explore.moves import MOVES
from drainproof.explore.moves.closing import Cancel, Drain, Eligible
from drainproof.explore.moves.job_runs import MOST_JOBS, Run
from drainproof.explore.schedule import Schedule
from drainproof.explore.step import Event, Helper, JobType, Step

MOST_ACTIONS = 9

# Around a client's update batch (0.2 s), the drainer's batch (1 s) and a whole wave (2.2 s).
_GAPS = (0, 0, 0, 0.1, 0.3, 0.3, 0.6, 0.9, 1.1, 1.4, 2.1)
_LATER = (2.1, 3.5)
_AFTER_EVENT = (0, 0, 0, 0.1, 0.3, 0.6, 0.9)
_STOP_SECONDS = (0, 0, 0.3, 0.6, 1.5, 2.5, 2.5, 30)  # the last one outlasts its kill_timeout

_TYPES: dict[JobType, float] = {
    "service": 7, "batch": 3, "sysbatch": 2, "system": 2, "periodic": 0.2, "parameterized": 0.2,
}  # fmt: skip
_EVENTS: dict[Event, float] = {
    "marked": 2, "told-to-stop": 4, "ended": 3, "complete": 2, "running": 1, "healthy": 0.5, "unpublished": 3,
}  # fmt: skip

T = TypeVar("T")


def generate(seed: int, number: int, *, faults: bool = False) -> Schedule:
    """The `number`th blind schedule of a seed: a few jobs, then actions of which at least one is a drain."""
    random = Random(f"{seed}/{number}")
    volumes = random.random() < 0.15
    draw = Draw(random, 2 if volumes else random.choice((1, 2, 2, 2, 2, 3)), faults=faults)
    steps: list[Step] = []
    for position in range(random.choice((1, 1, 1, 2, 2, 2, 3, MOST_JOBS))):
        steps.append(draw.job(steps, volume=volumes and (not position or random.random() < 0.5)))
    first_drain = random.choice((0, 0, 1, 1, 2))
    for position in range(max(random.randint(2, MOST_ACTIONS - 1), first_drain + 1)):
        steps.append(draw.action(steps, drain=position == first_drain))
    if random.random() < 0.5:  # much harm shows only once a node is back
        node = next(step.node for step in steps if step.drains)
        reopen = Eligible(node=node, when="complete") if ("complete", None) in _expected(steps) else None
        steps.append(reopen or random.choice((Eligible, Cancel))(node=node, after=random.choice(_LATER)))
    profiles: dict[Any, float] = {None: 1, "secure": 0.06, "ha": (0.15 if faults else 0)}
    return Schedule(
        clients=draw.clients,
        profile=None if volumes else draw.weighted(profiles),
        plugin=random.choice((None, None, "service", "monolith")) if volumes else None,
        steps=tuple(steps),
    )


class Draw:
    """Each method takes the steps that come before the one that it draws.

    One draw favours a few moves and kinds of job, so that those meet more often than in an even mix.
    """

    def __init__(self, random: Random, clients: int, *, faults: bool) -> None:
        self._random = random
        self.clients = clients
        self._moves = self._skewed({move: move.weight for move in MOVES if faults or not move.fault})
        self._types = self._skewed(_TYPES)

    def _skewed(self, weights: Mapping[T, float]) -> dict[T, float]:
        return {key: weight * self._random.choice((0.01, 0.01, 1)) for key, weight in weights.items()}

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _sometimes(self, chance: float, *values: Any, otherwise: Any = None) -> Any:
        return self._random.choice(values) if self._random.random() < chance else otherwise

    def _flag(self, chance: float) -> bool:
        return self._random.random() < chance

    def job(self, earlier: Sequence[Step], *, volume: bool = False) -> Step:
        random, kind = self._random, "service" if volume else self.weighted(self._types)
        names = {step.job for step in earlier}
        step = Run(
            job=next(name for name in map(chr, range(ord("a"), ord("z"))) if name not in names),
            node=None if kind == "system" else random.choice((1, 1, random.randint(1, self.clients))),
            type=kind,
            seconds=None if kind in ("service", "system") else random.choice((2, 3, 5, None, None)),
        )
        if kind in ("periodic", "parameterized"):
            return step
        step = replace(
            step,
            stop_seconds=random.choice(_STOP_SECONDS),
            shutdown_delay=self._sometimes(0.25, 1, 2, 3, otherwise=0),
        )
        if volume:
            return replace(step, volume=random.choice(("own", "shared")))
        step = replace(
            step,
            group_delay=self._sometimes(0.1, 1, 2, otherwise=0),
            helper=self._sometimes(0.3, "poststop", *get_args(Helper)),
            service=self._sometimes(0.3, "group", "task"),
            fails=bool(step.seconds) and self._flag(0.25),
            namesake=self._flag(0.04),
        )
        if kind == "sysbatch" and self._flag(0.5):
            return replace(step, node=None, endless_on=step.node if step.seconds else None)
        if kind != "service":
            return step
        count, disk = random.choice((1, 1, 2, 2, 3)), self._sometimes(0.25, "files", "files", "links")
        spread = 1 < count <= self.clients and self._flag(0.5)
        return replace(
            step,
            node=None if spread else step.node,
            count=count,
            groups=1 + self._flag(0.06),
            max_parallel=random.choice((1, min(2, count))),
            min_healthy_time=self._sometimes(0.15, 0.5, 1.5, otherwise=0),
            distinct_hosts=spread and self._flag(0.6),
            disk=disk,
            sticky=bool(disk) and self._flag(0.5),
        )

    def action(self, earlier: Sequence[Step], *, drain: bool = False) -> Step:
        sensible = {move: weight for move, weight in self._moves.items() if move.applies(earlier)}
        move = Drain if drain else self.weighted(sensible)
        if move is Run:
            return self.timed(replace(self.job(earlier), node=None), earlier)
        # Mostly a node on which something has happened, since little can go wrong on an idle one.
        busy = [s.node for s in earlier if s.node and (isinstance(s, Run) if move.drains else s.closes)]
        anywhere = [self._random.randint(1, self.clients)] * (1 + len(busy) if move.closes else 1)
        step = move(
            job=self._random.choice(move.jobs(earlier)) if move.aim == "job" else None,
            node=self._random.choice([*busy, *busy, *busy, *anywhere]) if move.aim == "node" else None,
            **move.terms(self._random),
        )
        return self.timed(step, earlier)

    def timed(self, step: Step, earlier: Sequence[Step]) -> Step:
        """The step at another moment: by the clock, or after an event that the steps before it may cause."""
        # Rather an event of the job that the step is about.
        events = {e: _EVENTS[e[0]] * (3 if e[1] == step.job else 1) for e in _expected(earlier)}
        if not events or self._flag(0.5):
            return replace(step, when=None, of=None, after=self._random.choice(_GAPS))
        when, of = self.weighted(events)
        return replace(step, when=when, of=of, after=self._random.choice(_AFTER_EVENT))

    def mended(self, steps: Sequence[Step]) -> list[Step]:
        """Without the steps that have nothing to act on, and with other moments for hopeless waits."""
        kept: list[Step] = []
        for step in steps:
            if step.do == "run" or step.applies(kept):
                hopeful = not step.when or (step.when, step.of) in _expected(kept)
                kept.append(step if hopeful else self.timed(step, kept))
        return kept


def _expected(earlier: Sequence[Step]) -> list[tuple[Event, str | None]]:
    """The events that these steps are likely to cause, and that none of them waits for."""
    drains = [step for step in earlier if step.drains]
    events: list[tuple[Event, str | None]] = []
    held = False  # by work that no drain will stop
    for job in (step for step in earlier if step.do == "run"):
        ours = [drain for drain in drains if job.node in (None, drain.node)]
        cut = any(drain.force or (drain.deadline or 3600) < 4 for drain in ours)
        changes = [step for step in earlier if step.job == job.job]
        marked = bool(ours) and (job.type == "service" or (cut and not job.seconds))
        stopped = marked or any(step.stops for step in changes)
        held |= bool(ours) and job.type not in ("service", "system") and not (stopped or job.seconds)
        updated = any(step.do == "update" for step in changes)
        replaced = updated or (marked and job.type == "service" and not job.volume)
        likely: dict[Event, object] = {
            "marked": marked,
            "told-to-stop": stopped,
            "ended": stopped or job.seconds,
            "running": replaced,
            "healthy": replaced and job.type == "service",
        }
        events += [(event, job.job) for event in likely if likely[event]]
        events += [("unpublished", None)] if job.volume and stopped else []
    events += [("complete", None)] if any(drain.do == "drain" for drain in drains) and not held else []
    awaited = {(step.when, step.of) for step in earlier}
    return [event for event in dict.fromkeys(events) if event not in awaited]
