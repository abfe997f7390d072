"""Runs the bundled suites in parallel. Takes pytest's arguments, and exits as pytest does."""

from drainproof.plugin import launch


def main(arguments: list[str]) -> int:
    return launch.run(arguments)
