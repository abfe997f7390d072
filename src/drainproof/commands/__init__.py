"""One module for each command. Each has `main(arguments) -> exit code`."""

import argparse
from enum import IntEnum
from pathlib import Path

from drainproof.support import places


class Exit(IntEnum):
    GOOD = 0
    BROKEN = 1
    USAGE = 2
    INCONCLUSIVE = 3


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


def add_artifacts_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--artifacts",
        type=lambda text: Path(text).expanduser(),
        default=places.fresh_artifacts(),
        metavar="DIR",
        help="where its files go (default: drainproof-artifacts/TIME)",
    )
