"""Loaded only by the `drainproof` command: refuses a mistyped marker, of which pytest would only warn.

A scenario would run without what it asked for. A marker that resembles none of ours is the user's own.
"""

import re
from difflib import get_close_matches

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    known = [re.split(r"[(:]", line)[0].strip() for line in config.getini("markers")]
    for item in items:
        for marker in item.iter_markers():
            if marker.name not in known:
                has_our_arguments = not marker.kwargs.keys().isdisjoint(("clients", "needs", "exercises"))
                meant = get_close_matches(marker.name.lower(), known, n=1, cutoff=0.75) or (
                    ["nomad"] if has_our_arguments else []
                )
                if meant:
                    raise pytest.UsageError(
                        f"{item.nodeid}: unknown marker {marker.name!r}: did you mean {meant[0]!r}?"
                    )
