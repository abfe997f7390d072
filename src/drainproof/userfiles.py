"""Reads the files that users write, as they really save them."""

import codecs
import re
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


# Left to YAML, version 1.10 would become the number 1.1, and a date-like name a date.
for _tag in ("float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _parse(text: str) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise BadInput(f"{where}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"not valid YAML: {error}") from None


def _check_size(text: str) -> None:
    """Measures the document as it will be once aliases are expanded, without expanding them."""
    anchors: dict[str | None, int] = {}
    parents: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = parents.pop()
            anchors[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in parents):
                raise BadInput(f"the alias *{event.anchor} contains itself")
            values += anchors.get(event.anchor, 0)
        values += 1
        if len(parents) > MAX_DEPTH:
            raise BadInput(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise BadInput(f"it holds more than the limit of {MAX_VALUES} values")


def _fold(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def _tidy(value: Any, shape: types.Type) -> Any:
    """Forgives what cannot be misread: letter case, `-` for `_`, a lone item for a list, a blank value."""
    match shape:
        case types.UnionType() if value is not None:
            options = [option for option in shape.types if not isinstance(option, types.NoneType)]
            return _tidy(value, options[0]) if len(options) == 1 else value
        case types.StructType() if isinstance(value, dict):
            return _tidy_fields(value, {field.encode_name: field.type for field in shape.fields})
        case types.ListType() | types.VarTupleType() | types.FrozenSetType():
            items = value if isinstance(value, list | tuple | set | frozenset) else [value]
            return [_tidy(item, shape.item_type) for item in items]
        case types.StrType() if type(value) is int:
            return str(value)
        case types.LiteralType() if isinstance(value, str):
            if choice := {_fold(option): option for option in shape.values}.get(_fold(value)):
                return choice
            raise BadInput(unknown("value", value, map(str, shape.values)))
    return value


def _tidy_fields(mapping: dict[Any, Any], fields: dict[str, types.Type]) -> dict[str, Any]:
    tidy: dict[str, Any] = {}
    for key, value in mapping.items():
        name = _fold(key)
        if name not in fields:
            raise BadInput(unknown("key", str(key), fields))
        if name in tidy:
            raise BadInput(f"the key {name!r} is given twice")
        if value is not None:
            tidy[name] = _tidy(value, fields[name])
    return tidy
