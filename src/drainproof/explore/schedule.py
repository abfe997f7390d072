"""A schedule: a few steps, each a pause and an action, stored as YAML."""

from pathlib import Path
from typing import Literal

import msgspec
import yaml
from msgspec import Struct

from drainproof.backends.profile import MAX_CLIENTS
from drainproof.errors import BadInput
from drainproof.support import durations, userfiles

VERSION = 1
MAX_STEPS = 200

JobType = Literal["service", "batch", "sysbatch", "system"]
Verb = Literal[
    "run", "update", "scale", "stop", "purge",
    "drain", "cancel", "eligible", "ineligible", "gc",
    "restart-client", "freeze-client", "restart-server", "pause-scheduler",
]  # fmt: skip

_ON_A_JOB = ("run", "update", "scale", "stop", "purge")
_ON_A_NODE = ("drain", "cancel", "eligible", "ineligible", "restart-client", "freeze-client")


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    do: Verb
    after: float = 0.0  # seconds since the step before it
    job: str | None = None
    node: int | None = None  # counted from 1
    type: JobType = "service"
    count: int = 1
    max_parallel: int = 1
    stop_seconds: float = 0.0  # how long the job's task takes to exit
    seconds: float | None = None  # how long batch work, a freeze or a pause lasts
    deadline: float | None = None
    force: bool = False
    ignore_system: bool = False
    keep_ineligible: bool = False

    def __post_init__(self) -> None:
        if self.do in _ON_A_JOB and not self.job:
            raise BadInput(f"the step `{self.do}` needs a `job`")
        if self.do in _ON_A_NODE and self.node is None:
            raise BadInput(f"the step `{self.do}` needs a `node`")
        for value in self.after, self.stop_seconds, self.seconds or 0, self.deadline or 0:
            durations.seconds(value)
        if self.deadline == 0 or not (0 <= self.count <= 100 and 1 <= self.max_parallel <= 100):
            raise BadInput("`deadline` and `max_parallel` must be above zero, and counts at most 100")


class Schedule(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    finding: str | None = None  # the signature that it shows,
    nomad: str | None = None  # on this version,
    reproduced: str | None = None  # so often
    clients: int = 3
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        if not (1 <= self.clients <= MAX_CLIENTS and 1 <= len(self.steps) <= MAX_STEPS):
            raise BadInput(f"a schedule has 1 to {MAX_CLIENTS} clients and 1 to {MAX_STEPS} steps")
        jobs: set[str | None] = {None}
        for number, step in enumerate(self.steps, 1):
            if step.node is not None and not 1 <= step.node <= self.clients:
                raise BadInput(f"step {number} names node {step.node}, but there are {self.clients} clients")
            if step.do == "run" and step.job in jobs:
                raise BadInput(f"step {number} runs a second job named {step.job!r}")
            if step.do != "run" and step.job not in jobs:
                raise BadInput(f"step {number} names the job {step.job!r}, which no earlier step runs")
            jobs.add(step.job)

    @classmethod
    def load(cls, path: Path) -> "Schedule":
        return userfiles.load_yaml(path, cls, newest=VERSION)

    def save(self, path: Path) -> None:
        document = {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}
        path.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200))
