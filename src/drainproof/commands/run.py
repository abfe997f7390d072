"""Runs the bundled suites, or the test files that you name, in parallel. It exits as pytest does."""

import gc

from drainproof.commands import Exit, parser_for


def main(arguments: list[str]) -> int:
    gc.disable()  # until `launch` has loaded everything, as loading makes no garbage
    from drainproof.plugin import launch, options

    if {"-h", "--help"}.isdisjoint(arguments):
        return launch.run(arguments)
    parser = parser_for("run", __doc__)
    parser.usage = "%(prog)s [options] [FILE...]"
    parser.epilog = (
        "It also takes pytest's arguments, such as -m core, -k NAME and -n N: see `pytest --help`."
    )
    options.add(parser.add_argument)
    parser.print_help()
    return Exit.GOOD
