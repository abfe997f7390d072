"""Makes a schedule as simple as it can be, in steps and in values, while it still shows the same finding."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.explore.edits import without
from drainproof.explore.schedule import Schedule
from drainproof.explore.step import Step

_PASSES = 2  # a candidate that fails once may have lost a race
_CUT, _CLUSTER = "", -1


class _Edit(NamedTuple):
    position: int  # in the schedule that was found, or _CLUSTER
    field: str = _CUT
    value: Any = None


_Edits = frozenset[_Edit]


def size(schedule: Schedule) -> tuple[int, int, float]:
    """Fewer steps are simpler; then fewer values that are not the default; then smaller numbers."""
    values = [value for step in schedule.steps for value in step.given().values()]
    values += [schedule.clients, *filter(None, (schedule.profile, schedule.plugin))]
    return len(schedule.steps), len(values), sum(v for v in values if isinstance(v, int | float))


class Simplifier:
    """Proposes candidates, and hears which showed the finding. Many may be under way at once.

    A candidate is a set of edits to the first schedule, so what succeeds apart can next be tried together.
    """

    def __init__(self, schedule: Schedule, hints: list[set[int]] | None = None) -> None:
        """Each of the `hints` is a set of steps that the finding probably does not need."""
        self._first = self.best = schedule
        self._accepted: _Edits = frozenset()
        self._successes: _Edits = frozenset()
        self._proposed: dict[Schedule, _Edits] = {}
        self._hints = hints or []
        self._ways = self._all_ways()
        self._idle_at: Schedule | None = None

    def propose(self) -> Schedule | None:
        """None if every way to simplify the best schedule so far has had its tries."""
        if self._idle_at not in (None, self.best):
            self._ways, self._idle_at = self._all_ways(), None
        together = self._apply(self._successes)
        if together and together not in self._proposed and size(together) < size(self.best):
            self._proposed[together] = self._successes
            return together
        for way in self._ways:
            edits = self._accepted | way
            if (candidate := self._apply(edits)) and size(candidate) < size(self.best):
                self._proposed[candidate] = edits
                return candidate
        self._idle_at = self.best
        return None

    def hear(self, schedule: Schedule, *, shown: bool) -> None:
        if (edits := self._proposed.get(schedule)) is None:
            return
        if shown:
            self._successes |= edits
            if size(schedule) < size(self.best):
                self.best, self._accepted = schedule, edits
        elif edits == self._successes:
            self._successes = self._accepted

    def _all_ways(self) -> Iterator[_Edits]:
        """The boldest first."""
        steps, everything = self._first.steps, range(len(self._first.steps))
        on_nodes = [
            {n for n in everything if steps[n].node == node} for node in {s.node for s in steps} if node
        ]
        cuts = [*self._hints, set(everything[-2:]), *on_nodes, *({n} for n in reversed(everything))]
        plain = [
            [_Edit(n, name, step.defaults()[name]) for name in _given(step)] for n, step in enumerate(steps)
        ]
        for _ in range(_PASSES):
            yield from (frozenset(map(_Edit, cut)) for cut in cuts)
            yield from (frozenset(e for e in edits if e.field not in _NEEDED) for edits in plain)
            yield from (frozenset([_Edit(_CLUSTER, name)]) for name in ("profile", "plugin"))
            yield from (frozenset([_Edit(_CLUSTER, "clients", n)]) for n in range(1, self._first.clients))
            yield from (frozenset([edit]) for edits in plain for edit in edits)
            for position, step in enumerate(steps):
                for name in _given(step):
                    yield from (frozenset([_Edit(position, name, v)]) for v in _smaller(getattr(step, name)))

    def _apply(self, edits: _Edits) -> Schedule | None:
        """None if what is left has no drain, or is no schedule."""
        changes: dict[int, dict[str, Any]] = {}
        for edit in sorted(edits, key=lambda e: -e.value if isinstance(e.value, int | float) else 1):
            changes.setdefault(edit.position, {})[edit.field] = edit.value  # the smallest comes last
        cut = {position for position, change in changes.items() if change.pop(_CUT, True) is None}
        try:
            steps = without((_changed(s, changes.get(n, {})) for n, s in enumerate(self._first.steps)), cut)
            cluster = changes.get(_CLUSTER, {})
            drains = any(step.drains for step in steps)
            return replace(self._first, steps=tuple(steps), **cluster) if drains else None
        except BadInput:
            return None


# What a step most often cannot do without, so these are tried only one at a time.
_NEEDED = ("node", "type", "volume", "stop_seconds", "seconds", "when", "after")


def _given(step: Step) -> list[str]:
    return [name for name in step.given() if name not in ("do", "job", "of", step.aim)]


def _changed(step: Step, change: dict[str, Any]) -> Step:
    return replace(step, **change, **({"of": None} if "when" in change else {}))


def _smaller(value: object) -> list[float]:
    """Round numbers below it, the smallest first."""
    if isinstance(value, bool) or not isinstance(value, int | float) or value > 60:
        return []
    return [number for number in (1, 2, 4) if number < value]
