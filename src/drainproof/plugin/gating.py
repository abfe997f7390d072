"""Loaded only by the gate: the scenarios that it insists on run beside whatever else was selected."""

import hashlib
from collections.abc import Generator

import pytest

from drainproof.gate.policy import CORE_SUITES
from drainproof.judging.known_issues import covers
from drainproof.plugin import options
from drainproof.plugin.selection import keep_shard, longest_first, plain_id, scenario_id, twist_of, variant_of
from drainproof.support import places

_ADDED = pytest.StashKey[set[str]]()
_ASKED = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.addoption
    add("--also", action="append", default=[], help="a scenario that runs whatever the selection")
    add("--only-again", action="append", default=[], help="N:ID, for so many more attempts of a scenario")
    add("--twist-share", type=float, default=1.0, help="the part of the twisted runs that is kept")
    add("--draw-upgrades", action="store_true", help="draw the same twists as a run with --upgrade-from")


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    config = session.config
    here = config.invocation_params.dir
    named = {here / argument for argument in config.args}
    files = dict.fromkeys([*CORE_SUITES, *(scenario.partition("::")[0] for scenario in config.option.also)])
    suites = [places.BUNDLE / file if (places.BUNDLE / file).is_file() else here / file for file in files]
    added = [str(path) for path in suites if path.is_file() and not named.intersection([path, *path.parents])]
    # What the user's own paths name stays selected, even if it lies in a file that is added here.
    config.stash[_ASKED] = [argument for argument in config.args if "::" in argument]
    config.stash[_ADDED] = set(added)
    config.args = [*config.args, *added]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    unique = {(item.path, item.nodeid): item for item in items}.values()
    needed = list(filter(_is_needed, unique))
    items[:] = filter(_was_asked_for, unique)
    yield
    again = {name: int(n) for n, name in (text.split(":", 1) for text in config.option.only_again)}
    # A selection of nothing is a mistake, which the core must not hide. But the workers of further attempts
    # read only the files that those are in.
    if items or again:
        items[:] = filter(_is_in_the_share, items)
        items[:0] = [item for item in needed if item not in items]
        if again:
            items[:] = [item for item in items if variant_of(item).attempt <= again.get(scenario_id(item), 0)]
        keep_shard(config, items, scenario_id)  # one machine has all attempts, and can tell if it needs more
        if workers := getattr(config, "workerinput", {}).get("workercount"):
            items[:] = longest_first(items, workers)


@pytest.hookimpl(tryfirst=True)
def pytest_deselected(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if not _is_needed(item)]


def _is_needed(item: pytest.Item) -> bool:
    names = plain_id(item), plain_id(item).removeprefix(f"{item.config.invocation_params.dir}/")
    named = any(covers(pattern, name) for pattern in item.config.option.also for name in names)
    return bool(named or item.get_closest_marker("core")) and not twist_of(item)


def _is_in_the_share(item: pytest.Item) -> bool:
    """By the seed alone, so that both builds and all shards agree."""
    drawn = hashlib.sha256(repr((options.get(item.config, "seed"), plain_id(item))).encode()).digest()
    return not twist_of(item) or int.from_bytes(drawn[:4]) < item.config.option.twist_share * 2**32


def _was_asked_for(item: pytest.Item) -> bool:
    if str(item.path) not in item.config.stash[_ADDED]:
        return True
    full_name = f"{item.path}::{item.nodeid.partition('::')[2]}"
    folder = item.config.invocation_params.dir
    return any(covers(str(folder / argument), full_name) for argument in item.config.stash[_ASKED])
