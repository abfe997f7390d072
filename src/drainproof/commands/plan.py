"""Gives the order in which to take nodes down, in waves that keep every budget, rehearsed on a twin.

Exits 0 if every node is in a wave, 1 if some are blocked, 2 on bad input, and 3 if it cannot tell.
"""

import argparse
import math
import sys
from dataclasses import replace

import msgspec

from drainproof.budgets import Budgets
from drainproof.commands import Exit, add_artifacts_option, add_budgets_option, parser_for, twin_options
from drainproof.errors import BadInput
from drainproof.nomad.api import shapes
from drainproof.nomad.builds import build
from drainproof.nomad.visiting.node_filter import NodeFilter, labels_of
from drainproof.planning import answer, planner, reports
from drainproof.planning.case import Case
from drainproof.rehearse import play, rehearsal, staging
from drainproof.rehearse.question import Tolerance
from drainproof.rehearse.snapshot import Snapshot
from drainproof.rehearse.times import seconds
from drainproof.report import markdown
from drainproof.support import files, redaction

_EXITS = {"complete": Exit.GOOD, "blocked": Exit.BROKEN, "inconclusive": Exit.INCONCLUSIVE}


def main(arguments: list[str]) -> int:
    given = _parser().parse_args(arguments)

    def say(line: str) -> None:
        print(redaction.printable(line), file=sys.stderr if given.json else sys.stdout, flush=True)

    case = _case(given)
    twin, omissions = (build.resolve(given.nomad), []) if given.nomad else rehearsal.build_like(case.snapshot)
    result = planner.plan(case, twin, say)
    plan = answer.of(replace(result, omissions=[*result.omissions, *omissions]))
    for line in reports.for_terminal(plan):
        say(line)
    if given.json:
        print(redaction.scrub(files.as_json(plan)))
    markdown.append(reports.step_summary(plan))
    say(f"Report: {reports.publish(plan, result.proof, given.artifacts).absolute()}")
    return _EXITS[plan.verdict]


def _case(given: argparse.Namespace) -> Case:
    if given.max_parallel is not None and given.max_parallel < 1:
        raise BadInput(f"--max-parallel must be at least 1, not {given.max_parallel}")
    if not (deadline := seconds(given.deadline)):
        raise BadInput("a plan forces no drain: give a --deadline above 0")
    chosen = NodeFilter.parse(given.nodes_where) if given.nodes_where else None
    times, models = twin_options.times(given), twin_options.models(given)
    tolerance = Tolerance(budgets=Budgets.load(given.budgets))
    snapshot = twin_options.snapshot(given.source)
    play.refuse_too_many(len(snapshot.allocations))
    if not snapshot.may_lack_jobs:
        times.refuse_strays([*snapshot.jobs, *(idle.job for idle in snapshot.idle)])
        tolerance.check(snapshot.jobs)
    return Case(
        snapshot=snapshot,
        nodes=_nodes(snapshot, chosen),
        models=staging.nodes_to_drain(snapshot, models[:1]) * len(models),
        retires=given.replace,
        renews=given.replace and not models,
        max_parallel=given.max_parallel or math.inf,
        deadline=deadline,
        times=times,
        tolerance=tolerance,
    )


def _nodes(snapshot: Snapshot, chosen: NodeFilter | None) -> list[shapes.Node]:
    every = staging.nodes_to_drain(snapshot, [])
    nodes = [node for node in every if not chosen or chosen.matches(labels_of(msgspec.to_builtins(node)))]
    if not nodes:
        raise BadInput(f"none of the {len(every)} node(s) that are ready has {chosen}")
    return nodes


def _parser() -> argparse.ArgumentParser:
    parser = parser_for("plan", __doc__)
    cluster = parser.add_argument_group("the cluster")
    add = cluster.add_argument
    add(
        "--from",
        dest="source",
        required=True,
        metavar="URL|FILE",
        help="a live cluster, or a snapshot of one",
    )
    add(
        "--nodes-where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="the nodes to take down, such as class=web (default: all)",
    )
    twin_options.add_newcomers(cluster)
    add(
        "--replace",
        action="store_true",
        help="no node comes back; without --add-nodes, each gets a successor",
    )
    add("--nomad", metavar="VERSION|PATH", help="what the twin runs (default: the cluster's version)")

    add_budgets_option(limits := parser.add_argument_group("the limits"))
    add = limits.add_argument
    add("--max-parallel", type=int, metavar="N", help="the most nodes in a wave (default: as budgets allow)")
    add("--deadline", default="1h", metavar="D", help="as for `nomad node drain` (default: 1h)")
    twin_options.add_times(parser)

    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")
    add_artifacts_option(parser)
    return parser
