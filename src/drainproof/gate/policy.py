"""What the gate requires. fixtures/gate.yaml is the default, and explains each key."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import asdict

from drainproof.errors import BadInput, unknown
from drainproof.judging.known_issues import covers
from drainproof.judging.results import Result
from drainproof.support import places, userfiles

DEFAULT = places.FIXTURES / "gate.yaml"

# Each has one core scenario, which no policy and no selection excuses.
CORE_SUITES = tuple(
    f"e2e/test_{name}.py"
    for name in ("deadline", "ephemeral_migrate", "force", "ignore_system", "keep_ineligible", "kill_timeout")
)


class Excuse(Struct, frozen=True, kw_only=True):
    NEVER_BLANK: ClassVar = ("scenario", "reason")

    scenario: str = "*"
    reason: str = "*"


class Acceptance(Struct, frozen=True, kw_only=True):
    issue: str
    reason: str

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise BadInput(f"the `reason` for accepting {self.issue} is blank")


class _File(Struct, frozen=True, kw_only=True):
    version: int = 1
    required: tuple[str, ...] | None = None
    optional: tuple[str, ...] | None = None
    may_skip: tuple[Excuse, ...] | None = None
    accept: tuple[Acceptance, ...] | None = None
    notable_factor: float | None = None
    notable_seconds: float | None = None

    def __post_init__(self) -> None:
        for name, least in ("notable_factor", 1), ("notable_seconds", 0):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise BadInput(f"`{name}` must be at least {least}, not {value:g}")


class Policy(Struct, frozen=True, kw_only=True):
    version: int
    required: tuple[str, ...]
    optional: tuple[str, ...]
    may_skip: tuple[Excuse, ...]
    notable_factor: float
    notable_seconds: float
    accept: tuple[Acceptance, ...] = ()

    @classmethod
    def load(cls, path: Path | None = None) -> "Policy":
        layers = [asdict(userfiles.load_yaml(file, _File)) for file in (DEFAULT, path) if file]
        return cls(**{key: value for layer in layers for key, value in layer.items() if value is not None})

    def excuses(self, result: Result) -> bool:
        """Whether the gate can do without a verdict of this scenario."""
        name, judgement = result.scenario, result.judgement
        if result.core:
            return False
        if any(covers(p, name) for p in self.optional) or not any(covers(p, name) for p in self.required):
            return True
        return judgement.outcome == "skipped" and any(
            covers(excuse.scenario, name) and fnmatchcase(judgement.reason.lower(), excuse.reason.lower())
            for excuse in self.may_skip
        )

    def reason_to_accept(self, issue_id: str) -> str | None:
        return next((entry.reason for entry in self.accept if entry.issue.lower() == issue_id.lower()), None)

    def check_names(self, issue_ids: Collection[str]) -> None:
        for entry in self.accept:
            if entry.issue.lower() not in map(str.lower, issue_ids):
                raise BadInput(f"the policy accepts an {unknown('known issue', entry.issue, issue_ids)}")

    def is_notable(self, before: float, after: float) -> bool:
        short, long = sorted((before, after))
        return long - short > self.notable_seconds and long > short * self.notable_factor
