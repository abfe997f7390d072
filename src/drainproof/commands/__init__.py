"""One module for each command. Each has `main(arguments) -> exit code`."""

import argparse
from collections import Counter
from enum import IntEnum
from pathlib import Path

from drainproof.support import places


class Exit(IntEnum):
    GOOD = 0
    BROKEN = 1
    USAGE = 2
    INCONCLUSIVE = 3


def exit_for(outcomes: Counter[str]) -> Exit:
    """Of a command that judges histories. Nothing judged is no pass."""
    if outcomes["failed"]:
        return Exit.BROKEN
    judged = outcomes["passed"] + outcomes["known"]
    return Exit.INCONCLUSIVE if outcomes["inconclusive"] or not judged else Exit.GOOD


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(prog=f"drainproof {name}", description=description, allow_abbrev=False)


def add_judging_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--known-issues",
        choices=["xfail", "fail", "strict"],
        default="xfail",
        type=str.lower,
        help="what a known issue counts as; strict also fails one that no longer reproduces (default: xfail)",
    )
    for name, what in (
        ("--known-issues-file", "more known issues"),
        ("--rules", "a Python file with more rules"),
    ):
        parser.add_argument(name, action="append", default=[], type=Path, metavar="FILE", help=what)


def add_address_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--address", metavar="URL", help="where Nomad is (default: NOMAD_ADDR, else this machine's agent)"
    )


def add_budgets_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--budgets", type=named_file, metavar="FILE", help="what each job can bear")


def named_file(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is blank, as when a variable is not set")
    return places.expand(text)


def add_artifacts_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--artifacts",
        type=lambda text: places.expand(text) if text.strip() else places.fresh_artifacts(),
        default=places.fresh_artifacts(),
        metavar="DIR",
        help="where its files go (default: drainproof-artifacts/TIME)",
    )
