"""Finds the first bad one in a row of builds, and how sure that is. It reads results, never a cluster."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import prod
from typing import Literal, NamedTuple

from drainproof.errors import Inconclusive
from drainproof.judging.results import Result, Run

Grade = Literal["good", "bad", "unknown"]

FIRST_ATTEMPTS = 5  # on the bad end, to learn how often the bug shows
MOST_ATTEMPTS = 60
_DOUBT = 0.02  # that a bad build passes all of its attempts


class Tally(NamedTuple):
    bad: int = 0
    good: int = 0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.bad + other.bad, self.good + other.good)

    def __str__(self) -> str:
        return f"bad in {self.bad} of {self.bad + self.good} attempt(s)"


def answer(results: list[Result], hunted: Collection[str]) -> Grade:
    """With `hunted`, only those known issues are bad, and any other failure leaves the question open."""
    failed = [result.judgement for result in results if result.judgement.outcome == "failed"]
    if any(not hunted or not set(hunted).isdisjoint(judgement.known_issues) for judgement in failed):
        return "bad"
    outcomes = {result.judgement.outcome for result in results} - {"skipped"}
    # A scenario that another issue has cut short may never have got as far as the one that is hunted.
    hidden = hunted and all(result.judgement.cut_short for result in results)
    return "good" if outcomes and outcomes <= {"passed", "known"} and not hidden else "unknown"


def tally(run: Run, hunted: Collection[str]) -> Tally:
    attempts: dict[int, list[Result]] = defaultdict(list)
    for result in run.results:
        attempts[result.attempt].append(result)
    answers = [answer(results, hunted) for results in attempts.values()]
    return Tally(answers.count("bad"), answers.count("good"))


def chance_to_miss(on_bad_builds: Tally, attempts: int) -> float:
    """That a bad build passes so many, when its rate is known only from these (Laplace's rule)."""
    bad, good = on_bad_builds
    return prod((good + 1 + n) / (bad + good + 2 + n) for n in range(attempts))


def attempts_needed(on_bad_builds: Tally) -> int:
    enough = (n for n in range(1, MOST_ATTEMPTS) if chance_to_miss(on_bad_builds, n) <= _DOUBT)
    return next(enough, MOST_ATTEMPTS)


@dataclass(frozen=True)
class Boundary:
    last_good: int
    first_bad: int  # any builds between the two gave no answer
    on_bad_builds: Tally
    clean_attempts: int  # of the last good one

    @property
    def confidence(self) -> float:
        return 1 - chance_to_miss(self.on_bad_builds, self.clean_attempts)


def search(count: int, try_build: Callable[[int, int], Tally]) -> Boundary:
    """Build 0 is to be good, and the last one bad. `try_build(position, attempts)` runs one."""
    seen = try_build(count - 1, FIRST_ATTEMPTS)
    if seen.good and not seen.bad:
        seen = seen.plus(try_build(count - 1, 4 * FIRST_ATTEMPTS))
    if not seen.bad:
        raise Inconclusive(f"the bad build was {seen}, so there is nothing to look for")
    start = try_build(0, attempts_needed(seen))
    if start.bad or not start.good:
        raise Inconclusive(f"the good build was {start}, so there is no change to find")

    good, bad, clean, untried = 0, count - 1, start.good, list(range(1, count - 1))
    while untried := [position for position in untried if good < position < bad]:
        position = untried.pop(len(untried) // 2)
        found = try_build(position, attempts_needed(seen))
        if found.bad:
            bad, seen = position, seen.plus(found)
        elif found.good:
            good, clean = position, found.good
    return Boundary(good, bad, seen, clean)
