"""Reads the files that users write, as they really save them."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect as types
import yaml

from drainproof.errors import BadInput, unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
MAX_VALUES = 20_000

T = TypeVar("T")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """The file's text with LF line ends, from UTF-8 or from UTF-16 with a byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise BadInput(f"{path} is larger than the limit of {max_bytes // 1024} KiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def load_yaml(path: Path, shape: type[T], *, newest: int = 1) -> T:
    """Reads a YAML mapping into a msgspec struct. `newest` is the latest `version` we understand."""
    text = read_text(path)
    try:
        document = _parse(text)
        if not isinstance(document, dict):
            raise BadInput("it is empty" if document is None else "expected `key: value` lines")
        version = next((value for key, value in document.items() if _fold(key) == "version"), 1)
        if str(version) not in map(str, range(1, newest + 1)):
            raise BadInput(f"its format version is {version}, but this drainproof reads up to {newest}")
        return convert(document, shape)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def convert(document: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(_tidy(document, types.type_info(shape)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(str(error).replace("`$.", "`")) from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise BadInput(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _number_or_text(_: yaml.SafeLoader, node: yaml.ScalarNode) -> Any:
    """Left to YAML, version 1.10 would become 1.1, the id 0123 would be 83, and a date-like name a date."""
    for kind in int, float:
        with suppress(ValueError, TypeError):
            if repr(kind(node.value)) == node.value:
                return kind(node.value)
    return node.value


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number_or_text)


def _parse(text: str) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise BadInput(f"{where}not valid YAML: {error.problem}{_invisible(text, error)}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"not valid YAML: {error}") from None


def _invisible(text: str, error: yaml.MarkedYAMLError) -> str:
    """Names the likely cause if it is a character that looks like a space."""
    lines = text.split("\n")[: error.problem_mark.line + 1] if error.problem_mark else []
    for number, line in list(enumerate(lines, 1))[-2:]:
        for character, name in ("\t", "a tab"), ("\xa0", "a no-break space"):
            if character in line:
                return f" (line {number} has {name}: use plain spaces)"
    return ""


@dataclass
class _Size:
    values: int = 1
    characters: int = 0
    depth: int = 0

    def take_in(self, child: "_Size") -> None:
        self.values += child.values
        self.characters += child.characters
        self.depth = max(self.depth, child.depth + 1)
        if self.values > MAX_VALUES:
            raise BadInput(f"it holds more than the limit of {MAX_VALUES} values")
        if self.characters > MAX_BYTES:
            raise BadInput(f"its aliases make it larger than the limit of {MAX_BYTES // 1024} KiB")


def _check_size(text: str) -> None:
    """Measures the document as it will be once aliases are expanded, without expanding them."""
    anchors: dict[str | None, _Size] = {}
    parents = [_Size()]
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append(anchors.setdefault(event.anchor, _Size()) if event.anchor else _Size())
            size = None
        elif isinstance(event, yaml.CollectionEndEvent):
            size = parents.pop()
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = _Size(characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, _Size())
            if any(size is parent for parent in parents):
                raise BadInput(f"the alias *{event.anchor} contains itself")
        else:
            continue
        if len(parents) - 1 + (size.depth if size else 0) > MAX_DEPTH:
            raise BadInput(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        if size:
            parents[-1].take_in(size)


def _fold(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def _tidy(value: Any, shape: types.Type) -> Any:
    """Forgives what cannot be misread: letter case, `-` for `_`, a lone item for a list, a blank value."""
    match shape:
        case types.UnionType() if value is not None:
            options = [option for option in shape.types if not isinstance(option, types.NoneType)]
            return _tidy(value, options[0]) if len(options) == 1 else value
        case types.StructType() if isinstance(value, dict):
            fields = {field.encode_name: field.type for field in shape.fields}
            return _tidy_fields(value, fields, getattr(shape.cls, "NEVER_BLANK", ()))
        case types.ListType() | types.VarTupleType() | types.FrozenSetType():
            items = value if isinstance(value, list | tuple | set | frozenset) else [value]
            return [_tidy(item, shape.item_type) for item in items]
        case types.StrType() if type(value) in (int, float):
            return str(value)
        case types.LiteralType() if isinstance(value, str):
            if choice := {_fold(option): option for option in shape.values}.get(_fold(value)):
                return choice
            raise BadInput(unknown("value", value, map(str, shape.values)))
    return value


def _tidy_fields(
    mapping: dict[Any, Any], fields: dict[str, types.Type], never_blank: tuple[str, ...]
) -> dict[str, Any]:
    tidy: dict[str, Any] = {}
    for key, value in mapping.items():
        name = _fold(key)
        if name not in fields:
            raise BadInput(unknown("key", str(key), fields))
        if name in tidy:
            raise BadInput(f"the key {name!r} is given twice")
        if name in never_blank and not (value.strip() if isinstance(value, str) else value):
            raise BadInput(f"`{name}` is blank: fill it in, or leave the key out to match everything")
        if value is not None:
            tidy[name] = _tidy(value, fields[name])
    return tidy
