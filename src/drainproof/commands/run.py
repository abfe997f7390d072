"""Runs the bundled suites, or the test files that you name, in parallel.

It exits as pytest does, but with 3 if every scenario was skipped.
"""

import gc
import sys

from drainproof.commands import Exit, add_artifacts_option, parser_for

_FOR_GIT = {"good": 0, "bad": 1, "unknown": 125}
_ABORT = 128  # makes `git bisect run` stop


def main(arguments: list[str]) -> int:
    gc.disable()  # until `launch` has loaded everything, as loading makes no garbage
    from drainproof.plugin import launch, options

    if {"-h", "--help"}.isdisjoint(arguments):
        return _for_git_bisect(arguments) if "--git-bisect" in arguments else launch.run(arguments)
    parser = parser_for("run", __doc__)
    parser.usage = "%(prog)s [options] [FILE...]"
    parser.epilog = (
        "It also takes pytest's arguments, such as -m quick, -k NAME and -n N: see `pytest --help`."
    )
    options.add(parser.add_argument)
    parser.add_argument(
        "--git-bisect", action="store_true", help="exit for `git bisect run`: 0 good, 1 bad, 125 cannot tell"
    )
    parser.print_help()
    return Exit.GOOD


def _for_git_bisect(arguments: list[str]) -> int:
    from drainproof.errors import DrainproofError
    from drainproof.gate import bisection
    from drainproof.plugin import launch

    parser = parser_for("run", __doc__)
    parser.add_argument("--git-bisect", action="store_true")
    parser.add_argument("--bad-issue", action="append", default=[])
    add_artifacts_option(parser)
    given, rest = parser.parse_known_args(arguments)
    hunted = [f"--bad-issue={name}" for name in given.bad_issue]
    try:
        status = launch.run([*rest, *hunted, f"--artifacts={given.artifacts}"])
        run = launch.finished(status, given.artifacts)
    except (DrainproofError, KeyboardInterrupt) as error:
        print(f"drainproof: {error}", file=sys.stderr)
        return _ABORT
    if run is None:  # no later commit would fare better
        return _ABORT
    answer = bisection.answer(run.results, given.bad_issue)
    print(f"For git bisect, this build is {answer}.")
    return _FOR_GIT[answer]
