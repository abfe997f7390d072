"""Rules and twists that users define in Python files of their own."""

import runpy
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeVar

from drainproof.errors import BadInput
from drainproof.support import userfiles

_MAX_BYTES = 1024**2


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


def load(built_in: Iterable[T], paths: Iterable[Path], kind: type[T]) -> dict[str, T]:
    """Ours and theirs, by name."""
    known, word = {item.name: item for item in built_in}, kind.__name__.lower()
    for path in paths:
        if path.is_file() and path.stat().st_size > _MAX_BYTES:
            raise BadInput(f"{path} is larger than the limit of {userfiles.size_in_words(_MAX_BYTES)}")
        try:
            found = [value for value in runpy.run_path(str(path)).values() if isinstance(value, kind)]
        except Exception as error:
            raise BadInput(f"cannot load {word}s from {path}: {type(error).__name__}: {error}") from None
        if not found:
            raise BadInput(f"{path} defines no {word}: decorate a function with @drainproof.{word}")
        for item in found:
            if known.setdefault(item.name, item) is not item:
                raise BadInput(f"{path}: there already is a {word} named {item.name!r}")
    return known
