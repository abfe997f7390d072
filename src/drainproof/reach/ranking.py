"""Which scenarios reach a patch, and which of them have the most to do with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from drainproof.reach import go
from drainproof.reach.diffs import File, Line, Patch
from drainproof.reach.map import Function, Map, Scenarios

# What it is worth that a scenario runs each of these. The worth is shared among all that do.
_CHANGED_LINE = 1.0
_LINE_NEARBY = 0.5
_REST_OF_FUNCTION = 0.5
_REST_OF_FILE = 0.25


class Reach(NamedTuple):
    scores: dict[str, float]  # of the scenarios that reach the patch
    unreached: list[str]  # the changed functions and files that no scenario runs


def of(patch: Patch, chart: Map) -> Reach:
    worth: dict[Scenarios, float] = defaultdict(float)
    reaching, unreached = 0, []
    for file in patch.files:
        path = chart.path_of(file.path)
        around = chart.sets_in([path] if path in chart.code else chart.files_in(path.rpartition("/")[0]))
        for who in around:
            worth[who] += _REST_OF_FILE / len(around)
        for name, lines in _changed_functions(file).items():
            if function := chart.function(path, name) if name else None:
                sets = {function.run_by, *function.lines.values()} - {0}
                for who, amount in _clues(function, lines):
                    worth[who] += amount
            else:  # a type, or a function that is new to the map, may matter to whoever runs its file
                sets = around
            for who in sets:
                reaching |= who
            if not sets:
                unreached.append(f"{path} {name}" if function else path)
    scores = dict.fromkeys(chart.names(reaching), 0.0)
    for who, amount in worth.items():
        for scenario in chart.names(who & reaching):
            scores[scenario] += amount / who.bit_count()
    return Reach(scores, list(dict.fromkeys(unreached)))


def in_order(scores: Mapping[str, float], seconds: Mapping[str, list[float]]) -> dict[str, list[float]]:
    """The scenarios of `seconds`, the most specific first, and of equals the shortest."""
    return dict(sorted(seconds.items(), key=lambda pair: (-round(scores[pair[0]], 9), sum(pair[1]), pair[0])))


def _changed_functions(file: File) -> dict[str, list[Line]]:
    by_name = defaultdict(list)
    for line in file.lines:
        by_name[line.function or go.OUTSIDE].append(line)
    return {name: lines for name, lines in by_name.items() if any(line.kind != " " for line in lines)}


def _clues(function: Function, lines: list[Line]) -> Iterator[tuple[Scenarios, float]]:
    changed = [line for line in lines if line.kind != " "]
    for amount, some in (_CHANGED_LINE, changed), (_LINE_NEARBY, lines):
        sets = {function.lines.get(go.fingerprint(line.text), function.run_by) for line in some}
        yield from ((who, amount) for who in sets)
    sets = {function.run_by, *function.lines.values()}
    yield from ((who, _REST_OF_FUNCTION / len(sets)) for who in sets)
