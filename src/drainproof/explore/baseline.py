"""Tells a regression from what an earlier build does too, by playing a finding's schedules on both."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from drainproof.explore.discoveries import Discoveries, Discovery
from drainproof.explore.runner import Attempt, Runner
from drainproof.explore.schedule import Schedule
from drainproof.gate import rates
from drainproof.judging.findings import Key
from drainproof.support.builds import Build
from drainproof.support.luck import Rate

LIMIT = 600.0  # seconds for all findings. What is unsettled by then is undecided
_ROUND, _FOR_A_RATE = rates.ROUNDS  # runs on each build
_MOST = 60  # for the baseline to show it at all
_SCHEDULES = 3  # of a finding, besides its simplest, since one symptom may have an old cause and a new one


def compare(runner: Runner, baseline: Build, found: Discoveries) -> Iterator[Discovery]:
    """A finding stays new only if the baseline shows it much less often. Yields those met on the way."""
    tally = _Tally(found)
    with closing(runner.run(tally.next_to_play, LIMIT, beside=baseline)) as attempts:
        for attempt in attempts:
            if not attempt.on_baseline:
                yield from (discovery for discovery in found.add(attempt) if discovery.sightings == 1)
            tally.hear(attempt)
    for discovery in found.new:
        before, after = tally.of(discovery, *_schedules(discovery))
        discovery.compared = f"its schedules showed it in {after} runs, and in {before} on the baseline"
        if not tally.is_worse(discovery):
            is_old = before.shown and not tally.unsettled(discovery)
            found.file_as("old" if is_old else "undecided", discovery)


def _schedules(discovery: Discovery) -> list[Schedule]:
    return [*dict.fromkeys([discovery.schedule, *discovery.schedules[:_SCHEDULES]])]


class _Tally:
    def __init__(self, found: Discoveries) -> None:
        self._found = found
        self._started = Counter[Schedule]()
        self._played = Counter[tuple[Schedule, bool]]()
        self._shown = Counter[tuple[Schedule, bool, Key]]()

    def hear(self, attempt: Attempt) -> None:
        self._played[attempt.schedule, attempt.on_baseline] += 1
        self._shown.update((attempt.schedule, attempt.on_baseline, key) for key in attempt.findings)

    def of(self, discovery: Discovery, *schedules: Schedule) -> tuple[Rate, Rate]:
        """On the baseline, and on the build under test."""

        def rate(on_baseline: bool) -> Rate:
            shown = sum(self._shown[schedule, on_baseline, discovery.finding.key] for schedule in schedules)
            return Rate(shown, sum(self._played[schedule, on_baseline] for schedule in schedules))

        return rate(True), rate(False)

    def is_worse(self, discovery: Discovery) -> bool:
        schedules = _schedules(discovery)
        each = (self.of(discovery, schedule) for schedule in schedules)
        return any(rates.is_worse(*both, racy=True) for both in (self.of(discovery, *schedules), *each))

    def unsettled(self, discovery: Discovery) -> list[Schedule]:
        """Those that need more runs before the finding can be called old."""
        schedules = _schedules(discovery)
        before, after = self.of(discovery, *schedules)
        if not before.shown:
            return schedules if sum(self._started[schedule] for schedule in schedules) < _MOST else []
        if rates.is_open(before, after, _FOR_A_RATE):
            return schedules
        return [schedule for schedule in schedules if _is_open(*self.of(discovery, schedule))]

    def next_to_play(self) -> Schedule | None:
        doubtful = (discovery for discovery in self._found.new if not self.is_worse(discovery))
        due = [s for discovery in doubtful for s in self.unsettled(discovery) if self._has_room(s)]
        if schedule := min(due, key=self._started.__getitem__, default=None):
            self._started[schedule] += 1
        return schedule

    def _has_room(self, schedule: Schedule) -> bool:
        """It is played in rounds, since each may settle the matter."""
        finished = min(self._played[schedule, True], self._played[schedule, False])
        return self._started[schedule] < min(finished - finished % _ROUND + _ROUND, _MOST)


def _is_open(before: Rate, after: Rate) -> bool:
    return min(before.attempts, after.attempts) < _ROUND or rates.is_open(before, after, _FOR_A_RATE)
