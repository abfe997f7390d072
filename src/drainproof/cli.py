"""The `drainproof` command."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from drainproof.commands import Exit, afresh
from drainproof.errors import BadInput, DrainproofError, unknown
from drainproof.support import redaction

COMMANDS = {
    "run": "run the bundled suites in parallel; takes pytest's arguments",
    "check": "judge recorded histories again, offline",
    "diff": "say what one build does differently from another, by their runs' histories",
    "gate": "say whether a build may ship",
    "bisect": "find the first build that has a bug, or its fix",
    "report": "merge runs, from any machines, into one report",
    "track-record": "prove each known bug red on a release that has it, and green on one that does not",
    "explore": "run random drain schedules under the same rules",
    "rehearse": "say what a drain will do to your jobs, on a throwaway twin",
    "plan": "give the order in which to take nodes down, in waves that keep every budget",
    "snapshot": "copy a live cluster into a file, to rehearse on",
    "ready": "say whether nodes of a live cluster may be drained now",
    "why": "say what a live drain is waiting for, and whether its node is safe to power off",
    "watch": "record and judge the drains of a live cluster",
    "map": "measure which scenarios reach which of Nomad's code, for run --changed",
    "fetch": "download releases for a machine that will be offline",
    "clean": "undo what a kept or killed run left behind",
    "doctor": "say what this machine can run, and why not",
}


def main(argv: Sequence[str] | None = None) -> int:
    name, *arguments = list(sys.argv[1:] if argv is None else argv) or [""]
    if name not in COMMANDS:
        return _usage(name)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a character of the user's
    try:
        afresh.start(name, arguments)
        module = import_module(f"drainproof.commands.{name.replace('-', '_')}")
        return int(module.main(arguments))
    except DrainproofError as error:
        print(f"drainproof: {redaction.scrub(str(error))}", file=sys.stderr)
        return Exit.USAGE if isinstance(error, BadInput) else Exit.INCONCLUSIVE
    except KeyboardInterrupt:
        print("drainproof: interrupted", file=sys.stderr)
        return 2 if name == "run" else Exit.INCONCLUSIVE  # 2 is pytest's code for it
    except BrokenPipeError:
        sys.stderr.close()  # or Python complains again at exit
        return 128 + signal.SIGPIPE
    except OSError as error:  # a full disk, say. Python would exit with 1, which means a broken promise.
        print(f"drainproof: {redaction.scrub(str(error))}", file=sys.stderr)
        return Exit.INCONCLUSIVE


def _usage(word: str) -> int:
    parser = argparse.ArgumentParser(
        prog="drainproof",
        usage="drainproof COMMAND [arguments]",
        description="Tells you whether a Nomad build drains nodes correctly.\n\ncommands:\n"
        + "\n".join(f"  {name:<14}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show drainproof's version and exit")
    if word == "--version":
        from importlib.metadata import version

        print(f"drainproof {version('drainproof')}")
    elif word in ("-h", "--help", ""):
        parser.print_help(sys.stdout if word else sys.stderr)
    else:
        parser.error(unknown("command", word, COMMANDS))
    return Exit.GOOD if word else Exit.USAGE
