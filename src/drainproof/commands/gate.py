"""Says whether a build may ship. Other arguments, such as -k and --backend, go to `drainproof run`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

from msgspec.structs import replace

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput, Inconclusive
from drainproof.gate import sharded
from drainproof.gate.comparison import Comparison
from drainproof.gate.decision import (
    BACKGROUND,
    Ruling,
    Side,
    blocking_failures,
    contested,
    decide,
    further_attempts,
)
from drainproof.gate.policy import Policy
from drainproof.gate.twisting import Twisting
from drainproof.judging.judge import Judge
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.results import GateVerdict, Run, judged
from drainproof.nomad.builds import build
from drainproof.report import markdown
from drainproof.report.matrix import Matrix
from drainproof.report.merge import load, merge
from drainproof.report.page import Banner
from drainproof.report.publish import publish
from drainproof.running import suite
from drainproof.support import redaction
from drainproof.support.builds import Build

_EXITS = {"may ship": Exit.GOOD, "blocked": Exit.BROKEN, "inconclusive": Exit.INCONCLUSIVE}
_STATUSES = {"may ship": "passed", "blocked": "failed", "inconclusive": "inconclusive"}
_MAX_LINES = 25


class _Runs:
    """Every run of one side."""

    def __init__(
        self, role: str, nomad: Build, folder: Path, arguments: list[str], shard: str | None
    ) -> None:
        self._role, self.nomad, self._folder = role, nomad, folder
        self._shard = [f"--shard={shard}"] if shard else []  # further attempts name their scenarios instead
        self._arguments = ["-p", "drainproof.plugin.gating", f"--nomad={nomad.spec}", *arguments]
        self.by_folder: dict[Path, Run] = {}

    def add(self, again: dict[str, int] | None = None) -> Run:
        """The whole selection, or so many more attempts of some scenarios."""
        more = [f"--only-again={count}:{name}" for name, count in (again or {}).items()]
        more += [f"--repeat={max(again.values())}"] if again else self._shard
        what = f"{len(again)} scenario(s) again on the" if again else "the"
        print(f"Running {what} {self._role}, Nomad {self.nomad.version}", flush=True)
        folder = self._folder / (self._role + (f"-{len(self.by_folder) + 1}" if again else ""))
        self.by_folder[folder] = suite.run(f"the {self._role}", folder, [*self._arguments, *more])
        return self.by_folder[folder]

    @property
    def side(self) -> Side:
        return Side(self.nomad.version, merge(self.by_folder, self._folder))


def main(arguments: list[str]) -> int:
    given, rest = _parse(arguments)
    policy, judge = Policy.load(given.policy), Judge.load(given.rules, given.known_issues_file)
    issues = judge.known_issues
    policy.check_names([issue.id for issue in issues])
    new, old = build.resolve(given.candidate), given.baseline and build.resolve(given.baseline)
    folder, time_scale = given.artifacts.absolute(), given.time_scale
    start = given.upgrade_from or (old.spec if old and old.release < new.release else None)
    share = policy.twist_share if given.twist_share is None else given.twist_share
    twisting, comparison = Twisting(share, given.seed, tuple(given.twist)), Comparison(judge, folder)

    if given.sources:
        everything = merge(load(given.sources), folder)
        candidate, baseline = sharded.sides(
            everything, new, old, build.resolve(start) if start else None, judge, twisting
        )
        everything = replace(everything, problems=candidate.run.problems)
        time_scale = ", ".join({f"{s.time_scale:g}": s for s in everything.shards if s.time_scale != 1})
        twisting = next(map(Twisting.of, everything.shards), Twisting(0))
    else:
        twisting = twisting.settled_for(new)
        print(twisting, flush=True)
        rest += twisting.arguments
        rest += [f"--known-issues-file={path}" for path in given.known_issues_file]
        rest += [f"--rules={path}" for path in given.rules]
        rest += [f"--time-scale={time_scale}"] if time_scale else []
        unsettled = contested(new.version, old.version, issues) if old else []
        rest += [f"--also={issue.shown_by}" for issue in unsettled if issue.shown_by]
        upgrade, as_if = ([f"--upgrade-from={start}"], ["--draw-upgrades"]) if start else ([], [])
        ours = _Runs("candidate", new, folder, rest + upgrade, given.shard)
        theirs = _Runs("baseline", old, folder, rest + as_if, given.shard) if old else None
        candidate, baseline = _run_both(ours, theirs, policy, issues, comparison)
        everything = merge(ours.by_folder | (theirs.by_folder if theirs else {}), folder)
        if given.shard:
            return _end_shard(given.shard, blocking_failures(candidate, baseline), everything, folder)

    rival = baseline if old and old.sha256 != new.sha256 else None
    changes = comparison.changes(rival.run.results, candidate.run.results) if rival else []
    decision = decide(candidate, baseline, policy, issues, changes)
    decision.doubts += comparison.problems
    for name in (
        further_attempts(candidate, rival, policy, issues, changes) if rival and given.sources else ()
    ):
        decision.doubts.append(f"shards have too few attempts of {name} to rule out luck: use gate --shard")
    headline = _headline(decision.answer, new, old, candidate.run, time_scale, twisting)
    verdict = GateVerdict(answer=decision.answer, headline=headline, sections=decision.sections())
    matrix = Matrix(replace(everything, gate=verdict))
    page = publish(matrix, folder, Banner(_STATUSES[verdict.answer], headline, verdict.sections))
    _announce(verdict, matrix, page)
    return _EXITS[verdict.answer]


def _run_both(
    candidate: _Runs,
    baseline: _Runs | None,
    policy: Policy,
    issues: Sequence[KnownIssue],
    comparison: Comparison,
) -> tuple[Side, Side | None]:
    first = candidate.add()
    if baseline and baseline.nomad.sha256 == candidate.nomad.sha256:
        print("The baseline is the same binary as the candidate, so one run serves both.")
        return candidate.side, candidate.side
    # A shard may well have nothing to judge. Its fellows need the baseline's part of it all the same.
    if not baseline or first.problems or not (judged(first.results) or first.shards):
        return candidate.side, None
    baseline.add()
    while True:
        new, old = candidate.side, baseline.side
        if new.run.problems or old.run.problems:
            return new, old
        changes = comparison.changes(old.run.results, new.run.results)
        if not (again := further_attempts(new, old, policy, issues, changes)):
            return new, old
        for runs in candidate, baseline:
            ran = runs.add(again)
            if ran.problems:
                break
            if lost := again.keys() - {result.scenario for result in ran.results}:
                raise Inconclusive(f"{min(lost)} needs more attempts, but was not collected again")


def _end_shard(shard: str, failed: set[str], everything: Run, folder: Path) -> int:
    """One shard cannot let a build ship. It can only fail it, or fail to do its part."""
    if failed:
        code, said = Exit.BROKEN, f"{len(failed)} scenario(s) failed on the candidate, which will block it"
    elif everything.problems or not everything.shards:
        code, said = Exit.INCONCLUSIVE, "; ".join(everything.problems) or "no scenario was collected"
    else:
        code, said = Exit.GOOD, "its part is done"
    headline = f"NO VERDICT from shard {shard}: {said}. `drainproof gate --from` decides from all the shards."
    matrix = Matrix(everything)
    print(
        redaction.scrub(f"\nReport: {publish(matrix, folder, Banner('skipped', headline, {}))}\n{headline}")
    )
    markdown.append(f"## {markdown.escape(headline)}\n\n{markdown.render(matrix)}")
    return code


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = parser_for("gate", __doc__)
    add = parser.add_argument
    release: dict[str, Any] = {"metavar": "VERSION|PATH", "type": _not_blank}
    add("--candidate", required=True, help="the build that is to ship", **release)
    add("--baseline", help="the build that it replaces", **release)
    add("--upgrade-from", help="where upgrades start (default: an older baseline)", **release)
    add("--policy", type=_file, metavar="FILE", help="what is required (default: every scenario)")
    add("--known-issues-file", action="append", default=[], type=_file, metavar="FILE", help="more issues")
    add("--rules", action="append", default=[], type=_file, metavar="FILE", help="more rules")
    add("--time-scale", type=_not_blank, metavar="X", help="stretch time-outs; the verdict says so")
    add("--twist-share", type=_share, metavar="X", help="the part that also runs twisted (default: 1)")
    add("--seed", type=int, metavar="N", help="draws the twists (default: from the candidate's checksum)")
    add("--twist", action="append", default=[], metavar="NAME", help="this twist, in place of a random one")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--shard", type=_not_blank, metavar="I/N", help="run one part on both builds, and leave the verdict")
    add(
        "--from",
        dest="sources",
        action="extend",
        nargs="+",
        type=_file,
        metavar="DIR",
        help="run nothing, and decide from the shards in or below these folders",
    )
    add_artifacts_option(parser)
    given, rest = parser.parse_known_args(arguments)
    if given.sources and (
        idle := rest + ["--time-scale"] * bool(given.time_scale) + ["--twist"] * bool(given.twist)
    ):
        raise BadInput(f"with --from the gate runs nothing, so give this to the shards: {' '.join(idle)}")
    options = {argument.partition("=")[0] for argument in rest}
    if "--nomad" in options:
        raise BadInput("the gate takes --candidate and --baseline in place of --nomad")
    if "--attach" in options:
        raise BadInput(
            "the gate signs only for a binary that it has run as the agents, which --attach rules out: "
            "to judge a running cluster, use `drainproof run --attach`"
        )
    return given, rest


def _not_blank(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is blank, as when a variable is not set")
    return text


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _file(text: str) -> Path:
    return Path(_not_blank(text))


def _headline(
    answer: Ruling, new: Build, old: Build | None, run: Run, time_scale: str | None, twisting: Twisting
) -> str:
    against = f"against {old.version} ({old.sha256[:8]})" if old else "with no baseline"
    said = f"{answer.upper()}: Nomad {new.version} ({new.sha256[:8]}) {against}. {twisting}"
    if time_scale:
        said += f" Its time limits were scaled by --time-scale {time_scale}."
    if not run.narrowed_by:
        return said
    count, selection = (
        len({result.scenario for result in run.results if not result.twist}),
        " ".join(run.narrowed_by),
    )
    return f"{said} The run was narrowed to {count} scenarios by: {selection}"


def _announce(verdict: GateVerdict, matrix: Matrix, page: Path) -> None:
    lines: list[str] = []
    summary = [f"## {markdown.escape(verdict.headline)}"]
    for title, items in verdict.sections.items():
        more = [f"and {len(items) - _MAX_LINES} more"] if len(items) > _MAX_LINES else []
        shown = ["The report lists them."] if title in BACKGROUND else items[:_MAX_LINES] + more
        lines += ["", f"{title} ({len(items)}):", *(indent(item, "    ")[2:] for item in shown)]
        summary += markdown.section(f"{title} ({len(items)})", items)
    for line in "\n".join([*lines, "", f"Report: {page}", verdict.headline]).split("\n"):
        print(redaction.printable(line))
    markdown.append("\n".join([*summary, "", markdown.render(matrix)]))
