"""A schedule: a few steps, each a moment and an action, stored as YAML."""

from collections import ChainMap
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Literal

import msgspec
import yaml
from msgspec import Struct

from drainproof.backends.base import Capability
from drainproof.backends.profile import MAX_CLIENTS
from drainproof.csi.handles import Layout
from drainproof.errors import BadInput
from drainproof.explore.moves import AnyStep
from drainproof.explore.step import Step
from drainproof.scenario.needs import Needs
from drainproof.support import files, userfiles

VERSION = 2
MAX_STEPS = 200


class Schedule(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    finding: str | None = None  # the signature that it shows,
    nomad: str | None = None  # on this version,
    reproduced: str | None = None  # so often
    clients: int = 3
    profile: Literal["ha", "secure"] | None = None
    plugin: Layout | None = None  # of the CSI plugin, if it is not `system`
    steps: tuple[AnyStep, ...]

    def __post_init__(self) -> None:
        if not (1 <= self.clients <= MAX_CLIENTS and 1 <= len(self.steps) <= MAX_STEPS):
            raise BadInput(f"a schedule has 1 to {MAX_CLIENTS} clients and 1 to {MAX_STEPS} steps")
        if self.profile and self.has_volumes:
            raise BadInput("a schedule with a `volume` runs on the csi profile, and takes no `profile`")
        jobs: set[str | None] = {None}
        for number, step in enumerate(self.steps, 1):
            for node in step.node, step.endless_on:
                if node is not None and not 1 <= node <= self.clients:
                    raise BadInput(f"step {number} names node {node}, but there are {self.clients} clients")
            if step.do == "run" and step.job in jobs:
                raise BadInput(f"step {number} runs a second job named {step.job!r}")
            for job in {step.of, None if step.do == "run" else step.job} - jobs:
                raise BadInput(f"step {number} names the job {job!r}, which no earlier step runs")
            jobs.add(step.job)

    @property
    def has_volumes(self) -> bool:
        return any(step.volume for step in self.steps)

    def needs(self, version: str) -> Needs:
        """Where steps differ over a setting of the agents, the first has its way."""
        each = [step.needs(version) for step in self.steps]
        return Needs(
            clients=self.clients,
            profile="csi" if self.has_volumes else self.profile,
            server_config=dict(ChainMap(*(dict(own.server_config) for own in each))),
            client_config=dict(ChainMap(*(dict(own.client_config) for own in each))),
            needs=tuple(
                dict.fromkeys([Capability.OWN_CLUSTER, *(need for own in each for need in own.needs)])
            ),
            since=next((own.since for own in each if own.since), ()),
        )

    @classmethod
    def load(cls, path: Path) -> "Schedule":
        return userfiles.load_yaml(path, cls, newest=VERSION)

    def save(self, path: Path) -> None:
        document = {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}
        document |= {"version": VERSION, "steps": [step.given() for step in self.steps]}
        files.write(path, [yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)])


def opening(steps: Iterable[Step]) -> list[Step]:
    """The jobs at the head of a schedule, which get healthy before its clock starts."""
    return list(takewhile(lambda step: step.do == "run" and not step.when, steps))
