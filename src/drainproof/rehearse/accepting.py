"""Today's findings, as entries that accept them. The same jobs give the same entries."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from drainproof.budgets.entries import Accepted
from drainproof.budgets.matching import lasting
from drainproof.history.records import JobKey
from drainproof.rehearse.findings import NOT_MODELLED
from drainproof.rehearse.rows import Row
from drainproof.support.durations import seconds

# Few and far apart, so that an outage seldom falls on either side of one from run to run.
_BOUNDS = ("10s", "20s", "40s", "1m", "2m", "4m", "7m", "15m", "30m", "1h", "2h", "4h", "8h", "24h")


def entries_for(
    likely: Sequence[Row], slowest: Sequence[Row], doubted: Iterable[JobKey | None], old: Sequence[Accepted]
) -> list[Accepted]:
    """What is `old` stays, unless its group was met."""
    met, met_likely = _by_group([*likely, *slowest]), _by_group(likely)
    entries, unsure = {entry.key: entry for entry in old}, {lasting(job) for job in doubted if job}
    for (job, group), its in sorted(met.items()):
        entry = Accepted(namespace=job[0], job=job[1], group=group, findings=())
        before = entries.get((job, group), entry)
        names = {f.name for row in its for f in row.counted if not row.breaks_a_stated_budget(f)}
        found = tuple(sorted({*names, *([NOT_MODELLED] if job in unsure else [])}))
        if "outage" in found:
            most = _bound(its, before.max_outage)
            usual = _bound(met_likely[job, group], before.likely_outage)
            entry = replace(entry, max_outage=most, likely_outage=usual if usual != most else None)
        entries[job, group] = replace(entry, findings=found)
    return [entry for entry in entries.values() if entry.findings]


def by_likely_guesses(entry: Accepted) -> Accepted:
    """Room for the slowest guess must not hide that the likely one has got worse."""
    return replace(entry, max_outage=entry.likely_outage or entry.max_outage)


def _by_group(rows: Iterable[Row]) -> dict[tuple[JobKey, str], list[Row]]:
    met: dict[tuple[JobKey, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row.touched:
            met[lasting(row.job), row.answer.group].append(row)
    return met


def _bound(rows: list[Row], before: str | None) -> str | None:
    """With room for a slower run. An earlier bound stays if it holds, and is not far too high."""
    longest = max((math.inf if row.may_stay_down else row.answer.outage_seconds for row in rows), default=0)
    if not longest:
        return "0s"
    bound = next((bound for bound in _BOUNDS if seconds(bound) >= 1.2 * longest + 3), None)
    if before and bound and 1.1 * longest + 1 <= seconds(before) <= 2.2 * seconds(bound):
        return before
    return bound
