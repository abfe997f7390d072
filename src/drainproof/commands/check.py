"""Judges recorded histories again, offline."""

import sys
from collections import Counter
from pathlib import Path

from drainproof.commands import Exit, add_judging_options, exit_for, parser_for
from drainproof.errors import BadInput
from drainproof.history import file
from drainproof.history.file import History
from drainproof.history.timeline import Timeline
from drainproof.judging.findings import OUTCOMES
from drainproof.judging.judge import Judge
from drainproof.report import terminal
from drainproof.support.redaction import printable


def main(arguments: list[str]) -> int:
    parser = parser_for("check", __doc__)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a history, or a folder to search"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="show each rule's verdict")
    add_judging_options(parser)
    given = parser.parse_args(arguments)
    judge = Judge.load(given.rules, given.known_issues_file, given.known_issues)

    counts: Counter[str] = Counter()
    for path in [history for place in given.paths for history in file.found_in(place)]:
        try:
            timeline = Timeline(History.load(path))
            judgement = judge(timeline)
        except BadInput as error:
            print(f"drainproof: {error}", file=sys.stderr)
            counts["unreadable"] += 1
            continue
        counts[judgement.outcome] += 1
        header = timeline.header
        print(f"{judgement.outcome}: {printable(header.scenario)} on Nomad {header.nomad_version} ({path})")
        if judgement.outcome not in ("passed", "skipped"):
            for line in terminal.explain(judgement, timeline).split("\n"):
                print(f"  {printable(line.expandtabs())}".rstrip())
        elif judgement.outcome == "passed" and (lack := terminal.what_was_missing(timeline)):
            print(f"  But {lack}.")
        for name in judgement.not_reproduced:
            racy = any(issue.id == name and issue.racy for issue in judge.known_issues)
            print(f"  Known issue {name} did not reproduce{', but it is racy' if racy else ''}.")
        for what in judgement.unjudged:
            print(f"  Not judged: {printable(what)}.")
        if given.verbose:
            print(*(f"  {rule}: {verdict}" for rule, verdict in judgement.verdicts.items()), sep="\n")

    print(", ".join(f"{counts[name]} {name}" for name in dict.fromkeys([*OUTCOMES, *counts])))
    return Exit.USAGE if counts["unreadable"] else exit_for(counts)
