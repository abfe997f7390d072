"""`--shard I/N`: splits the selection by cost, in the same way on every machine and in every worker."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec
import pytest

from drainproof.errors import DrainproofError
from drainproof.judging.results import Shard
from drainproof.plugin import options
from drainproof.support import files

OWN = pytest.StashKey[Shard]()  # in the controlling process, once the tests are collected

_LEAST = 0.1  # seconds, so that tests which cost nothing are spread too


def split(costs: Mapping[str, float], count: int) -> dict[str, int]:
    """The shard of each name, from 1. The dearest go first, each to the shard that has the least so far.

    `split({"a": 5, "b": 3, "c": 2}, 2)` is `{"a": 1, "b": 2, "c": 2}`, in whatever order the costs come.
    """
    loads, shards = [0.0] * min(count, len(costs)), {}
    for name in sorted(costs, key=lambda name: (-costs[name], name)):
        lightest = loads.index(min(loads))
        loads[lightest] += max(costs[name], _LEAST)
        shards[name] = lightest + 1
    return shards


def keep_own(
    config: pytest.Config,
    items: list[pytest.Item],
    names: dict[pytest.Item, str],
    seconds: dict[pytest.Item, float],
) -> None:
    """Leaves this shard's part in `items`. `names` has every test, and `seconds` the scenarios among them."""
    if not items:
        return
    index, count = options.get(config, "shard")
    costs: dict[str, float] = defaultdict(float)
    for item in items:
        costs[names[item]] += seconds.get(item, 0)
    shards = split(costs, count)
    selection = repr(sorted((name, shards[name]) for name in names.values()))
    config.hook.pytest_deselected(items=[item for item in items if shards[names[item]] != index])
    items[:] = [item for item in items if shards[names[item]] == index]
    if not config.option.collectonly:
        digest = hashlib.sha256(selection.encode()).hexdigest()[:16]
        size = len({(item.path, item.nodeid) for item in items if item in seconds})
        _announce(config, Shard(index=index, count=count, selection=digest, size=size))


def _announce(config: pytest.Config, shard: Shard) -> None:
    if not options.is_worker(config):
        config.stash[OWN] = shard
        return
    try:
        files.write(_file(config, config.workerinput), [files.as_json(shard)])  # type: ignore[attr-defined]
    except DrainproofError as error:
        raise pytest.UsageError(str(error)) from None


def receive(config: pytest.Config, worker: dict[str, str]) -> None:
    """Takes what the xdist worker with this `workerinput` has left for the controller, if anything."""
    if (path := _file(config, worker)).exists():
        config.stash[OWN] = msgspec.json.decode(path.read_bytes(), type=Shard)
        path.unlink()


def _file(config: pytest.Config, worker: dict[str, str]) -> Path:
    return options.artifacts(config) / f".shard-{worker['testrunuid']}-{worker['workerid']}.json"
