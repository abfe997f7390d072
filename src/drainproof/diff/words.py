"""A change in plain sentences."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from drainproof.diff.changes import Change
from drainproof.diff.difference import Shift
from drainproof.diff.fact import Fact

_MAX_STEPS = 6
_MAX_LENGTH = 300


def sentence(shift: Shift) -> str:
    gone, new = _quoted(shift.gone), _quoted(shift.new)
    if shift.how:
        return f"{shift.about}: it is now {shift.how}."
    if gone and new:
        return f"{shift.about}: {gone} {'has' if len(shift.gone) == 1 else 'have'} become {new}."
    verb = "is" if len(shift.gone or shift.new) == 1 else "are"
    return f"{shift.about}: {gone or new} {verb} {'gone' if gone else 'new'}."


def describe(change: Change) -> str:
    """Its sentence, and the scenario that shows it best."""
    best, others = change.differences[0], len(change.scenarios) - 1
    where = best.scenario + (f" and {others} more" if others else "")
    subject, was, now = best.before[0].of, _values(best.before), _values(best.after)
    told = sentence(change.shift)
    repeats = (was in told and now in told) or len(was + now) > _MAX_LENGTH
    detail = f"It concerns {subject}" if repeats else f"For {subject}, it was {was}, and is now {now}"
    if best.agreeing > 1 or best.differing.attempts > 1:
        detail += f" ({best.differing} attempts, against none of {best.agreeing})"
    return f"{told}\nSeen in {where}.\n{detail}."


def by_issue(changes: Iterable[Change]) -> dict[tuple[str, ...], list[Change]]:
    """Those that known issues explain, by the ids of the issues."""
    found = defaultdict(list)
    for change in changes:
        if change.issues:
            found[tuple(sorted(change.issues))].append(change)
    return dict(sorted(found.items()))


def _quoted(steps: Sequence[str], joint: str = ", ") -> str:
    more = [f"{len(steps) - _MAX_STEPS} more"] if len(steps) > _MAX_STEPS else []
    return joint.join([f"“{step[:_MAX_LENGTH]}”" for step in steps[:_MAX_STEPS]] + more)


def _values(facts: Sequence[Fact]) -> str:
    def value(fact: Fact) -> str:
        if isinstance(fact.value, tuple):
            return _quoted(fact.value) or "nothing"
        return f"{fact.value:.1f} s" if isinstance(fact.value, float) else str(fact.value)

    return " or ".join(dict.fromkeys(map(value, facts)))
