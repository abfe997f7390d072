"""The moves: every subclass of `Step` in this package that has a `weight`. A new file is found by itself."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Union

from drainproof.explore.step import Step


def _find() -> list[type[Step]]:
    """Always in the same order, since that decides what a seed draws."""
    modules = [import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    classes = (item for module in modules for item in vars(module).values() if isinstance(item, type))
    moves = dict.fromkeys(item for item in classes if issubclass(item, Step) and item.weight)
    return sorted(moves, key=lambda move: (move.fault, move.__module__))


MOVES = _find()

if TYPE_CHECKING:
    AnyStep = Step
else:
    AnyStep = Union[*MOVES]
