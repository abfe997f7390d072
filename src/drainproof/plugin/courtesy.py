"""Lets a project's own conftest.py have an option with the name of one of ours, such as `--backend`."""

from collections.abc import Generator

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    """Withdraws our names while conftest files add theirs, and takes back those that are still free."""
    # Before pytest 9 there is no such table yet, and a clash stays an error.
    names = getattr(getattr(parser, "optparser", None), "_option_string_actions", {})
    ours = {name: names.pop(name) for name, action in list(names.items()) if _is_ours(action.dest)}
    try:
        return (yield)
    finally:
        for name, action in ours.items():
            names.setdefault(name, action)


def _is_ours(destination: str) -> bool:
    return destination.startswith("drainproof_")
