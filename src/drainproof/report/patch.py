"""What a run with `--changed` says of the patch, in the terminal and as GitHub's annotations."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from drainproof.support import durations, redaction
from drainproof.support.patches import LinesRun, PatchRun, SourceLine

_SHOWN = 5


def headline(patch: PatchRun) -> str:
    if patch.nothing:
        return f"Nothing was tested for this patch: {patch.nothing}."
    budget, count = durations.in_words(patch.budget), len(patch.chosen) + len(patch.left_out)
    if not patch.left_out:
        return f"All {count} scenario(s) for this patch fit into {budget}."
    return f"Of {count} scenarios for this patch, {len(patch.chosen)} fit into {budget}: the most specific."


def of_lines(lines: LinesRun | None) -> str:
    if lines is None:
        return "To learn which of its lines ran, give --nomad a build of it with `go build -cover`."
    if lines.doubt:
        return f"{lines.nomad} cannot tell which of its lines ran: {lines.doubt}."
    if lines.unrun:
        return f"No scenario ran {len(lines.unrun)} of its {lines.total} new or altered line(s) of code."
    if lines.total:
        return f"All {lines.total} of its new or altered line(s) of code ran."
    return "It adds or alters no line of which the build counts the runs."


def summary(patch: PatchRun) -> Iterator[tuple[str, Literal["red", "green", "yellow"] | None]]:
    for text, colour in _summary(patch):
        yield redaction.printable(text), colour


def _summary(patch: PatchRun) -> Iterator[tuple[str, Literal["red", "green", "yellow"] | None]]:
    yield f"Patch: {patch.origin}. Scenarios were chosen by {patch.map}.", None
    for place in patch.unreached:
        yield f"By that map, no scenario reaches {place}", "yellow"
    yield headline(patch), "red" if patch.nothing else None
    if patch.left_out:
        yield f"A larger --budget adds the {len(patch.left_out)} that were left out, beginning with:", None
        yield from ((f"  {scenario}", None) for scenario in patch.left_out[:_SHOWN])
    if not patch.nothing:
        lines = patch.lines
        yield of_lines(lines), ("green" if lines.total and not lines.unrun else "yellow") if lines else None
        for line in lines.unrun if lines else ():
            yield f"  {line.path}:{line.number}: {line.text.expandtabs(1)}", None
        for path in lines.unmeasured if lines else ():
            yield f"The build has no coverage of {path}: see its -coverpkg.", "yellow"


def items(patch: PatchRun) -> list[str]:
    """For a list in Markdown."""
    return [text.strip() for text, _ in summary(patch)]


def annotations(patch: PatchRun) -> Iterator[str]:
    """Commands that GitHub Actions reads from a step's output. It shows few, so neighbours share one."""
    if os.environ.get("GITHUB_ACTIONS") != "true" or not patch.lines:
        return
    for first, last in _stretches(patch.lines.unrun):
        path = redaction.printable(first.path).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
        what = "this line" if first is last else "these lines"
        place = f"file={path},line={first.number},endLine={last.number}"
        yield f"::warning {place},title=drainproof::No drain scenario ran {what}."


def _stretches(lines: Sequence[SourceLine]) -> Iterator[tuple[SourceLine, SourceLine]]:
    breaks = [
        n for n, (a, b) in enumerate(pairwise(lines), 1) if (a.path, a.number + 1) != (b.path, b.number)
    ]
    for start, end in pairwise([0, *breaks, len(lines)] if lines else []):
        yield lines[start], lines[end - 1]


def merged(patches: Sequence[PatchRun]) -> PatchRun | None:
    """Of the shards of one run: a line has run if any of them ran it."""
    if len({(patch.origin, patch.budget) for patch in patches}) != 1:
        return None
    late = {name for patch in patches for name in patch.left_out}
    chosen = tuple(name for name in patches[0].chosen if name not in late)
    left_out = tuple(dict.fromkeys(name for patch in patches for name in patch.left_out))
    lines = patches[0].lines
    if measured := [patch.lines for patch in patches if patch.lines and not patch.lines.doubt]:
        unrun = tuple(line for line in measured[0].unrun if all(line in other.unrun for other in measured))
        lines = replace(measured[0], unrun=unrun)
    return replace(patches[0], chosen=chosen, left_out=left_out, lines=lines)
