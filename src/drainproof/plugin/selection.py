"""Which scenarios run, under what ids, and in what order."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from drainproof import twists
from drainproof.errors import BadInput
from drainproof.judging import known_issues
from drainproof.nomad.builds import build
from drainproof.plugin import options, sharding
from drainproof.scenario.needs import Needs
from drainproof.support import places, userfiles
from drainproof.twisting.moments import MOMENTS
from drainproof.twisting.twist import NONE, Timed, Twist

_FIXTURE = "_drainproof_variant"
_AT_A_RACE = 5  # attempts
_TWISTS = pytest.StashKey[dict[str, Twist]]()


class Variant(NamedTuple):
    spec: str
    attempt: int
    tag: str  # what the build and the attempt add to the test's id
    wish: str = NONE  # a value of --twist
    label: str = ""  # all that it adds to pytest's id


def variants(config: pytest.Config, more_twists: Sequence[str] = (), racy: bool = False) -> list[Variant]:
    specs, attempts = options.specs(config), _AT_A_RACE if racy else options.get(config, "repeat") or 1
    tags = [f"@{label}" for label in _labels(*specs)] if len(specs) > 1 else [""]
    named = [*filter(None, map(twist_in, options.get(config, "scenario") or ())), *more_twists]
    wishes = list(dict.fromkeys([*_wishes(config, options.get(config, "twist")), *_wishes(config, named)]))
    return [
        Variant(spec, n, tag, wish, (wish if len(wishes) > 1 else "") + tag)
        for wish in wishes
        for spec, build_tag in zip(specs, tags, strict=True)
        for n in range(1, attempts + 1)
        for tag in [build_tag + (f"#{n}" if attempts > 1 else "")]
    ]


def _wishes(config: pytest.Config, given: list[str] | None) -> list[str]:
    if given is None:
        return [NONE]
    return twists.wishes(given, twists_of(config)) if given else []


def twist_in(pattern: str) -> str | None:
    """A scenario's id, as results have it, asks for its own twist."""
    found = re.search(rf"\[([a-z0-9-]+@(?:{'|'.join(MOMENTS)}))\]", pattern)
    return found[1] if found else None


def twists_of(config: pytest.Config) -> dict[str, Twist]:
    if _TWISTS not in config.stash:
        config.stash[_TWISTS] = twists.load(map(Path, options.get(config, "twists_file") or ()))
    return config.stash[_TWISTS]


def twist_of(item: pytest.Item) -> Timed | None:
    if (wish := variant_of(item).wish) == NONE:
        return None
    seed = options.get(item.config, "seed") or 0
    upgrades = bool(options.get(item.config, "upgrade_from") or item.config.getoption("draw_upgrades", False))
    return twists.choose(wish, twists_of(item.config), plain_id(item), seed, upgrades=upgrades)


@cache
def _labels(*specs: str) -> list[str]:
    """A path goes by its version, and also by its position if another build has that label."""
    labels = [_label(spec) for spec in specs]
    return [
        label if label == spec or labels.count(label) == 1 else f"{label}-build{position}"
        for position, (spec, label) in enumerate(zip(specs, labels, strict=True), 1)
    ]


def _label(spec: str) -> str:
    if spec.isascii() and spec.isprintable() and os.sep not in spec:
        return spec
    with suppress(BadInput):  # --collect-only needs no binary
        return build.version_at(places.expand(spec.strip()).absolute())
    return "unknown"


def multiply(metafunc: pytest.Metafunc, more_twists: Sequence[str]) -> None:
    races = (pattern.partition("[")[0] for pattern in metafunc.config.getoption("race", []))
    racy = any(known_issues.covers(test, plain_id(metafunc.definition)) for test in races)
    if len(found := variants(metafunc.config, more_twists, racy)) > 1:
        metafunc.parametrize(_FIXTURE, found, ids=[variant.label for variant in found], indirect=True)


def variant_of(item: pytest.Item) -> Variant:
    callspec = getattr(item, "callspec", None)
    return callspec.params[_FIXTURE] if callspec and _FIXTURE in callspec.params else variants(item.config)[0]


def scenario_id(item: pytest.Item) -> str:
    """The test's id without the build and the attempt, so that it is the same in every run."""
    return plain_id(item) + (f"[{twist}]" if (twist := twist_of(item)) else "")


def plain_id(item: pytest.Item) -> str:
    """The same without its twist."""
    file, _, name = item.nodeid.partition("::")
    if not item.path.is_relative_to(item.config.rootpath):  # then pytest leaves the file out
        file = os.path.relpath(item.path, item.config.invocation_params.dir)
    if label := variant_of(item).label:
        name = name.replace(f"-{label}]", "]").replace(f"[{label}]", "")
    return f"{file}::{name}"


def mark_if_quick(item: pytest.Item) -> None:
    if item.path.is_relative_to(places.BUNDLE) and plain_id(item) in quick_scenarios():
        item.add_marker("quick")


@cache
def quick_scenarios() -> frozenset[str]:
    lines = (places.FIXTURES / "quick.txt").read_text().splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))


def needs_of(item: pytest.Item) -> Needs:
    """From the test's `nomad` markers and its module's; the closest wins."""
    markers = list(item.iter_markers("nomad"))
    try:
        if any(marker.args for marker in markers):
            raise BadInput("it takes only keyword arguments, such as clients=2")
        return userfiles.convert(
            {k: v for marker in reversed(markers) for k, v in marker.kwargs.items()}, Needs
        )
    except BadInput as error:
        raise BadInput(f"@pytest.mark.nomad: {error}") from None


def seconds_of(item: pytest.Item) -> float:
    try:
        return needs_of(item).seconds
    except BadInput:
        return 0  # reported when the test runs


def is_scenario(item: pytest.Item) -> bool:
    return _FIXTURE in getattr(item, "fixturenames", ())


def arrange(
    config: pytest.Config,
    items: list[pytest.Item],
    scenarios: list[pytest.Item],
    choose: Callable[[list[pytest.Item]], list[pytest.Item]] | None = None,
) -> None:
    """`choose` takes some of the scenarios that are wanted, and puts them in the order in which to start."""
    _refuse_idle_patterns(config, scenarios)
    distinct = {(item.path, _full_name(item)): item for item in scenarios}  # `random` may repeat a twist
    wanted = [item for item in distinct.values() if _is_wanted(config, item)]
    if choose:
        wanted = choose(wanted)
        items[:] = dict.fromkeys([*wanted, *items])
    if unwanted := {*scenarios} - {*wanted}:
        config.hook.pytest_deselected(items=list(unwanted))
        items[:] = [item for item in items if item not in unwanted]
    if not config.pluginmanager.has_plugin("drainproof.plugin.gating"):  # which has more to add first
        keep_shard(config, items, _full_name)
    workers = getattr(config, "workerinput", {}).get("workercount", 0)
    if workers and set(items) <= set(scenarios):
        items[:] = (_first_first if choose else longest_first)(items, workers)


def keep_shard(
    config: pytest.Config, items: list[pytest.Item], name_of: Callable[[pytest.Item], str]
) -> None:
    """With `--shard`, drops the other shards' tests. Those with one `name_of` stay together."""
    if options.get(config, "shard"):
        seconds = {item: seconds_of(item) for item in items if is_scenario(item)}
        sharding.keep_own(config, items, {item: name_of(item) for item in items}, seconds)


def _full_name(item: pytest.Item) -> str:
    return scenario_id(item) + variant_of(item).tag


def _refuse_idle_patterns(config: pytest.Config, scenarios: list[pytest.Item]) -> None:
    for pattern in options.get(config, "scenario") or ():
        if any(_names(pattern, item) for item in scenarios):
            continue
        name, at, spec = pattern.rpartition("@")
        ids = sorted({scenario_id(item) for item in scenarios})
        files = [scenario.partition("::")[0] for scenario in ids]
        if at and any(known_issues.covers(name, scenario) for scenario in ids):
            hint = f": {spec} is not one of this run's --nomad builds"
        elif close := get_close_matches(pattern, ids + files, n=1, cutoff=0.5):
            hint = f": did you mean {close[0]}?"
        else:
            hint = ": --collect-only -q lists them"
        raise pytest.UsageError(f"--scenario {pattern} names none of the selected scenarios{hint}")


def _names(pattern: str, item: pytest.Item) -> bool:
    asked = _wishes(item.config, options.get(item.config, "twist"))
    if variant_of(item).wish not in (*asked, twist_in(pattern)):
        return False
    builds = f"@{variant_of(item).spec}", variant_of(item).tag.partition("#")[0]
    return any(known_issues.covers(pattern.removesuffix(suffix), scenario_id(item)) for suffix in builds)


def _is_wanted(config: pytest.Config, item: pytest.Item) -> bool:
    if patterns := options.get(config, "scenario"):
        return any(_names(pattern, item) for pattern in patterns)
    if item.get_closest_marker("opt_in"):
        return "opt_in" in config.option.markexpr or item.session.isinitpath(item.path)
    return True


def longest_first(items: list[pytest.Item], workers: int) -> list[pytest.Item]:
    """xdist deals each worker two tests to begin with, so each long one is paired with a short one."""
    ordered = sorted(items, key=seconds_of, reverse=True)
    if len(ordered) < 2 * workers:
        return ordered
    pairs = zip(ordered[:workers], reversed(ordered[-workers:]), strict=True)
    return [item for pair in pairs for item in pair] + ordered[workers:-workers]


def _first_first(items: list[pytest.Item], workers: int) -> list[pytest.Item]:
    """For the same reason, each of the first is paired with one that comes after them all."""
    if len(items) < 2 * workers:
        return items
    pairs = zip(items[:workers], items[workers:], strict=False)
    return [item for pair in pairs for item in pair] + items[2 * workers :]
