"""What it takes to run a history again, and the history does not hold: the agents' settings and the jobs."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from drainproof.backends.owned import OwnedBackend
from drainproof.backends.profile import Config, Profile
from drainproof.nomad.api.calls import Api
from drainproof.nomad.api.transport import Transport
from drainproof.nomad.command_line.jobspec import JobSpec
from drainproof.scenario.cluster import Cluster
from drainproof.support import files

_NAME = "ingredients.json"  # beside a history


class Ingredients(Struct, kw_only=True):
    profile: Profile = field(default_factory=Profile)
    agents: dict[str, Config] = {}  # each one's settings on top of the profile's
    jobs: list[dict[str, Any]] = []  # one for each `run` of the history, as Nomad got it

    @classmethod
    def load(cls, folder: Path) -> "Ingredients":
        return msgspec.json.decode((folder / _NAME).read_bytes(), type=cls)

    def save(self, folder: Path) -> None:
        files.write(folder / _NAME, [files.as_json(self)])

    @contextmanager
    def noted_from(self, cluster: Cluster) -> Iterator[None]:
        context = cluster._context
        context.api = _NotingApi(context.api.http, self.jobs)
        try:
            yield
        finally:
            self.profile = context.backend.profile
            if isinstance(context.backend, OwnedBackend):
                self.agents = {name: agent.config for name, agent in context.backend.agents.items()}


class _NotingApi(Api):
    def __init__(self, http: Transport, jobs: list[dict[str, Any]]) -> None:
        super().__init__(http)
        self._jobs = jobs

    def register(self, spec: JobSpec) -> int:
        self._jobs.append(copy.deepcopy(spec.data))
        return super().register(spec)
