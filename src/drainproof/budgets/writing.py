"""Records accepted findings in a budgets file, and leaves the rest of its text as it is."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import replace

from drainproof.budgets import entries
from drainproof.budgets.entries import Accepted
from drainproof.budgets.matching import Budgets
from drainproof.errors import BadInput
from drainproof.support import files, userfiles

_FRESH = f"""\
version: {entries.VERSION}

# What each job can bear, such as `- {{job: web, min_available: 2}}` or `- {{job: wiki, max_outage: 2m}}`.
budgets:
"""
_HEADING = "\n# Findings that `drainproof rehearse --write-budgets` recorded as accepted.\naccepted:\n"

Edit = tuple[int, int, str]


def starting_point(target: Path, source: Path | None) -> Path | None:
    """The file on which `target` builds, if any. Whoever loads that finds out if it is no budgets file."""
    place = Path(os.path.realpath(target))
    if not files.can_write_in(place.parent) or (place.exists() and not place.is_file()):
        raise BadInput(f"cannot write {target}: it is not a file in a folder that you can write to")
    other = source if source and Path(os.path.realpath(source)) != place else None
    if not (place.exists() and userfiles.read_text(target).strip()):
        return other
    if other:
        raise BadInput(f"{target} exists, and is not the file of --budgets: name one file, or a new one")
    return target


def save(target: Path, before: Budgets, accepted: Sequence[Accepted]) -> None:
    old = userfiles.read_text(before.path) if before.path else _FRESH
    wanted = replace(before.file, accepted=tuple(accepted))
    text = _edited(old, before.file.accepted, accepted)
    if not _reads_as(text, wanted) and "#" not in old:  # as for JSON, which has no comment to lose
        budgets = "".join(f"  - {_line(entry)}\n" for entry in wanted.budgets)
        text = _edited(_FRESH + budgets, (), accepted)
    if not _reads_as(text, wanted):
        raise BadInput(
            f"cannot add to {target} without losing its comments or exceeding the limits of a budgets file: "
            "give each entry a line of its own, or split the jobs over several files"
        )
    if before.path and b"\r" in userfiles.read_bytes(before.path):
        text = text.replace("\n", "\r\n")
    place = Path(os.path.realpath(target))
    if not (before.path == target and wanted == before.file):
        files.write(place, [text], mode=place.stat().st_mode & 0o777 if place.exists() else 0o666)


def _edited(text: str, old: Sequence[Accepted], new: Sequence[Accepted]) -> str:
    text = text if text.endswith("\n") else f"{text}\n"
    for start, end, words in sorted(_edits(text, old, new), reverse=True):
        text = text[:start] + words + text[end:]
    return text


def _edits(text: str, old: Sequence[Accepted], new: Sequence[Accepted]) -> Iterator[Edit]:
    pairs = root.value if (root := yaml.compose(text, yaml.SafeLoader)) else []
    key, items = next(((k, v) for k, v in pairs if k.value.strip().lower() == "accepted"), (None, None))
    wanted = {entry.key: entry for entry in new}
    at, indent, heading = len(text), "  ", _HEADING
    if key and items:
        at, heading = text.index("\n", _end_of(items)) + 1, ""
        if isinstance(items, yaml.SequenceNode) and not items.flow_style:
            indent = " " * items.start_mark.column
            for entry, item in zip(old, items.value, strict=True):
                start, end = item.start_mark.index, _end_of(item)
                if not (now := wanted.pop(entry.key, None)):
                    yield text.rindex("\n", 0, text.rindex("-", 0, start)), end, ""
                elif now != entry:
                    yield start, end, _line(now)
        else:
            yield key.end_mark.index, _end_of(items), ":"
    if wanted:
        yield at, at, heading + "".join(f"{indent}- {_line(entry)}\n" for entry in wanted.values())


def _end_of(node: yaml.Node) -> int:
    """The mark of a block lies beyond the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end_of(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.index)


def _line(entry: msgspec.Struct) -> str:
    defaults = {field.name: field.default for field in msgspec.structs.fields(entry)}
    fields = {key: value for key, value in msgspec.to_builtins(entry).items() if value != defaults[key]}
    return yaml.safe_dump(fields, default_flow_style=True, sort_keys=False, width=2**31).strip()


def _reads_as(text: str, wanted: entries.File) -> bool:
    with suppress(BadInput), tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(text, end="", file=file, flush=True)
        return Budgets.load(Path(file.name)).file == wanted
    return False
