"""Lets `-k` take a known issue, a rule, or a package or file of Nomad. Each must be a whole word."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from drainproof.errors import BadInput, DrainproofError
from drainproof.plugin import options, selection
from drainproof.plugin.harness import Harness
from drainproof.reach import map as maps


def add(item: pytest.Item) -> None:
    words = set(re.findall(r"[^\s()]+", item.config.option.keyword.lower())) - {"and", "or", "not"}
    scenario = selection.plain_id(item)
    names = set()
    with suppress(BadInput):  # a bad marker is reported when the test runs
        names |= {rule.lower() for rule in selection.needs_of(item).exercises}
    try:
        for issue in Harness.of(item.config).judge.known_issues:
            number = (issue.link or "").rpartition("/")[2]
            if (own := words & {issue.id.lower(), number}) and issue.is_shown_by(selection.scenario_id(item)):
                names |= own
        path = maps.path_in_use(options.get(item.config, "map"))
        names |= {word for word in words if scenario in _area(path, word)}
    except DrainproofError as error:
        raise pytest.UsageError(str(error)) from None
    item.extra_keyword_matches |= names & words


@cache
def _area(path: Path, word: str) -> frozenset[str]:
    """A word that is in a scenario's name, such as `api`, keeps its plain meaning."""
    chart = maps.load(path)
    return frozenset(() if any(word in name.lower() for name in chart.scenarios) else chart.area(word))
