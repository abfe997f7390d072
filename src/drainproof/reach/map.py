"""The map: which scenarios ran each function of Nomad. docs/reference/reports.md describes its file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.support import files, places, userfiles

VERSION = 1
BUNDLED = places.FIXTURES / "map.json"
BEGINNING = r'\{"version":\d+,\s*"nomad":'
MAX_BYTES = 64 * 1024**2

Scenarios = int  # a set of them: bit N stands for the Nth of the map's scenarios


class Function(Struct, frozen=True):
    run_by: Scenarios
    lines: dict[str, Scenarios] = {}  # by fingerprint, those that only some of them ran


class _Stored(Struct, frozen=True):
    version: int
    nomad: str
    scenarios: list[str]
    sets: list[str]  # in hexadecimal
    files: dict[str, dict[str, str]]  # by path and function: "SET FINGERPRINT:SET ...", with indexes of sets


class Map:
    def __init__(self, nomad: str, scenarios: list[str], code: Mapping[str, Mapping[str, Function]]) -> None:
        self.nomad = nomad  # the build that was measured, in words
        self.scenarios = scenarios
        self.code = code  # by path and name. A file in which nothing ran is empty.

    def names(self, scenarios: Scenarios) -> list[str]:
        return [name for index, name in enumerate(self.scenarios) if scenarios >> index & 1]

    def path_of(self, path: str) -> str:
        """Without the folders that a diff has put before Nomad's own."""
        parts = PurePosixPath(path).parts
        tails = ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]
        known = [tail for tail in tails if tail in self.code]
        return next(iter(known or [tail for tail in tails if self.files_in(_folder(tail))]), path)

    def files_in(self, package: str) -> list[str]:
        return self._packages.get(package, [])

    def function(self, path: str, name: str) -> Function | None:
        """Also one that has moved within its package, or into a package below that."""
        if found := self.code.get(path, {}).get(name):
            return found
        near = (
            pair for pair in self._by_name.get(name.lower(), ()) if pair[0].startswith(f"{_folder(path)}/")
        )
        return min(near, key=lambda pair: pair[0].count("/"), default=("", None))[1]

    def sets_in(self, paths: Iterable[str]) -> set[Scenarios]:
        """Who ran each part of these files."""
        functions = (function for path in paths for function in self.code[path].values())
        return {who for function in functions for who in (function.run_by, *function.lines.values()) if who}

    def area(self, word: str) -> list[str]:
        """The scenarios that bear on the package or file whose path ends with this word.

        Nearly all of them run some of the drainer, say. So these are the ones that run something there that
        few do, and more only where the area would otherwise not be run in full.
        """
        ending, chosen = f"/{word.lower().strip('/')}", 0
        paths = [p for p in self.code if any(f"/{name}".lower().endswith(ending) for name in (p, _folder(p)))]
        for who in sorted(self.sets_in(paths), key=lambda who: (who.bit_count(), who)):
            if who.bit_count() <= len(self.scenarios) / 10 or not who & chosen:
                chosen |= who
        return self.names(chosen)

    @cached_property
    def _packages(self) -> dict[str, list[str]]:
        packages = defaultdict(list)
        for path in self.code:
            packages[_folder(path)].append(path)
        return packages

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, Function]]]:
        by_name = defaultdict(list)
        for path, functions in self.code.items():
            for name, function in functions.items():
                by_name[name.lower()].append((path, function))
        return by_name

    def save(self, path: Path) -> None:
        """With a line for each file, so that two maps can be compared."""
        index = {who: n for n, who in enumerate([0, *sorted(self.sets_in(self.code), key=_commonest_first)])}

        def brief(function: Function) -> str:
            lines = (f"{line}:{index[who]}" for line, who in function.lines.items())
            return " ".join([str(index[function.run_by]), *lines])

        code = {file: {name: brief(f) for name, f in self.code[file].items()} for file in sorted(self.code)}
        stored = _Stored(VERSION, self.nomad, self.scenarios, [f"{who:x}" for who in index], code)
        files.write(path, [re.sub(r'(?<=[]}],)(?=")', "\n", files.as_json(stored)), "\n"])


def _commonest_first(who: Scenarios) -> tuple[int, int]:
    return -who.bit_count(), who


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def refreshed() -> Path:
    """Where `drainproof map` writes by default."""
    return places.cache_dir() / "map.json"


def path_in_use(given: str | None) -> Path:
    return places.expand(given) if given else refreshed() if refreshed().exists() else BUNDLED


@cache
def load(path: Path) -> Map:
    document = userfiles.load_json(path, MAX_BYTES)
    try:
        if isinstance(document, dict) and isinstance(v := document.get("version"), int) and v > VERSION:
            raise BadInput(f"{path} has format version {v}: read it with a newer drainproof")
        stored = msgspec.convert(document, _Stored)
        sets = [int(who, 16) for who in stored.sets]
        code = {file: dict(_functions(functions, sets)) for file, functions in stored.files.items()}
    except (ValueError, IndexError, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is not a map that `drainproof map` wrote: {error}") from None
    return Map(stored.nomad, stored.scenarios, code)


def _functions(stored: dict[str, str], sets: list[Scenarios]) -> Iterator[tuple[str, Function]]:
    for name, text in stored.items():
        run_by, *lines = text.split()
        pairs = (line.split(":") for line in lines)
        yield name, Function(sets[int(run_by)], {line: sets[int(who)] for line, who in pairs})
