"""Undoes what a kept or killed run left behind. Runs that are still going are left alone."""

import sys
from importlib import import_module

from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.commands import Exit, parser_for
from drainproof.errors import BadInput, DrainproofError

# For each backend, the module with its `undo`.
_UNDOERS = {"local": "local.backend", "docker": "docker.docker_engine", "attached": "attached.restore"}


def main(arguments: list[str]) -> int:
    parser_for("clean", __doc__).parse_args(arguments)
    outcomes = [_settle(ledger) for ledger in Ledger.abandoned()]
    if not outcomes:
        print("Nothing to clean.")
    return max(outcomes, default=Exit.GOOD)


def _settle(ledger: Ledger) -> Exit:
    try:
        backend = ledger.read()[0].get("backend")
        if backend not in _UNDOERS:
            raise BadInput(f"{ledger.path} is for the backend {backend!r}: clean it with a newer drainproof")
        undone = import_module(f"drainproof.backends.{_UNDOERS[backend]}").undo(ledger)
    except DrainproofError as error:
        print(f"drainproof: {error}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, BadInput) else Exit.INCONCLUSIVE
    ledger.settle()
    print(f"Cleaned up {undone}.")
    return Exit.GOOD
