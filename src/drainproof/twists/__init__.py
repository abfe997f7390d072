"""The bundled twists, one to a file. A new file is found by itself."""

import hashlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from drainproof.errors import BadInput, unknown
from drainproof.support import definitions
from drainproof.twisting.twist import ALL, NONE, RANDOM, Timed, Twist


def load(paths: Iterable[Path] = ()) -> dict[str, Twist]:
    """The bundled twists, and those that the users' Python files define, by name."""
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    bundled = [value for module in modules for value in vars(module).values() if isinstance(value, Twist)]
    return definitions.load(bundled, paths, Twist)


def wishes(given: Sequence[str], twists: Mapping[str, Twist]) -> list[str]:
    """The values of `--twist`, checked, and with each twist in place of `all`."""
    found: list[str] = []
    for wish in (word.strip().lower() for text in given for word in text.split(",")):
        name, at, moment = wish.partition("@")
        if name not in (names := [*twists, NONE, RANDOM, ALL]):
            raise BadInput(unknown("twist", name, names))
        if at and name not in twists:
            raise BadInput(f"only a twist's own name takes a moment, and {name!r} is none")
        if at and moment not in twists[name].moments:
            raise BadInput(f"{name} has an {unknown('moment', moment, twists[name].moments)}")
        found += twists if name == ALL else [wish]
    return list(dict.fromkeys(found))


def choose(wish: str, twists: Mapping[str, Twist], scenario: str, seed: int, *, upgrades: bool) -> Timed:
    """Fills in what the wish leaves open, alike on every machine and whatever else is selected."""

    def drawn(choices: Iterable[str], purpose: str) -> str:
        return min(
            choices, key=lambda c: hashlib.sha256(repr((seed, scenario, purpose, c)).encode()).digest()
        )

    name, _, moment = wish.partition("@")
    if name == RANDOM:
        name = drawn((name for name, twist in twists.items() if upgrades or not twist.needs.upgrade), RANDOM)
    return Timed(twists[name], moment or drawn(twists[name].moments, name))
