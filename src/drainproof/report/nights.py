"""What became of each scenario from night to night: its changes, its flakes and its drain time."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from drainproof.judging.results import Result, Run, judged
from drainproof.report import changes
from drainproof.report.calendar import Calendar
from drainproof.report.matrix import Cell, Column, Matrix, column_key

# A drain time has moved if it did so by both. Nomad's drainer works in steps of a second.
_NOTABLE_FACTOR, _NOTABLE_SECONDS = 1.25, 1.0
_ENDS = 3  # nights at each end whose drain times are compared

_Lineage = dict[str, Column]  # builds that took each other's place, by night


class Night(NamedTuple):
    """One scenario on one build in one night."""

    name: str
    cell: Cell

    @property
    def outcomes(self) -> list[str]:
        return [result.judgement.outcome for result in self.cell.results]

    @property
    def build(self) -> str:
        build = self.cell.column.build
        return build.version + (f" ({build.sha256[:8]})" if build.sha256 else "")

    @property
    def drain(self) -> float | None:
        times = [r.figures.drain for r in judged(self.cell.results) if r.figures.drain is not None]
        return median(times) if times else None


@dataclass
class Trend:
    """One scenario on one lineage of builds, over the nights on which it ran."""

    scenario: str
    label: str
    nights: list[Night]

    @cached_property
    def _stretches(self) -> list[changes.Stretch]:
        return changes.stretches([night.outcomes for night in self.nights])

    @cached_property
    def changes(self) -> list[str]:
        """Such as `passed to failed on 2026-03-04 with 1.11.3 (1a2b3c4d), after 1.11.2 (5e6f7a8b)`."""
        found = []
        for old, new in pairwise(self._stretches):
            before, night = self.nights[new.start - 1], self.nights[new.start]
            builds = "the same build as before" if before.build == night.build else f"after {before.build}"
            said = f"{old.outcome} to {new.outcome} on {night.name} with {night.build}, {builds}"
            sides = self.nights[: new.start], self.nights[new.start :]
            lone = any(sum(len(night.outcomes) for night in side) == 1 for side in sides)
            found.append(said + ("; that rests on one attempt, and may be a flake" if lone else ""))
        return found

    @cached_property
    def flakes(self) -> list[Night]:
        """The night of each attempt that did not have the outcome that was usual then."""
        starts, usual, found = dict(self._stretches), "", []
        for position, night in enumerate(self.nights):
            usual = starts.get(position, usual)
            found += [night for outcome in night.outcomes if outcome != usual]
        return found

    @property
    def outcome(self) -> str:
        """The usual one, of late."""
        return self._stretches[-1].outcome

    @property
    def flake_rate(self) -> str:
        attempts = sum(len(night.outcomes) for night in self.nights)
        rate = f"{len(self.flakes)} of {attempts}"
        if not self.flakes:
            return rate
        first = self.flakes[0]
        return f"{rate} ({100 * len(self.flakes) / attempts:.2g}%), first on {first.name} with {first.build}"

    @cached_property
    def drains(self) -> dict[str, float]:
        return {night.name: drain for night in self.nights if (drain := night.drain) is not None}

    @cached_property
    def _ends(self) -> tuple[float, float]:
        times = list(self.drains.values()) or [0]
        size = max(1, min(_ENDS, len(times) // 2))
        return median(times[:size]), median(times[-size:])

    @property
    def drift(self) -> str:
        """`slower`, `faster` or nothing."""
        short, long = sorted(self._ends)
        if long - short <= _NOTABLE_SECONDS or long <= short * _NOTABLE_FACTOR:
            return ""
        return "slower" if self._ends[1] == long else "faster"

    @property
    def drain_time(self) -> str:
        first, last = self._ends
        if len(self.drains) < 2:
            return f"{last:.1f} s on one night" if self.drains else "none"
        return f"{self.drift or 'steady'}, {first:.1f} to {last:.1f} s"

    @property
    def is_quiet(self) -> bool:
        return not (self.changes or self.flakes or self.drift)


class Nights:
    """The trends in a merged run, the most eventful first. There are none in a single night.

    for trend in Nights(merge(runs, folder)).trends:
        print(trend.scenario, trend.changes, trend.flake_rate, trend.drain_time)
    """

    def __init__(self, run: Run) -> None:
        ran = sorted((result for result in run.results if result.ran), key=_order)
        calendar = Calendar(result.started_at or run.started_at for result in ran)
        by_night: dict[str, list[Result]] = {name: [] for name in calendar.nights}
        for result in ran:
            by_night[calendar.night_of(result.started_at or run.started_at)].append(result)
        self.names = calendar.nights
        lineages = _lineages({name: Matrix(Run(results=r)).columns for name, r in by_night.items()})
        self.has_several_lineages = len(lineages) > 1
        trends = [trend for lineage in lineages for trend in _trends(lineage)] if len(self.names) > 1 else []
        self.trends = sorted(trends, key=lambda t: (not t.changes, not t.flakes, not t.drift, t.scenario))

    @property
    def headline(self) -> str:
        changed = len({trend.scenario for trend in self.trends if trend.changes})
        flaked = len({trend.scenario for trend in self.trends if trend.flakes})
        slower, faster = (
            len({t.scenario for t in self.trends if t.drift == d}) for d in ("slower", "faster")
        )
        counts = f"{changed} scenario(s) changed, {flaked} flaked, {slower} got slower and {faster} faster"
        return f"{len(self.names)} nights, {self.names[0]} to {self.names[-1]}: {counts}"


def _order(result: Result) -> tuple[object, ...]:
    return result.started_at, result.scenario, column_key(result), result.judgement.outcome


def _trends(lineage: _Lineage) -> list[Trend]:
    nights = defaultdict(list)
    for name, column in lineage.items():
        for scenario, cell in column.cells.items():
            nights[scenario].append(Night(name, cell))
    first, last = next(iter(lineage.values())), _latest(lineage)
    label = (f"{first.build.version} to " if first.build.version != last.build.version else "") + last.label
    return [Trend(scenario, label, found) for scenario, found in nights.items()]


def _latest(lineage: _Lineage) -> Column:
    return next(reversed(lineage.values()))


def _lineages(nights: dict[str, list[Column]]) -> list[_Lineage]:
    """Each build carries on from the most alike before it, but never from one that it has run beside."""
    beside = {
        (a.setup, a.build.version, a.build.sha256, b.build.version, b.build.sha256)
        for columns in nights.values()
        for a in columns
        for b in columns
        if a is not b and a.setup == b.setup
    }
    releases = sorted({column.build.release for columns in nights.values() for column in columns})

    def may_follow(column: Column, lineage: _Lineage) -> bool:
        new, old = column.build, _latest(lineage).build
        pair = column.setup, new.version, new.sha256, old.version, old.sha256
        return column.setup == _latest(lineage).setup and pair not in beside

    def distance(pair: tuple[Column, _Lineage]) -> tuple[int, ...]:
        new, old = pair[0].build, _latest(pair[1]).build
        apart = abs(releases.index(new.release) - releases.index(old.release))
        return new.sha256 != old.sha256, new.spec != old.spec, apart, -len(pair[1])

    lineages: list[_Lineage] = []
    for name, columns in nights.items():
        pairs = [
            (column, lineage) for column in columns for lineage in lineages if may_follow(column, lineage)
        ]
        unplaced = list(columns)
        for column, lineage in sorted(pairs, key=distance):
            if column in unplaced and name not in lineage:
                lineage[name] = column
                unplaced.remove(column)
        lineages += [{name: column} for column in unplaced]
    return lineages
