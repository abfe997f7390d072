"""Makes a map from what each scenario ran of a `-cover` build."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from drainproof.errors import BadInput
from drainproof.nomad.builds.coverage import Block, Program
from drainproof.reach import go
from drainproof.reach.map import Function, Map, Scenarios
from drainproof.support import userfiles

_MAX_SOURCE = 16 * 1024**2


def survey(
    nomad: str, program: Program, source: Path, runs: Iterable[tuple[str, bool, Iterable[Block]]]
) -> Map:
    """Each of `runs` has a scenario's id, whether it was twisted, and the blocks that it ran.

    A twist counts only for what no scenario runs without one.
    """
    texts = {path: _lines_of(source, path, program) for path in program.blocks}  # first, as it may fail
    scenarios: dict[str, Scenarios] = {}
    plain: dict[Block, Scenarios] = defaultdict(int)
    twisted: dict[Block, Scenarios] = defaultdict(int)
    for scenario, has_twist, blocks in runs:
        bit, into = scenarios.setdefault(scenario, 1 << len(scenarios)), twisted if has_twist else plain
        for block in blocks:
            into[block] |= bit
    who = twisted | plain
    code = {path: dict(_functions(texts[path], blocks, who)) for path, blocks in program.blocks.items()}
    ran = {path for path, functions in code.items() if any(f.run_by for f in functions.values())}
    return Map(nomad, list(scenarios), {path: code[path] if path in ran else {} for path in code})


def _lines_of(source: Path, path: str, program: Program) -> list[str]:
    lines = userfiles.read_text(source / path, _MAX_SOURCE).split("\n")
    within = dict(enumerate(map(go.Reader().place, lines), 1))
    for number, name in program.functions.get(path, {}).items():  # the line on which its body opens
        if (within.get(number) or "").rpartition(".")[2] != name:
            raise BadInput(f"{source} is not the source of that build, which has {name} at {path}:{number}")
    return lines


def _functions(
    lines: list[str], blocks: list[Block], who: dict[Block, Scenarios]
) -> Iterator[tuple[str, Function]]:
    by_line: dict[int, Scenarios] = defaultdict(int)
    for block in blocks:
        for number in block.lines:
            by_line[number] |= who.get(block, 0)
    reader = go.Reader()
    functions: dict[str, dict[str, Scenarios]] = defaultdict(lambda: defaultdict(int))
    for number, text in enumerate(lines, 1):
        if (name := reader.place(text)) and number in by_line and go.is_code(text):
            functions[name][go.fingerprint(text)] |= by_line[number]
    for name, ran in functions.items():
        run_by = next(filter(None, ran.values()), 0)  # whoever runs a function runs its first line
        yield name, Function(run_by, {line: some for line, some in ran.items() if some not in (0, run_by)})
