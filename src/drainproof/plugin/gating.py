"""Loaded only by the gate: the core scenarios run beside whatever else was selected."""

from collections.abc import Generator

import pytest

from drainproof.gate.policy import CORE_SUITES
from drainproof.judging.known_issues import covers
from drainproof.plugin.selection import keep_shard, longest_first, scenario_id
from drainproof.support import places

_ADDED = pytest.StashKey[set[str]]()
_ASKED = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--only-again", action="append", default=[], help="the scenarios that need more attempts"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    named = {config.invocation_params.dir / argument for argument in config.args}
    suites = [places.BUNDLE / suite for suite in CORE_SUITES]
    added = [str(path) for path in suites if not named.intersection([path, *path.parents])]
    # What the user's own paths name stays selected, even if it lies in a file that is added here.
    config.stash[_ASKED] = [argument for argument in config.args if "::" in argument]
    config.stash[_ADDED] = set(added)
    config.args = [*config.args, *added]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    unique = {(item.path, item.nodeid): item for item in items}.values()
    core = [item for item in unique if item.get_closest_marker("core")]
    items[:] = filter(_was_asked_for, unique)
    yield
    if items:  # a selection of nothing is a mistake, which the core must not hide
        items[:0] = [item for item in core if item not in items]
        if again := config.option.only_again:
            items[:] = [item for item in items if scenario_id(item) in again]
        keep_shard(config, items, scenario_id)  # one machine has all attempts, and can tell if it needs more
        if workers := getattr(config, "workerinput", {}).get("workercount"):
            items[:] = longest_first(items, workers)


@pytest.hookimpl(tryfirst=True)
def pytest_deselected(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if not item.get_closest_marker("core")]


def _was_asked_for(item: pytest.Item) -> bool:
    if str(item.path) not in item.config.stash[_ADDED]:
        return True
    full_name = f"{item.path}::{item.nodeid.partition('::')[2]}"
    folder = item.config.invocation_params.dir
    return any(covers(str(folder / argument), full_name) for argument in item.config.stash[_ASKED])
