"""Runs the bundled suites in parallel. Takes pytest's arguments, and exits as pytest does."""

import gc


def main(arguments: list[str]) -> int:
    gc.disable()  # until `launch` has loaded everything, as loading makes no garbage
    from drainproof.plugin import launch

    return launch.run(arguments)
