"""Which of a patch's new lines a run has executed, by the coverage of a build that has the patch."""

from collections.abc import Callable, Collection

from drainproof.nomad.builds.coverage import Block, Program
from drainproof.reach import go
from drainproof.reach.diffs import File, Patch
from drainproof.support.patches import LinesRun, SourceLine

_LONGEST_SIGNATURE = 20  # lines


def measure(
    patch: Patch, program: Program, ran: Collection[Block], path_of: Callable[[str], str], nomad: str
) -> LinesRun:
    total, unrun, unmeasured = 0, [], []
    for file in patch.files:
        path = path_of(file.path)
        added = [line for line in file.lines if line.kind == "+" and line.function != go.OUTSIDE]
        if path not in program.blocks:
            unmeasured += [path] if added else []
            continue
        if misfit := _misfit(file, program.functions.get(path, {})):
            return LinesRun(nomad=nomad, doubt=f"it was not built from this patch: {path} {misfit}")
        for line in added:
            if blocks := [block for block in program.blocks[path] if line.number in block.lines]:
                total += 1
                if not any(block in ran for block in blocks):
                    unrun.append(SourceLine(path, line.number, line.text.strip()))
    return LinesRun(nomad=nomad, total=total, unrun=tuple(unrun), unmeasured=tuple(unmeasured))


def _misfit(file: File, functions: dict[int, str]) -> str | None:
    """Go's data has only line numbers. Those of another build would say that the wrong lines ran."""
    for line in file.lines:
        if line.kind == "-" or not line.function:
            continue
        before = max((number for number in functions if number <= line.number), default=0)
        after = min((number for number in functions if number >= line.number), default=0)
        if line.text.rstrip().endswith(("(", ",")) and after - line.number < _LONGEST_SIGNATURE:
            opens = [before, after]  # it may be part of a signature, which Go counts from its last line
        else:
            opens = [line.number if go.declared(line.text) else before]
        if line.function.rpartition(".")[2] not in map(functions.get, opens):
            return f"has no {line.function} at line {line.number} there"
    return None
