"""The two sides of a gate, from shards that other machines ran. Whatever does not fit becomes a doubt."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from drainproof.gate.decision import Side
from drainproof.gate.twisting import Twisting
from drainproof.judging.judge import Judge
from drainproof.judging.results import Run, Shard
from drainproof.report import shards
from drainproof.support.builds import Build


def sides(
    run: Run, new: Build, old: Build | None, start: Build | None, judge: Judge, asked: Twisting
) -> tuple[Side, Side | None]:
    """The candidate's and the baseline's part of the merged `run`. The candidate's has all the problems.

    `start` is the build on which upgrades were to start, and `judge` what was to judge the shards.
    """
    run = shards.checked(run)
    candidate, baseline = _side(run, new), _side(run, old) if old else None
    misfits = [*_strangers(run, [new, old] if old else [new]), *_judged_otherwise(run, judge)]
    if start and any(shard.upgrade_from != start.sha256 for shard in _shards_of(run, new)):
        misfits.append(f"of the candidate were run without --upgrade-from {start.spec}")
    for had in dict.fromkeys(map(Twisting.of, run.shards)):
        if not had.meets(asked):
            misfits.append(f"were not twisted as the gate asks. {had}")
    problems = (*run.problems, *(f"{shards.PREFIX}s {misfit}" for misfit in misfits))
    return Side(new.version, replace(candidate.run, problems=problems)), baseline


def _side(run: Run, build: Build) -> Side:
    results = [result for result in run.results if result.build.sha256 == build.sha256]
    return Side(build.version, replace(run, results=results, problems=()))


def _shards_of(run: Run, build: Build) -> list[Shard]:
    return [shard for shard in run.shards if any(other.sha256 == build.sha256 for other in shard.builds)]


def _strangers(run: Run, builds: Sequence[Build]) -> Iterator[str]:
    found = [*(result.build for result in run.results), *(b for shard in run.shards for b in shard.builds)]
    wanted = {build.sha256 for build in builds}
    for name in sorted({_name(build) for build in found if build.sha256 not in wanted}):
        yield f"of {name} are here, which is neither the candidate nor the baseline"
    for build in builds:
        if not _shards_of(run, build):
            yield f"of {_name(build)} were not found"
    splits = {shard.settings for shard in run.shards}
    setups = {result.setup for result in run.results}
    if len(splits) > 1 or len(setups) > 1 or any(len(shards.sets(_shards_of(run, b))) > 1 for b in builds):
        yield "of different runs are mixed: all must have the same N, selection, twists and settings"


def _judged_otherwise(run: Run, judge: Judge) -> Iterator[str]:
    if lacking := [rule.name for rule in judge.rules if any(rule.name not in s.rules for s in run.shards)]:
        yield f"were judged without the rule(s) {', '.join(lacking)}"
    named = {name for result in run.results for name in result.judgement.known_issues}
    if unknown := sorted(named - {issue.id for issue in judge.known_issues}):
        yield f"show known issue {', '.join(unknown)}: give the gate their --known-issues-file"


def _name(build: Build) -> str:
    return f"Nomad {build.version} ({build.sha256[:8]})"
