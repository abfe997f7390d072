"""The gate's use of `diff`: what the candidate changes, and which scenarios could tell that from luck."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from drainproof.diff import changes
from drainproof.diff.attempt import Attempt
from drainproof.diff.changes import Change
from drainproof.diff.difference import Difference
from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.judging.judge import Judge
from drainproof.judging.results import Result

# The attempts on each side after each round. Luck mostly gives out at the second.
_ROUNDS = (2, 4, 8, 16)
_FOR_A_STEADY_FACT = 4
# So many scenarios get another attempt for one change, and so many a third.
_AT_FIRST, _LATER = 12, 2


class Comparison:
    """Reads each history once. `folder` is the one from which the results name theirs."""

    def __init__(self, judge: Judge, folder: Path) -> None:
        self._judge, self._folder = judge, folder
        self._attempts: dict[Path, Attempt | None] = {}
        self.problems: list[str] = []

    def changes(self, baseline: Sequence[Result], candidate: Sequence[Result]) -> list[Change]:
        """A failure and a required scenario without a verdict are reported as such, so they are left out."""
        old = self._load(r for r in baseline if r.judgement.outcome in ("passed", "known"))
        new = self._load(
            r
            for r in candidate
            if r.judgement.outcome in ("passed", "known")
            or (r.twist and r.judgement.outcome == "inconclusive")
        )
        return changes.find(changes.by_scenario(old), changes.by_scenario(new), self._judge.known_issues)

    def _load(self, results: Iterable[Result]) -> Iterator[Attempt]:
        for path in (self._folder / result.folder / file.NAME for result in results if result.folder):
            if (path := path.resolve()) not in self._attempts:
                try:
                    self._attempts[path] = Attempt.load(path, self._judge)
                except BadInput as error:
                    self._attempts[path] = None
                    self.problems.append(f"a history could not be compared: {error}")
            if attempt := self._attempts[path]:
                yield attempt


def is_proven(change: Change) -> bool:
    """What a known issue explains blocks nothing, so it needs no more than `diff` asks."""
    return change.is_shown if change.issues else change.is_confirmed(_FOR_A_STEADY_FACT)


def further_attempts(unproven: Iterable[Change], tried: dict[str, int]) -> dict[str, int]:
    """How many attempts each scenario should have next. One scenario that proves a change is enough."""
    wanted: dict[str, int] = {}
    for change in unproven:
        hopeful = [d for d in change.differences if _may_prove(d) and tried[d.scenario] < _ROUNDS[-1]]
        hopeful.sort(key=lambda d: (not d.always, not d.steady, -tried[d.scenario], d.scenario not in wanted))
        promising = any(d.steady or tried[d.scenario] > 1 for d in hopeful[:1])
        for scenario in [*dict.fromkeys(d.scenario for d in hopeful)][: _LATER if promising else _AT_FIRST]:
            least = _FOR_A_STEADY_FACT if hopeful[0].steady else 0
            attempts = next(n for n in _ROUNDS if n > tried[scenario] and n >= least)
            wanted[scenario] = max(attempts, wanted.get(scenario, 0))
    return wanted


def _may_prove(found: Difference) -> bool:
    return found.always or 3 * found.differing.shown > found.differing.attempts
