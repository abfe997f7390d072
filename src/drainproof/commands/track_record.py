"""Proves each known bug red on a release that has it, and green on one that does not."""

import glob
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput, unknown
from drainproof.explore import bug_report
from drainproof.explore.ingredients import Ingredients
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.judging import known_issues, rules
from drainproof.judging.known_issues import KnownIssue
from drainproof.judging.results import Result
from drainproof.nomad.builds import build
from drainproof.plugin import launch
from drainproof.support import files, places


class Proof(NamedTuple):
    exit: Exit
    words: str


def main(arguments: list[str]) -> int:
    parser = parser_for("track-record", __doc__)
    parser.add_argument("ids", nargs="*", metavar="ID", help="only these known issues")
    add_artifacts_option(parser)
    parser.add_argument("--time-scale", default="1", metavar="X", help="stretch time-outs")
    parser.add_argument("--known-issues-file", action="append", default=[], type=Path, metavar="FILE")
    parser.add_argument("--rules", action="append", default=[], type=Path, metavar="FILE")
    parser.add_argument(
        "--nomad",
        action="append",
        default=[],
        metavar="PATH",
        help="a build of a release that conda-forge does not have; may be repeated",
    )
    parser.add_argument(
        "--reports",
        type=places.expand,
        metavar="DIR",
        help="write a report for Nomad's maintainers of each bug named, or else of each that is still open",
    )
    given = parser.parse_args(arguments)
    all_rules = rules.load(given.rules)
    issues = _chosen(known_issues.load(given.known_issues_file, all_rules), given.ids)
    homes = {  # of the users' own issues
        issue.id: places.expand(path).parent
        for path in given.known_issues_file
        for issue in known_issues.load([path], all_rules)
        if issue not in known_issues.bundled()
    }
    if given.reports and not given.ids:
        issues = [issue for issue in issues if not issue.fixed]
    for path in (_report_path(issue, given.reports) for issue in issues if given.reports):
        if not files.may_replace(path, bug_report.BEGINNING):
            raise BadInput(f"{path} is not a report of drainproof's: move it, or choose another --reports")
    folder = given.artifacts
    located = [_locate(issue, homes.get(issue.id)) for issue in issues]
    issues = [issue for issue, _ in located]
    specs = {found.version: found.spec for found in map(build.resolve, given.nomad)}
    specs |= {
        v: v
        for issue in issues
        for v in (issue.red, issue.green)
        if v and v not in {*specs, *issue.unpackaged}
    }

    runs = [(i.shown_by, specs[version]) for i in issues for version in (i.red, i.green) if version in specs]
    if not runs:
        raise BadInput(
            f"conda-forge has no release that shows {', '.join(given.ids)}: name a build with --nomad"
        )
    status = launch.run(
        [
            *("-q", "--tb=no", f"--artifacts={folder}", f"--time-scale={given.time_scale}"),
            *(("-p", "drainproof.plugin.ingredients") if given.reports else ()),
            *("-p", "drainproof.plugin.races", *(f"--race={i.shown_by}" for i in issues if i.racy)),
            *(f"--known-issues-file={path}" for path in given.known_issues_file),
            *(f"--rules={path}" for path in given.rules),
            *dict.fromkeys(f"--nomad={version}" for _, version in runs),
            *(f"--scenario={scenario}@{version}" for scenario, version in runs),
            *dict.fromkeys(str(path) for _, paths in located for path in paths),
        ]
    )
    if not (run := launch.finished(status, folder)):  # it has said why
        return Exit.USAGE if status == launch.Status.USAGE_ERROR else Exit.INCONCLUSIVE
    results = run.results
    outcome = report(issues, results)
    for issue in issues if given.reports else ():
        print(_write_report(issue, _runs(issue, issue.red, results), folder, given.reports))
    return outcome


def _locate(issue: KnownIssue, home: Path | None) -> tuple[KnownIssue, list[Path]]:
    """The issue with its scenario named as results will name it, and the files that may hold that.

    A user's scenario lies beside the issue's file in `home`, or in the current folder, or is a bundled one.
    """
    file, colons, test = str(issue.shown_by).partition("::")
    for folder in (home, Path()) if home else ():
        pattern = os.path.abspath(folder / places.expand(file))  # noqa: PTH100 (as pytest, keep symlinks)
        literal = glob.escape(pattern).replace("[*]", "*")
        if paths := [Path(path) for path in sorted(glob.glob(literal)) if path.endswith(".py")]:  # noqa: PTH207
            start = places.BUNDLE if Path(pattern).is_relative_to(places.BUNDLE) else Path()
            return replace(issue, shown_by=os.path.relpath(pattern, start) + colons + test), paths
    bundled = (str(path.relative_to(places.BUNDLE)) for path in places.SUITES.glob("test_*.py"))
    if paths := [places.BUNDLE / name for name in sorted(bundled) if known_issues.covers(file, name)]:
        return issue, paths
    raise BadInput(
        f"issue {issue.id}: `shown_by` names {file}, which is not in {home}, "
        "in the current folder or among the bundled suites"
    )


def _report_path(issue: KnownIssue, reports: Path) -> Path:
    return reports / f"{quote(issue.id, safe='')}.md"


def _write_report(issue: KnownIssue, runs: list[Result], artifacts: Path, reports: Path) -> str:
    for run in runs:
        for finding in run.judgement.findings:
            if issue.id in finding.known_issues and run.folder:
                folder, path = artifacts / run.folder, _report_path(issue, reports)
                timeline, noted = Timeline(History.load(folder / file.NAME)), Ingredients.load(folder)
                files.write(path, [bug_report.write(finding, timeline, noted, issue.summary)])
                return f"wrote {path}"
    return f"no report of {issue.id}, since no run showed it"


def report(issues: list[KnownIssue], results: list[Result]) -> Exit:
    width, exits, both_ways, shown, partial = max(len(issue.id) for issue in issues), [], 0, 0, 0
    print("\nTrack record")
    for issue in issues:
        sides = {version: prove for version, prove in ((issue.red, _red), (issue.green, _green)) if version}
        absent = [version for version in issue.unpackaged if not _runs(issue, version, results)]
        proofs = [prove(issue, _runs(issue, v, results)) for v, prove in sides.items() if v not in absent]
        exits += [proof.exit for proof in proofs]
        proven = not any(proof.exit for proof in proofs)
        both_ways += proven and not absent and bool(issue.green)
        shown += proven and not absent and not issue.green
        partial += proven and bool(absent)
        said = [*(proof.words for proof in proofs), *(f"{version} needs --nomad" for version in absent)]
        print(f"{'NO ' if not proven else '-- ' if absent else 'ok '} {issue.id:<{width}}  {'; '.join(said)}")
    unproven = len(issues) - both_ways - shown - partial
    print(
        f"{both_ways} proven both ways, {shown} shown and still open, {unproven} not proven"
        + (f", {partial} waiting for a build that conda-forge does not have" if partial else "")
    )
    return Exit.BROKEN if Exit.BROKEN in exits else max(exits)


def _chosen(issues: list[KnownIssue], ids: list[str]) -> list[KnownIssue]:
    provable = {issue.id: issue for issue in issues if issue.shown_by and issue.red}
    for name in ids:
        if name not in provable and any(issue.id == name for issue in issues):
            raise BadInput(f"issue {name} cannot be proven: that takes its `shown_by` and its `red`")
        if name not in provable:
            raise BadInput(unknown("track-record entry", name, provable))
    return [provable[name] for name in dict.fromkeys(ids or provable)]


def _runs(issue: KnownIssue, version: str | None, results: list[Result]) -> list[Result]:
    return [
        result
        for result in results
        if version in (result.build.spec, result.build.version) and issue.is_shown_by(result.scenario)
    ]


def _red(issue: KnownIssue, runs: list[Result]) -> Proof:
    """Only the entry's own signature is a catch, in a run with no other failure and no doubt."""
    if doubt := _doubt(issue.red, runs):
        return doubt
    if any(run.judgement.outcome == "failed" for run in runs):
        return Proof(Exit.BROKEN, f"{issue.red} failed in another way")
    if not any(issue.id in run.judgement.known_issues for run in runs):
        return Proof(Exit.BROKEN, f"{issue.red} did not show it")
    return Proof(Exit.GOOD, f"red on {issue.red}")


def _green(issue: KnownIssue, runs: list[Result]) -> Proof:
    if doubt := _doubt(issue.green, runs):
        return doubt
    if not all(_is_free_of(issue, run) for run in runs):
        return Proof(Exit.BROKEN, f"{issue.green} did not pass")
    return Proof(Exit.GOOD, f"green on {issue.green}")


def _is_free_of(issue: KnownIssue, run: Result) -> bool:
    """It passed, or it ran to its end while a rule found another bug that does not look like this one."""
    judgement = run.judgement
    others = (f.source == "rule" and not issue.explains(f, run.scenario) for f in judgement.findings)
    return judgement.outcome in ("passed", "known") and not judgement.cut_short and all(others)


def _doubt(version: str | None, runs: list[Result]) -> Proof | None:
    for run in runs:
        if run.judgement.outcome in ("skipped", "inconclusive"):
            reason = run.judgement.reason.partition("\n")[0]
            return Proof(Exit.INCONCLUSIVE, f"{version} was {run.judgement.outcome}: {reason}")
    return None if runs else Proof(Exit.INCONCLUSIVE, f"its scenario did not run on {version}")
