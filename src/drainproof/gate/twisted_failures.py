"""Whether a failure under a twist is the candidate's doing.

Each gate draws other pairs of scenario and twist, so it can meet an old bug that nobody has met before.
Only a sighting on the baseline shows that: no number of passes excuses a failure.
"""

from collections.abc import Sequence
from typing import NamedTuple

from drainproof.gate import rates
from drainproof.judging.results import Result, judged
from drainproof.support.luck import Rate

MOST_PURSUED = 6  # a build with more such failures is broken, and further attempts would only take time


class Failures(NamedTuple):
    """The attempts at one pair, on the baseline and on the candidate."""

    before: Sequence[Result]
    after: Sequence[Result]

    @property
    def are_shared(self) -> bool:
        """The baseline fails in each of the candidate's ways, and not clearly less often."""
        alike = _ways(self.after) <= _ways(self.before)
        return alike and not rates.is_worse(rate(self.before), rate(self.after), racy=True)

    def are_open(self, attempts: int) -> bool:
        """Whether so many attempts on each build could change that."""
        before, after = rate(self.before), rate(self.after)
        if self.are_shared:
            return rates.is_open(before, after, attempts)
        return not rates.is_worse(before, after, racy=True)


def rate(results: Sequence[Result]) -> Rate:
    return Rate(sum(result.judgement.outcome == "failed" for result in results), len(judged(results)))


def _ways(results: Sequence[Result]) -> set[tuple[str, str]]:
    """A check without a name is told from another by its line."""
    findings = (finding for result in results for finding in result.judgement.findings)
    return {(finding.signature, finding.location) for finding in findings if not finding.known_issue}
