"""Whether two builds differ in how often they show an issue, or whether that is luck."""

from drainproof.support.luck import Rate, chance

# The attempts on each side after each round of gathering.
ROUNDS = (6, 20)
# A gate compares several racy scenarios, and looks twice at each. A build must still ship against itself.
_CONVINCING = 0.002
_UNREMARKABLE = 0.25


def is_worse(before: Rate, after: Rate, *, racy: bool) -> bool:
    """An issue that is not racy needs no statistics, as long as it behaves like that."""
    never_and_always = before.shown == 0 and after.shown == after.attempts
    return (never_and_always and not racy) or chance(before, after) < _CONVINCING


def is_open(before: Rate, after: Rate, attempts: int) -> bool:
    """Whether it is worth gathering up to so many attempts. One sighting never settles it."""
    fewest = min(before.attempts, after.attempts)
    if fewest >= attempts or after.shown * before.attempts <= before.shown * after.attempts:
        return False
    return fewest < ROUNDS[0] or _CONVINCING <= chance(before, after) < _UNREMARKABLE
