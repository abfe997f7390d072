"""Lets a project's own conftest.py have an option with the name of one of ours, such as `--backend`."""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    """Withdraws our names while conftest files add theirs, and takes back those that are still free."""
    # pytest has no public way to withdraw an option. Without this table, a clash is the usual error.
    names = getattr(getattr(parser, "optparser", None), "_option_string_actions", {})
    ours = {name: names.pop(name) for name in list(names) if names[name].dest.startswith("drainproof_")}
    try:
        return (yield)
    finally:
        for name, action in ours.items():
            names.setdefault(name, action)
