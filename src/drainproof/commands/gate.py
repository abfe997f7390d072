"""Says whether a build may ship. Other arguments, such as -k and --backend, go to `drainproof run`."""

import argparse
from pathlib import Path

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput
from drainproof.gate.decision import Answer, Side, decide
from drainproof.gate.policy import Policy
from drainproof.judging import known_issues
from drainproof.judging.results import Run, judged
from drainproof.nomad import build
from drainproof.nomad.build import Build
from drainproof.report import markdown
from drainproof.report.matrix import Matrix
from drainproof.report.merge import merge
from drainproof.report.page import Banner
from drainproof.report.publish import publish
from drainproof.running import suite
from drainproof.support import redaction

_EXITS = {"may ship": Exit.GOOD, "blocked": Exit.BROKEN, "inconclusive": Exit.INCONCLUSIVE}
_STATUSES = {"may ship": "passed", "blocked": "failed", "inconclusive": "inconclusive"}
_MAX_LINES = 25


def main(arguments: list[str]) -> int:
    given, rest = _parse(arguments)
    policy, issues = Policy.load(given.policy), known_issues.load(given.known_issues_file)
    new, old = build.resolve(given.candidate), given.baseline and build.resolve(given.baseline)
    folder = given.artifacts.absolute()
    rest += [f"--known-issues-file={path}" for path in given.known_issues_file]

    start = given.upgrade_from or (old.spec if old and old.release < new.release else None)
    first = _run("candidate", new, folder, rest + [f"--upgrade-from={start}"] * bool(start))
    runs = {folder / "candidate": first}
    candidate, baseline = Side(new.version, first), None
    if old and old.sha256 == new.sha256:
        print("The baseline is the same binary as the candidate, so one run serves both.")
        baseline = candidate
    elif old and judged(first.results) and not first.problems:
        runs[folder / "baseline"] = _run("baseline", old, folder, rest)
        baseline = Side(old.version, runs[folder / "baseline"])

    decision = decide(candidate, baseline, policy, issues)
    banner = Banner(
        _STATUSES[decision.answer], _verdict(decision.answer, new, old, first), decision.sections()
    )
    matrix = Matrix(merge(runs, folder))
    _announce(banner, matrix, publish(matrix, folder, banner))
    return _EXITS[decision.answer]


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = parser_for("gate", __doc__)
    add = parser.add_argument
    add("--candidate", required=True, metavar="VERSION|PATH", help="the build that is to ship")
    add("--baseline", metavar="VERSION|PATH", help="the build that it replaces")
    add("--policy", type=Path, metavar="FILE", help="what is required (default: every scenario)")
    add("--upgrade-from", metavar="VERSION|PATH", help="where upgrades start (default: an older baseline)")
    add("--known-issues-file", action="append", default=[], type=Path, metavar="FILE", help="more issues")
    add_artifacts_option(parser)
    given, rest = parser.parse_known_args(arguments)
    if any(argument.partition("=")[0] == "--nomad" for argument in rest):
        raise BadInput("the gate takes --candidate and --baseline in place of --nomad")
    return given, rest


def _run(role: str, nomad: Build, folder: Path, arguments: list[str]) -> Run:
    print(f"Running the {role}, Nomad {nomad.version}", flush=True)
    fixed = ["-p", "drainproof.plugin.gating", f"--nomad={nomad.spec}"]
    return suite.run(f"the {role}", folder / role, [*fixed, *arguments])


def _verdict(answer: Answer, new: Build, old: Build | None, run: Run) -> str:
    against = f"against {old.version} ({old.sha256[:8]})" if old else "with no baseline"
    said = f"{answer.upper()}: Nomad {new.version} ({new.sha256[:8]}) {against}."
    if not run.narrowed_by:
        return said
    count, selection = len({result.scenario for result in run.results}), " ".join(run.narrowed_by)
    return f"{said} The run was narrowed to {count} scenarios by: {selection}"


def _announce(banner: Banner, matrix: Matrix, page: Path) -> None:
    lines: list[str] = []
    summary = [f"## {markdown.escape(banner.headline)}"]
    for title, items in banner.sections.items():
        more = [f"and {len(items) - _MAX_LINES} more"] * (len(items) > _MAX_LINES)
        # In a terminal what matters most comes last, next to the verdict.
        lines[:0] = ["", f"{title}:", *(f"  {item}" for item in items[:_MAX_LINES] + more)]
        summary += markdown.section(title, items)
    print(redaction.scrub("\n".join([*lines, "", f"Report: {page}", banner.headline])))
    markdown.append("\n".join([*summary, "", markdown.render(matrix)]))
