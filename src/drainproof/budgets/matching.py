"""Which budget is a group's.

The most exact one wins: `namespace/id`, then `id`, then the job's own `meta`, then a pattern. At each of
those, one that names the group beats a pattern of groups, which beats none. Of equals, the
strictest wins.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from drainproof.budgets import entries
from drainproof.budgets.budget import Budget
from drainproof.budgets.entries import Accepted, Entry
from drainproof.errors import BadInput
from drainproof.history.names import is_named, job_name
from drainproof.history.records import JobKey
from drainproof.support import userfiles

_PATTERN, _META, _ID, _FULL_NAME = range(4)


@dataclass(frozen=True)
class Budgets:
    file: entries.File = entries.File()  # noqa: RUF009 (it is frozen)
    path: Path | None = None
    max_outage: float = 0.0  # for a group with no budget

    @classmethod
    def load(cls, path: Path | None, max_outage: float = 0.0) -> "Budgets":
        file = userfiles.load_yaml(path, entries.File, newest=entries.VERSION) if path else entries.File()
        return cls(file, path, max_outage)

    def check(self, groups: Iterable[tuple[JobKey, str]]) -> None:
        """Refuses budgets that match none of these, which are the groups of all service and system jobs."""
        known = list(groups)
        idle = [entry for entry in self.file.budgets if not any(_matches(entry, *each) for each in known)]
        if idle:
            raise BadInput(
                f"{self.path}: no group of a service or system job matches the budget for "
                f"{'; or for '.join(map(str, idle))}. Correct it, or remove it"
            )

    def of(self, job: JobKey, group: str, count: int, meta: Mapping[str, str] | None = None) -> Budget:
        """`meta` is as `entries.stated_in` gives it. A system job's `count` is that of its nodes."""
        if stated := self.stated(job, group, count, meta):
            return stated
        accepted = self.accepted(job, group)
        if accepted and accepted.outage > self.max_outage:
            return Budget(max_outage=accepted.outage, source=f"accepted in {self.path}")
        return Budget(max_outage=self.max_outage, source="--max-outage" if self.max_outage else "")

    def stated(self, job: JobKey, group: str, count: int, meta: Mapping[str, str] | None) -> Budget | None:
        """What someone wrote for it. No accepted finding loosens that."""
        if not (ranked := list(self._candidates(job, group, count, meta))):
            return None
        best = max(rank for rank, _ in ranked)
        equals = [budget for rank, budget in ranked if rank == best]
        return max(equals, key=lambda budget: (budget.min_available, -budget.max_outage))

    def accepts(self, job: JobKey, group: str, finding: str) -> bool:
        return bool((entry := self.accepted(job, group)) and entry.has(finding))

    def accepted(self, job: JobKey, group: str) -> Accepted | None:
        return self._accepted.get((lasting(job), group))

    @cached_property
    def _accepted(self) -> dict[tuple[JobKey, str], Accepted]:
        return {each.key: each for each in self.file.accepted}

    def _candidates(
        self, job: JobKey, group: str, count: int, meta: Mapping[str, str] | None
    ) -> Iterator[tuple[tuple[int, int], Budget]]:
        for entry in self.file.budgets:
            if _matches(entry, job, group):
                of_job = {job[1]: _ID, "/".join(job): _FULL_NAME}.get(entry.job, _PATTERN)
                of_group = (entry.group != "*") + (entry.group == group)
                yield (of_job, of_group), entry.for_count(count, f"{entry} in {self.path}")
        if meta:
            try:
                yield (_META, 0), entries.from_meta(meta).for_count(count, "in its meta")
            except BadInput as error:
                raise BadInput(f"the budget in the meta of {job_name(job)}.{group}: {error}") from None


def lasting(job: JobKey) -> JobKey:
    """Each run of a periodic or parameterized job has an id of its own. nomad/structs: DispatchedID"""
    return job[0], re.sub(r"/(periodic|dispatch)-\d+.*", "", job[1])


def _matches(entry: Entry, job: JobKey, group: str) -> bool:
    return is_named(job, entry.job) and (entry.group == group or fnmatchcase(group, entry.group))
