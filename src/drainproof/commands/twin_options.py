"""The options that `rehearse`, `plan` and `ready` share."""

import argparse
from pathlib import Path

from drainproof.errors import BadInput
from drainproof.live import connection
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.rehearse import copying
from drainproof.rehearse.fleet import MAX_NODES
from drainproof.rehearse.snapshot import Snapshot
from drainproof.rehearse.times import Times, Told, seconds


def add_times(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("how long things take").add_argument
    add("--downtime", metavar="D", help="how long a node is away once it is empty (default: not known)")
    for option, value, what in (
        ("--start-time", "[JOB=]D", "how long a task takes to start and serve (default: as it did live)"),
        ("--stop-time", "[JOB[:TASK]=]D", "how long it takes to exit, or as a poststop task to run"),
        ("--batch-time", "[JOB=]D", "how much longer batch work needs (default: as earlier runs)"),
    ):
        add(option, action="append", default=[], metavar=value, help=what)
    add("--max-kill-timeout", metavar="D", help="as in your clients' configuration")


def times(given: argparse.Namespace) -> Times:
    return Times(
        start=[Told.parse(text) for text in given.start_time],
        stop=[Told.parse(text, of_tasks=True) for text in given.stop_time],
        batch=[Told.parse(text) for text in given.batch_time],
        kill_cap=None if given.max_kill_timeout is None else seconds(given.max_kill_timeout),
        downtime=None if given.downtime is None else seconds(given.downtime),
    )


def add_terms(group: argparse._ArgumentGroup) -> None:
    add = group.add_mutually_exclusive_group().add_argument
    add("--deadline", default="1h", metavar="D", help="as for `nomad node drain` (default: 1h)")
    add("--no-deadline", action="store_true")
    add("--force", action="store_true")
    group.add_argument("--ignore-system", action="store_true")


def terms(given: argparse.Namespace) -> DrainRequest:
    deadline = None if given.no_deadline else seconds(given.deadline)
    return DrainRequest(deadline=deadline or None, force=given.force, ignore_system=given.ignore_system)


def add_newcomers(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--add-nodes", type=int, metavar="N", help="bring so many new nodes first")
    group.add_argument("--like", metavar="NODE", help="the node that they are like")


def models(given: argparse.Namespace) -> list[str]:
    """For each new node, the one that it is like."""
    if given.add_nodes is None and given.like is None:
        return []
    if given.add_nodes is None or given.like is None or given.source is None:
        raise BadInput("--add-nodes N and --like NODE go together, and with --from")
    if not 1 <= given.add_nodes <= MAX_NODES:
        raise BadInput(f"--add-nodes must be between 1 and {MAX_NODES}, not {given.add_nodes}")
    return [given.like] * int(given.add_nodes)


def snapshot(source: str) -> Snapshot:
    if "://" in source or not source.strip():
        return copying.take(connection.connect(source, copying.POLICY))
    return Snapshot.load(Path(source).expanduser())
