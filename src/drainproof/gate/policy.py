"""What the gate requires. fixtures/gate.yaml is the default, and explains each key."""

import json
import re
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
    issue: str | None = None
    change: str | None = None
    reason: str

    def __post_init__(self) -> None:
        if (self.issue is None) == (self.change is None):
            raise BadInput("an entry of `accept` names either an `issue` or a `change`")
        if not self.reason.strip():
            raise BadInput(f"the `reason` for accepting {self.issue or self.change} is blank")
        if self.change is not None and not re.fullmatch(r"[0-9a-fA-F]{8}", self.change):
            raise BadInput(f"{self.change!r} is not the id of a change, which the gate prints in quotes")


def line_to_accept(kind: str, name: str) -> str:
    """With a blank reason, which is refused until someone has filled it in."""
    return (
        f'To accept it, add this under `accept:` in the policy: - {{{kind}: {json.dumps(name)}, reason: ""}}'
    )


class _File(Struct, frozen=True, kw_only=True):
    version: int = 1
    required: tuple[str, ...] | None = None
    optional: tuple[str, ...] | None = None
    may_skip: tuple[Excuse, ...] | None = None
    accept: tuple[Acceptance, ...] | None = None
    notable_factor: float | None = None
    notable_seconds: float | None = None
    twist_share: float | None = None

    def __post_init__(self) -> None:
        if self.twist_share is not None and not 0 <= self.twist_share <= 1:
            raise BadInput(f"`twist_share` must be from 0 to 1, not {self.twist_share:g}")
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
    twist_share: float | None = None

    @classmethod
    def load(cls, path: Path | None = None) -> "Policy":
        layers = [asdict(userfiles.load_yaml(file, _File)) for file in (DEFAULT, path) if file]
        return cls(**{key: value for layer in layers for key, value in layer.items() if value is not None})

    def excuses(self, result: Result) -> bool:
        """Whether the gate can do without a verdict of this scenario."""
        name, judgement = result.scenario, result.judgement
        if result.core:
            return False
        if result.twist:  # the gate looks at how many of those had no verdict, and on which build
            return result.ran
        if any(covers(p, name) for p in self.optional) or not any(covers(p, name) for p in self.required):
            return True
        return judgement.outcome == "skipped" and any(
            covers(excuse.scenario, name) and fnmatchcase(judgement.reason.lower(), excuse.reason.lower())
            for excuse in self.may_skip
        )

    def reason_to_accept(self, name: str) -> str | None:
        """By the id of a known issue or of a change."""
        entries = (entry for entry in self.accept if str(entry.issue or entry.change).lower() == name.lower())
        return next((entry.reason for entry in entries), None)

    def check_names(self, issue_ids: Collection[str]) -> None:
        for entry in self.accept:
            if entry.issue is not None and entry.issue.lower() not in map(str.lower, issue_ids):
                raise BadInput(f"the policy accepts an {unknown('known issue', entry.issue, issue_ids)}")

    def is_notable(self, before: float, after: float) -> bool:
        short, long = sorted((before, after))
        return long - short > self.notable_seconds and long > short * self.notable_factor
