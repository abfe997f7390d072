"""Where the attempts of one scenario on two builds disagree."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from drainproof.diff.attempt import Attempt
from drainproof.diff.fact import Fact, Steps, alike, unmatched
from drainproof.judging.known_issues import KnownIssue
from drainproof.support.luck import Rate, chance

_HABIT = 4  # attempts in which only one build shows a known issue, whatever the versions say


class Shift(NamedTuple):
    """What a difference comes to, without what is particular to its scenario."""

    about: str
    how: str  # such as `higher`; empty if `gone` and `new` say it
    gone: Steps = ()
    new: Steps = ()


@dataclass(frozen=True)
class Difference:
    """All the baseline's attempts agree on a point, and some of the candidate's say otherwise."""

    scenario: str
    shift: Shift
    before: Sequence[Fact]
    after: Sequence[Fact]
    agreeing: int  # the baseline's attempts
    differing: Rate  # the candidate's
    steady: bool
    issues: frozenset[str]  # the known issues that one side shows, and that can have caused it

    @property
    def always(self) -> bool:
        return self.differing.shown == self.differing.attempts

    @property
    def attempts(self) -> int:
        return min(self.agreeing, self.differing.attempts)

    @property
    def chance(self) -> float:
        return chance(Rate(0, self.agreeing), self.differing)


def between(
    baseline: Sequence[Attempt], candidate: Sequence[Attempt], issues: Mapping[str, KnownIssue]
) -> Iterator[Difference]:
    baseline, candidate = _like_with_like(baseline, candidate)
    for key in dict.fromkeys(key for attempt in baseline for key in attempt.facts):
        old, new = ([a for a in side if key in a.facts] for side in (baseline, candidate))
        said = [attempt.facts[key] for attempt in old]
        odd = [attempt for attempt in new if not any(alike(attempt.facts[key], facts) for facts in said)]
        if not odd or not _agree(said):
            continue
        before = min(said, key=lambda facts: sum(fact.growing for fact in facts))
        shifts = [_shift(before, attempt.facts[key]) for attempt in odd]
        ((shift, _),) = Counter(shifts).most_common(1)
        after = odd[shifts.index(shift)].facts[key]
        one_sided = _shown_in(old) ^ _shown_in(odd)
        due = min(len(old), len(odd)) >= _HABIT or any(_is_due(issues[i], old[0], odd[0]) for i in one_sided)
        owed = {i for i in one_sided for a in (*old, *odd) if any(a.may_owe(i, f) for f in a.facts[key])}
        steady = all(fact.steady for attempt in (*old, *odd) for fact in attempt.facts[key])
        yield Difference(
            scenario=old[0].header.scenario,
            shift=shift,
            before=unmatched(before, after) or before,
            after=unmatched(after, before) or after,
            agreeing=len(old),
            differing=Rate(len(odd), len(new)),
            steady=steady and (due or not one_sided),
            issues=frozenset(owed if due else ()),
        )


def _agree(said: Sequence[Sequence[Fact]]) -> bool:
    """Waits never quite agree. It is enough that the candidate's are unlike them all."""
    return isinstance(said[0][0].value, float) or all(alike(*pair) for pair in combinations(said, 2))


def _shown_in(attempts: Sequence[Attempt]) -> set[str]:
    return {issue for attempt in attempts for issue in attempt.issues}


def _is_due(issue: KnownIssue, old: Attempt, new: Attempt) -> bool:
    """Whether it takes more than luck for only one of the two to show it."""
    versions_differ = issue.affects(old.header.nomad_version) != issue.affects(new.header.nomad_version)
    return versions_differ or (not issue.racy and issue.is_shown_by(old.header.scenario))


def _like_with_like(
    baseline: Sequence[Attempt], candidate: Sequence[Attempt]
) -> tuple[Sequence[Attempt], Sequence[Attempt]]:
    """The attempts that met the same known issues, if both sides have such. A race then hides nothing."""
    old, new = (Counter(a.issues for a in side if a.comparable) for side in (baseline, candidate))
    for issues, _ in (old & new).most_common(1):
        return [a for a in baseline if a.issues == issues], [a for a in candidate if a.issues == issues]
    return baseline, candidate


def _shift(before: Sequence[Fact], after: Sequence[Fact]) -> Shift:
    about, lost, found = before[0].about, unmatched(before, after), unmatched(after, before)
    old, new = ([fact.value for fact in facts] for facts in (lost or before, found or after))
    if not isinstance(old[0], tuple):
        words = ("longer", "shorter") if isinstance(old[0], float) else ("higher", "lower")
        return Shift(about, words[max(new) <= max(old) and min(new) <= min(old)])  # type: ignore[operator]
    were, are = (
        dict.fromkeys(step for value in values if isinstance(value, tuple) for step in value)
        for values in (old, new)
    )
    gone, added = tuple(s for s in were if s not in are), tuple(s for s in are if s not in were)
    return Shift(about, "", gone, added) if gone or added else Shift(about, "in another order, or repeated")
