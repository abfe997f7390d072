"""Finds the first bad build between a good one and a bad one. Other arguments go to `drainproof run`."""

import argparse
import itertools
from pathlib import Path

from drainproof.commands import Exit, add_artifacts_option, parser_for
from drainproof.errors import BadInput, Inconclusive
from drainproof.gate import bisection
from drainproof.judging.judge import Judge
from drainproof.nomad.builds import build
from drainproof.running import suite
from drainproof.support.versions import Release


def main(arguments: list[str]) -> int:
    given, rest = _parse(arguments)
    judge = Judge.load(given.rules, given.known_issues_file, hunted=given.bad_issue)
    shown_by = [i.shown_by for i in judge.known_issues if i.id in given.bad_issue and i.shown_by]
    if not any(_selects(argument) for argument in rest):
        rest += [f"--scenario={scenario}" for scenario in shown_by]
    for option in "rules", "known_issues_file", "bad_issue":
        rest += [f"--{option.replace('_', '-')}={value}" for value in getattr(given, option)]
    specs, fixing = _row(given.good, given.bad, given.nomad)
    print(f"From good to bad: {', '.join(specs)}", flush=True)
    serials, lines = itertools.count(1), []

    def try_build(position: int, attempts: int) -> bisection.Tally:
        spec, folder = specs[position], given.artifacts.absolute() / f"step-{next(serials)}"
        run = suite.run(spec, folder, ["-q", "--tb=no", *rest, f"--nomad={spec}", f"--repeat={attempts}"])
        if run.problems:
            raise Inconclusive(f"on {spec}, {run.problems[0]}")
        if not run.results:
            raise BadInput("no scenario was selected")
        found = bisection.tally(run, given.bad_issue)
        lines.append(f"{spec}: {found if any(found) else 'no verdict'} ({folder})")
        return found

    try:
        boundary = bisection.search(len(specs), try_build)
    finally:
        print("", *lines, sep="\n")
    good, bad = specs[boundary.last_good], specs[boundary.first_bad]
    unsure = specs[boundary.last_good + 1 : boundary.first_bad]
    if fixing:
        print(f"The fix came after {bad}: the first good build is {' or '.join([*reversed(unsure), good])}.")
    else:
        print(f"The bug came after {good}: the first bad build is {' or '.join([*unsure, bad])}.")
    print(
        f"That is {boundary.confidence:.1%} sure: bad builds were {boundary.on_bad_builds}, "
        f"and {good} passed all of its {boundary.clean_attempts}."
    )
    return Exit.INCONCLUSIVE if unsure else Exit.GOOD


def _parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = parser_for("bisect", __doc__)
    add = parser.add_argument
    add("--good", required=True, metavar="VERSION|PATH", help="a build without the bug: older, or newer")
    add("--bad", required=True, metavar="VERSION|PATH", help="a build with it")
    for name, metavar, what in (
        (
            "--nomad",
            "VERSION|PATH",
            "the builds between them, from good to bad (default: conda-forge's releases)",
        ),
        ("--bad-issue", "ID", "only this known issue is bad; with no selection, its own scenario runs"),
    ):
        add(name, action="append", default=[], metavar=metavar, help=f"{what}; may be repeated")
    add("--known-issues-file", action="append", default=[], type=Path, metavar="FILE", help="more issues")
    add("--rules", action="append", default=[], type=Path, metavar="FILE", help="more rules")
    add_artifacts_option(parser)
    given, rest = parser.parse_known_args(arguments)
    if refused := {"--attach", "--repeat", "--git-bisect"} & {
        argument.partition("=")[0] for argument in rest
    }:
        raise BadInput(f"bisect chooses its own builds and attempts: leave out {min(refused)}")
    return given, rest


def _selects(argument: str) -> bool:
    return argument.startswith(("-k", "-m", "--scenario")) or ".py" in argument or Path(argument).is_dir()


def _row(good: str, bad: str, between: list[str]) -> tuple[list[str], bool]:
    """The builds from good to bad, and whether that leads back in time."""
    ends = build.resolve(good), build.resolve(bad)
    if ends[0].sha256 == ends[1].sha256:
        raise BadInput("--good and --bad are the same binary")
    older, newer = sorted(end.release for end in ends)
    fixing = ends[1].release < ends[0].release
    if not between and older != newer:
        from drainproof.nomad.builds import downloads

        inside = (version for version in downloads.conda_versions() if older < Release.of(version) < newer)
        between = sorted(inside, key=Release.of, reverse=fixing)
    return [ends[0].spec, *between, ends[1].spec], fixing
