"""Budgets as people write them: in a budgets file, or in a job's `meta`."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import ClassVar

from msgspec import Struct

from drainproof.budgets.budget import Budget
from drainproof.errors import BadInput, unknown
from drainproof.history.names import job_name
from drainproof.history.records import JobKey
from drainproof.support import durations

VERSION = 1

_KEYS = ("min_available", "max_outage")
_PREFIX = "drainproof_"


class Limits(Struct, frozen=True, kw_only=True):
    min_available: str | None = None  # a number, or a percentage of the group's count
    max_outage: str | None = None

    def __post_init__(self) -> None:
        if self.min_available is None and self.max_outage is None:
            raise BadInput("a budget needs `min_available` or `max_outage`")
        self.for_count(1, "")

    def for_count(self, count: int, source: str) -> Budget:
        least = 0 if self.min_available is None else _least(self.min_available, count)
        longest = math.inf if self.max_outage is None else durations.seconds(self.max_outage)
        return Budget(min_available=least, max_outage=longest, source=source, stated=True)


class Entry(Limits, frozen=True, kw_only=True):
    NEVER_BLANK: ClassVar = ("group",)

    job: str  # an id, `namespace/id`, or a pattern of either
    group: str = "*"

    def __post_init__(self) -> None:
        if not self.job.strip():
            raise BadInput("a budget's `job` is blank")
        try:
            super().__post_init__()
        except BadInput as error:
            raise BadInput(f"{self}: {error}") from None

    def __str__(self) -> str:
        return f"job {self.job}" + (f", group {self.group}" if self.group != "*" else "")


class Accepted(Struct, frozen=True, kw_only=True):
    """What a rehearsal found of one group, which is named exactly."""

    namespace: str = "default"
    job: str
    group: str
    findings: tuple[str, ...]
    max_outage: str | None = None  # bounds the finding `outage`
    likely_outage: str | None = None  # bounds it by a rehearsal's likely guesses, if that is less

    def __post_init__(self) -> None:
        for bound in filter(None, [self.max_outage, self.likely_outage]):
            durations.seconds(bound)

    @property
    def key(self) -> tuple[JobKey, str]:
        return (self.namespace, self.job), self.group

    def has(self, finding: str) -> bool:
        return finding in map(str.lower, self.findings)

    @property
    def outage(self) -> float:
        if not self.has("outage"):
            return 0.0
        return math.inf if self.max_outage is None else durations.seconds(self.max_outage)


class File(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    budgets: tuple[Entry, ...] = ()
    accepted: tuple[Accepted, ...] = ()

    def __post_init__(self) -> None:
        for (job, group), times in Counter(entry.key for entry in self.accepted).items():
            if times > 1:
                raise BadInput(f"`accepted` has {job_name(job)}.{group} twice")


def stated_in(*metas: Mapping[str, str] | None) -> dict[str, str]:
    """All that is kept of a group's `meta`, or else of its job's: the keys that are meant as a budget."""
    for meta in metas:
        folded = {re.sub(r"[-.]", "_", key.lower()): value for key, value in (meta or {}).items()}
        if ours := {key: value for key, value in folded.items() if key in _KEYS or key.startswith(_PREFIX)}:
            return {key.removeprefix(_PREFIX): value for key, value in sorted(ours.items(), reverse=True)}
    return {}


def from_meta(stated: Mapping[str, str]) -> Limits:
    for key in stated.keys() - _KEYS:
        raise BadInput(unknown("key", key, _KEYS))
    return Limits(**stated)


def _least(text: str, count: int) -> int:
    """A percentage is rounded up."""
    if re.fullmatch(r"[0-9]{1,9}", text.strip()):
        return int(text)
    if (share := re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,9})?)\s*%", text.strip())) and float(share[1]) <= 100:
        return math.ceil(Fraction(share[1]) * count / 100)
    raise BadInput(f"min_available is {text!r}: give a whole number, or a percentage up to 100%")
