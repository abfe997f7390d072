"""From a seed to an estate. Each feature is drawn by itself, about as often as operators have it."""

import random

from msgspec.structs import replace

from truth.estate import BEFORE_REHEARSAL, NAMESPACES, Estate, Job, Node

NAMES = {
    "service": ("web", "api", "cache", "db"),
    "system": ("logs", "ingress"),
    "batch": ("import", "report"),
    "periodic": ("backup", "sweep"),
}


class Dice(random.Random):
    def chance(self, share):
        return self.random() < share

    def pick(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def moment(self):
        return BEFORE_REHEARSAL if self.chance(0.2) else round(self.uniform(-4, 7), 1)


def generate(seed):
    dice = Dice(seed)
    estate = _fleet(dice)
    kinds = ["service"] * dice.pick({1: 3, 2: 4, 3: 3})
    kinds += [k for k, share in (("system", 0.4), ("batch", 0.2), ("periodic", 0.25)) if dice.chance(share)]
    for kind in kinds:
        estate = _with(estate, lambda kind=kind, estate=estate: _job(dice, kind, estate))
    if dice.chance(0.3):
        estate = _with(estate, lambda: _purged_job(dice, estate))
    return estate


def with_budgets(seed):
    """That seed's estate, for a maintenance. Nobody purges or collects during one."""
    estate, dice = generate(seed), Dice(f"budgets {seed}")
    return replace(
        estate,
        jobs=tuple(replace(job, **_budget(dice, job, estate)) for job in estate.jobs if job.stays),
        maintained=True,
        downtime=dice.choice((1, 3, 6)),
        times_told=dice.chance(0.5),
        batch_time=min(estate.batch_time, 15),
        collections=(),
        ignore_system=False,  # a node that is away runs nothing
        files="",
        tolerance=0,
    )


def _budget(dice, job, estate):
    if not job.serves or dice.chance(0.15):
        return {}
    count, where = estate.instances_of(job), {"budget_in_meta": dice.chance(0.3)}
    if count == 1 or dice.chance(0.25):
        return where | {"max_outage": dice.choice((5, 10, 15, 20, 30, 60, 120))}
    return where | {"min_available": dice.pick({str(count - 1): 5, "1": 2, "50%": 2, "75%": 1})}


def _with(estate, draw):
    """Draws until the job can run there. The first job is on a drained node, or little would be tested."""
    while True:
        larger = replace(estate, jobs=(*estate.jobs, draw()))
        if larger.is_sound() and set(larger.jobs[0].starts_on) & set(estate.drained):
            return larger


def _fleet(dice):
    size, tight = dice.pick({2: 2, 3: 5, 4: 3}), dice.chance(0.3)
    nodes = tuple(
        Node(
            rack=dice.pick({"a": 2, "b": 1}),
            spare=dice.choice((0, 128, 256, 512)) if tight else 2048,
            host_volume=dice.chance(0.5),
        )
        for _ in range(size)
    )
    return Estate(
        jobs=(),
        nodes=nodes,
        drained=tuple(sorted(dice.sample(range(1, size + 1), 1 + (size > 2 and dice.chance(0.25))))),
        deadline=dice.pick({3600: 7, 30: 1, 15: 1, 8: 1}),
        force=dice.chance(0.1),
        ignore_system=dice.chance(0.25),
        tolerance=dice.pick({0: 4, 3: 1, 5: 2, 10: 2, 30: 1}),
        max_kill_timeout=dice.pick({30: 9, 3: 1}),
        batch_time=dice.pick({3: 2, 6: 1, 7200: 1}),
        collections=tuple(sorted(dice.moment() for _ in range(dice.pick({0: 6, 1: 2, 3: 2})))),
        token=dice.pick({"default": 45, "smallest": 49, "denied": 3, "confined": 3}),
        files=dice.pick({"": 7, "alone": 1.5, "with-start-time": 1.5}),
    )


def _job(dice, kind, estate):
    job = Job(
        name=dice.choice(NAMES[kind]),
        namespace=dice.choice(NAMESPACES),
        kind=kind,
        memory=dice.choice((64, 128, 256)),
        rack=dice.pick({"": 8, "a": 1, "b": 1}),
    )
    if kind in ("service", "system"):
        job = replace(job, **_serving(dice), **_stopping(dice), **_helpers(dice))
    if kind == "service":
        job = replace(job, **_replicas(dice), **_pace(dice), **_state(dice))
    if kind == "periodic":
        job = replace(job, has_run=dice.chance(0.5), volume=dice.pick({"": 4, "host": 1}))
    if job.volume == "csi":
        job = replace(job, count=1)
    suitable = [number for number, node in enumerate(estate.nodes, 1) if job.suits(node)] or [1]
    if job.one_to_a_node:
        job = replace(job, count=min(job.count, len(suitable)))
    spread = job.one_to_a_node or dice.chance(0.75)
    starts_on = dice.sample(suitable, min(job.count, len(suitable)) if spread else 1)
    return replace(job, starts_on=tuple(sorted(starts_on)), max_parallel=min(job.max_parallel, job.count))


def _purged_job(dice, estate):
    return Job(
        name="retired",
        namespace=dice.choice(NAMESPACES),
        starts_on=(dice.choice(estate.drained),),
        purged_at=dice.moment(),
        volume=dice.pick({"": 6, "csi": 1}),
        **_serving(dice),
        **_stopping(dice) | {"task_delay": dice.choice((0, 4, 10))},
    )


def _replicas(dice):
    return {
        "count": dice.pick({1: 3, 2: 4, 3: 2, 4: 1}),
        "distinct_hosts": dice.chance(0.15),
        "static_port": dice.pick({0: 18, 8080: 1, 9090: 1}),
    }


def _serving(dice):
    service = dice.pick({"": 2, "group": 5, "task": 3})
    check = dice.pick({"": 3, "http": 5, "tcp": 2}) if service else ""
    return {"service": service, "check": check, "boot": dice.pick({0: 5, 2: 2, 4: 2, 7: 1}) if check else 0}


def _pace(dice):
    min_healthy_time = dice.pick({0: 2, 1: 4, 3: 3, 10: 1})
    return {
        "max_parallel": dice.pick({1: 4, 2: 1}),
        "health_check": dice.pick({"checks": 4, "task_states": 1}),
        "min_healthy_time": min_healthy_time,
        "healthy_deadline": dice.pick({300: 8, min_healthy_time + 3: 1, 20: 1}),
        "update_parallel": dice.pick({1: 6, 2: 2, 0: 2}),
        "update_health_check": dice.pick({"checks": 4, "task_states": 1}),
        "update_healthy_time": dice.choice((0, 1, 2)),
    }


def _stopping(dice):
    return {
        "group_delay": dice.pick({0: 6, 2: 2, 4: 1, 7: 1}),
        "task_delay": dice.pick({0: 7, 2: 2, 5: 1}),
        "kill_timeout": dice.pick({5: 6, 2: 2, 8: 2}),
        "deaf": dice.chance(0.2),
    }


def _helpers(dice):
    return {
        "prestart": dice.pick({0: 8, 1: 1, 4: 1}),
        "sidecar": dice.chance(0.15),
        "poststop": dice.pick({0: 8, 1: 1, 4: 1}),
    }


def _state(dice):
    return {
        "disk": dice.pick({"": 16, "sticky": 1, "migrate": 3}),
        "volume": dice.pick({"": 40, "host": 4, "csi": 4, "shared-csi": 2}),
    }
