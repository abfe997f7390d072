"""Gathers the differences of all scenarios into changes, and tells a change from luck."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

from drainproof.diff import difference
from drainproof.diff.attempt import Attempt
from drainproof.diff.difference import Difference, Shift
from drainproof.diff.fact import Fact
from drainproof.judging.known_issues import KnownIssue

# A whole suite has tens of thousands of facts, of which a few hundred vary by themselves. For one of those,
# it takes 8 attempts on each side. A steady fact that changes only now and then takes up to 16.
_CONVINCING = 1e-4
_CONVINCING_IF_STEADY = 0.002

Attempts = Mapping[str, Sequence[Attempt]]  # by scenario


@dataclass(frozen=True)
class Change:
    shift: Shift
    issues: frozenset[str]  # the known issues whose coming or going explains it
    differences: Sequence[Difference]  # the most telling first
    sweeping: bool  # wherever the baseline says the one thing, the candidate says the other

    @property
    def id(self) -> str:
        """The same in every run, and for any two builds."""
        return hashlib.sha256(repr(tuple(self.shift)).encode()).hexdigest()[:8]

    @property
    def scenarios(self) -> list[str]:
        return list(dict.fromkeys(found.scenario for found in self.differences))

    def is_confirmed(self, attempts: int) -> bool:
        """Whether one scenario rules out luck. A steady fact has to differ in so many attempts."""
        return any(_rules_out_luck(found, attempts) for found in self.differences)

    @property
    def is_shown(self) -> bool:
        """By the attempts at hand, however few. Many scenarios can make up for many attempts."""
        chances = {found.scenario: found.chance for found in self.differences if found.always}
        return self.is_confirmed(1) or (self.sweeping and prod(chances.values()) < _CONVINCING)


def _rules_out_luck(found: Difference, attempts: int) -> bool:
    if found.steady:
        return (found.always and found.attempts >= attempts) or found.chance < _CONVINCING_IF_STEADY
    return found.always and found.chance < _CONVINCING


def by_scenario(attempts: Iterable[Attempt]) -> Attempts:
    found = defaultdict(list)
    for attempt in attempts:
        found[attempt.header.scenario].append(attempt)
    return dict(found)


def find(baseline: Attempts, candidate: Attempts, issues: Sequence[KnownIssue]) -> list[Change]:
    """Every difference, even if it may be luck. Those of the most scenarios come first."""
    named, common = {issue.id: issue for issue in issues}, sorted(baseline.keys() & candidate.keys())
    groups: dict[tuple[Shift, bool], list[Difference]] = defaultdict(list)
    for scenario in common:
        for found in difference.between(baseline[scenario], candidate[scenario], named):
            if found.always or found.steady:
                groups[found.shift, bool(found.issues)].append(found)
    old, new = (_said(a for scenario in common for a in side[scenario]) for side in (baseline, candidate))
    changes = [
        Change(shift, _blamed(found), sorted(found, key=_weakness), _is_sweeping(shift, old, new))
        for (shift, _), found in groups.items()
    ]
    # What also happens without a known issue is not that issue's doing.
    unexplained = {change.shift for change in changes if change.is_shown and not change.issues}
    kept = (change for change in changes if not (change.issues and change.shift in unexplained))
    return sorted(kept, key=lambda change: (-len(change.scenarios), change.shift))


def _blamed(differences: Sequence[Difference]) -> frozenset[str]:
    """The known issues that can explain them all, or else those that explain any."""
    first, *others = (found.issues for found in differences)
    return first.intersection(*others) or first.union(*others)


def _weakness(found: Difference) -> tuple[bool, bool, float]:
    return not found.always, not found.steady, found.chance


def _said(attempts: Iterable[Attempt]) -> set[tuple[str, str]]:
    """Each point with each of the words that it ever has."""
    facts: Iterable[Fact] = (
        fact for attempt in attempts for found in attempt.facts.values() for fact in found
    )
    return {(fact.about, step) for fact in facts if isinstance(fact.value, tuple) for step in fact.value}


def _is_sweeping(shift: Shift, old: set[tuple[str, str]], new: set[tuple[str, str]]) -> bool:
    """Never of waits and counts, which a busy machine can move everywhere at once."""
    kept = [step for step in shift.gone if (shift.about, step) in new]
    had = [step for step in shift.new if (shift.about, step) in old]
    return not (shift.how or kept or had)
