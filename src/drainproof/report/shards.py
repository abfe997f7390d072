"""Whether the shards of a merged run make up a whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from drainproof.judging.results import Run, Shard
from drainproof.report.calendar import Calendar

# Each such problem starts with this. They are found anew at each merge, as the rest may have come since.
PREFIX = "shard"

_MAX_NAMED = 12


def checked(run: Run) -> Run:
    """`run` with a problem for each gap, such as `shard 2 of 3 is missing for Nomad 1.11.3`."""
    others = [problem for problem in run.problems if not problem.startswith(PREFIX)]
    return replace(run, problems=tuple(dict.fromkeys([*others, *_gaps(run)])))


def sets(shards: Iterable[Shard]) -> list[list[Shard]]:
    """Those that belong together: one split of one selection, run on the same builds in the same way."""
    found = defaultdict(list)
    for shard in shards:
        builds = tuple(build.sha256 for build in shard.builds)
        found[shard.settings, builds, shard.upgrade_from, shard.rules].append(shard)
    return list(found.values())


def _gaps(run: Run) -> Iterator[str]:
    calendar, groups = Calendar(shard.started_at for shard in run.shards), sets(run.shards)
    strays = {shard.index for group in groups if _missing(group) for shard in group}
    for group in groups:
        nights = defaultdict(list)
        again = len({shard.index for shard in group}) < len(group)  # then one night does not mend another
        for shard in group:
            nights[calendar.night_of(shard.started_at) if again else ""].append(shard)
        for night, shards in nights.items():
            first = shards[0]
            builds = ", ".join(f"{build.version} ({build.sha256[:8]})" for build in first.builds)
            where = f"for Nomad {builds}" + (f" on {night}" if len(nights) > 1 else "")
            if missing := _missing(shards):
                hint = ": others are here, but of another build, selection, N or settings"
                yield f"{missing} {where}" + (hint if strays - {shard.index for shard in group} else "")
            for index in _cut_short(shards, run):
                yield f"{PREFIX} {index} of {first.count} was cut short {where}"


def _missing(shards: list[Shard]) -> str:
    count, present = shards[0].count, {shard.index for shard in shards}
    named = [str(n) for n in range(1, min(count, len(present) + _MAX_NAMED) + 1) if n not in present]
    if len(named) < 2:
        return "".join(f"{PREFIX} {index} of {count} is missing" for index in named)
    more = count - len(present) - len(named)
    return f"{PREFIX}s {', '.join(named)}{f' and {more} more' if more else ''} of {count} are missing"


def _cut_short(shards: list[Shard], run: Run) -> list[int]:
    planned = {
        shard.index: [(sha256, name) for sha256, names in shard.planned.items() for name in names]
        for shard in shards
    }
    ran = Counter((r.build.sha256, r.scenario) for r in run.results if r.ran and r.setup == shards[0].setup)
    lacking = Counter(test for tests in planned.values() for test in tests) - ran
    short = {shard.index for shard in shards if len(planned[shard.index]) < shard.size}
    return sorted(short | {index for index, tests in planned.items() if lacking.keys() & tests})
