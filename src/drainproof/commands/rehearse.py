"""Says what a drain will do to your jobs, by having a real Nomad server drain a throwaway twin.

Exits 0 if it is safe, 1 if not, 2 on bad input, and 3 if it cannot tell.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from drainproof.budgets import Budgets, writing
from drainproof.commands import (
    Exit,
    add_artifacts_option,
    add_budgets_option,
    named_file,
    parser_for,
    twin_options,
)
from drainproof.errors import BadInput
from drainproof.rehearse import reports
from drainproof.rehearse.fleet import MAX_NODES, Fleet
from drainproof.rehearse.question import Question, Tolerance
from drainproof.rehearse.rehearsal import rehearse
from drainproof.rehearse.snapshot import Snapshot
from drainproof.report import markdown
from drainproof.support import durations, files, redaction

_EXITS = {"safe": Exit.GOOD, "unsafe": Exit.BROKEN, "inconclusive": Exit.INCONCLUSIVE}


def main(arguments: list[str]) -> int:
    given = _parser().parse_intermixed_args(arguments)
    if not given.files and given.source is None:
        raise BadInput("name job files, or a cluster or snapshot with --from")
    if given.ignore_system and given.downtime is not None:
        raise BadInput("a node that is away runs no system jobs: give --downtime without --ignore-system")
    target = given.write_budgets
    path = writing.starting_point(target, given.budgets) if target else given.budgets
    budgets = Budgets.load(path, durations.seconds(given.max_outage))
    question = Question(
        job_files=given.files,
        variables=given.var,
        var_files=given.var_file,
        drain=given.drain,
        rolling=given.rolling or not given.drain,
        request=twin_options.terms(given),
        times=twin_options.times(given),
        add=twin_options.models(given),
        tolerance=Tolerance(
            budgets=budgets if budgets.path else replace(budgets, path=target),
            allowed=[Tolerance.allowance(a) for a in given.allow],
            accepts_all=bool(target),
        ),
        nomad=given.nomad,
        upgrade_from=given.upgrade_from,
        source=_source(given),
    )

    def say(line: str) -> None:
        print(redaction.printable(line), file=sys.stderr if given.json else sys.stdout, flush=True)

    answer, log = rehearse(question, say)
    for line in ("", *reports.for_terminal(answer)):
        say(line)
    if target:
        writing.save(target, budgets, answer.accepted)
        say(f"{target} accepts the findings of {len(answer.accepted)} task group(s).")
    if given.json:
        print(redaction.scrub(files.as_json(answer.as_document())))
    markdown.append(reports.step_summary(answer))
    say(f"Report: {reports.publish(answer, log, given.artifacts).absolute()}")
    return _EXITS[answer.verdict]


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("rehearse", __doc__)
    add = parser.add_argument_group("the jobs").add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="HCL2 or JSON, a rendered pack, or a folder of them",
    )
    add("--var", action="append", default=[], metavar="NAME=VALUE", help="as for `nomad job run`")
    add("--var-file", action="append", default=[], type=Path, metavar="FILE", help="as for `nomad job run`")
    twin_options.add_times(parser)

    cluster = parser.add_argument_group("the cluster")
    add = cluster.add_mutually_exclusive_group().add_argument
    add("--from", dest="source", metavar="URL|FILE", help="copy a live cluster, or a snapshot of one")
    add("--fleet", type=Path, metavar="FILE", help="a YAML file that describes the nodes")
    add("--nodes", type=int, metavar="N", help="make up so many of each kind that the jobs need (default: 3)")
    cluster.add_argument(
        "--nomad", metavar="VERSION|PATH", help="what the twin runs (default: the source's version)"
    )
    twin_options.add_newcomers(cluster)
    cluster.add_argument(
        "--upgrade-from", metavar="VERSION|PATH", help="start on this, and upgrade to --nomad"
    )

    drain = parser.add_argument_group("the drain")
    drain.add_argument(
        "--drain", action="append", default=[], metavar="NODE", help="repeat it for drains at once"
    )
    drain.add_argument(
        "--rolling", action="store_true", help="take nodes in turn, and reopen each (default without --drain)"
    )
    twin_options.add_terms(drain)

    answer = parser.add_argument_group("the answer")
    add = answer.add_argument
    add_budgets_option(answer)
    add("--write-budgets", type=named_file, metavar="FILE", help="record today's findings there as accepted")
    add("--max-outage", default="0s", metavar="D", help="for a group with no budget (default: 0s)")
    add(
        "--allow",
        action="append",
        default=[],
        metavar="JOB:FINDING",
        help="accept a finding; JOB may be a pattern",
    )
    add("--json", action="store_true", help="print only JSON on standard output")
    add_artifacts_option(parser)
    return parser


def _source(given: argparse.Namespace) -> Snapshot | Fleet | int | None:
    if given.fleet:
        return Fleet.load(given.fleet)
    if given.source is None:
        if given.nodes is not None and not 1 <= given.nodes <= MAX_NODES:
            raise BadInput(f"--nodes must be between 1 and {MAX_NODES}, not {given.nodes}")
        return int(given.nodes) if given.nodes else None
    return twin_options.snapshot(given.source)
