"""Reads the files that users write, as they really save them."""

import io
import json
import re
import sys
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect as types
import yaml

from drainproof.errors import BadInput, unknown

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
MAX_VALUES = 20_000
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels, or an alias contains itself"
DASH = Path("-")  # standard input or output

T = TypeVar("T")


def _first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def beginning_of(path: Path, max_bytes: int) -> str:
    """To tell what kind of file it is, whatever it holds."""
    data = _first_bytes(path, max_bytes)
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    return _within(max_bytes, _first_bytes(path, max_bytes + 1), path)


def _within(max_bytes: int, data: bytes, path: Path) -> bytes:
    if len(data) > max_bytes:
        raise BadInput(f"{path} is larger than the limit of {size_in_words(max_bytes)}")
    return data


def size_in_words(size: int) -> str:
    power = max(power for power in (1, 2, 3) if power == 1 or size >= 1024**power)
    return f"{size // 1024**power} {'KMG'[power - 1]}iB"


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Without a byte order mark, and with plain line ends."""
    data = read_bytes(path, max_bytes)
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeError as error:
        raise BadInput(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None


def load_json(path: Path, max_bytes: int) -> Any:
    data = sys.stdin.buffer.read(max_bytes + 1) if path == DASH else _first_bytes(path, max_bytes + 1)
    try:
        return json.loads(_within(max_bytes, data, path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}") from None


def load_yaml(path: Path, shape: type[T], *, newest: int = 1) -> T:
    """Reads a YAML mapping into a msgspec struct. `newest` is the latest `version` we understand."""
    data = read_bytes(path)
    try:
        document = _parse(data)
        if not isinstance(document, dict):
            raise BadInput("it is empty" if _as_read(document) is None else "expected `key: value` lines")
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


def _parse(data: bytes) -> Any:
    try:
        return yaml.load(data, _Loader)
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise BadInput(f"{where}not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise BadInput(f"line {line}: this is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except (ValueError, OverflowError) as error:  # an escape that names no character
        raise BadInput(f"not valid YAML: {error}") from None


class _Scalar(str):
    """The text as it was typed. What YAML would make of it counts only where text is not wanted."""

    read: object


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_tree(node)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except KeyError:  # `!!bool maybe`
            raise BadInput(f"line {node.start_mark.line + 1}: {node.value!r} is not true or false") from None

    def construct_typed(self, node: yaml.ScalarNode) -> _Scalar:
        scalar = _Scalar(self.construct_scalar(node))
        if node.tag.endswith(":bool"):
            scalar.read = self.construct_yaml_bool(node)
        else:
            scalar.read = None if node.tag.endswith(":null") else _number_or_text(str(scalar))
        return scalar


for _tag in ("bool", "null", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_typed)


def _number_or_text(text: str) -> object:
    """Left to YAML, version 1.10 would be 1.1, the id 0123 would be 83, and a date-like name a date."""
    for kind in int, float:
        with suppress(ValueError):
            if repr(kind(text)) == text:
                return kind(text)
    return text


def _as_read(value: Any, text_keys: tuple[str, ...] = (), is_text: bool = False) -> Any:
    """For a value of no set type. Keys are text, and so is all that is under one of `text_keys`."""
    if isinstance(value, dict):
        return {str(k): _as_read(v, text_keys, is_text or k in text_keys) for k, v in value.items()}
    if isinstance(value, list):
        return [_as_read(item, text_keys, is_text) for item in value]
    if isinstance(value, _Scalar):
        return str(value) if is_text else value.read
    return value


def _check_tree(root: yaml.Node) -> None:
    """Goes level by level, and counts an alias as all that it stands for."""
    level, values, characters = [root], 0, 0
    for _ in range(MAX_DEPTH + 1):
        values += len(level)
        characters += sum(len(node.value) for node in level if isinstance(node, yaml.ScalarNode))
        if values > MAX_VALUES:
            raise BadInput(f"it holds more than the limit of {MAX_VALUES} values")
        if characters > MAX_BYTES:
            raise BadInput(f"its aliases make it larger than the limit of {MAX_BYTES // 1024} KiB")
        level = list(islice(chain.from_iterable(map(_children, level)), MAX_VALUES))
    if level:
        raise BadInput(_TOO_DEEP)


def _children(node: yaml.Node) -> list[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return node.value if isinstance(node, yaml.SequenceNode) else []
    seen = set()
    for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise BadInput(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
        seen.add(key.value)
    return list(chain.from_iterable(node.value))


def _fold(key: object) -> str:
    return re.sub(r"[-\s]", "_", str(key).strip().lower())


def _tidy(value: Any, shape: types.Type, text_keys: tuple[str, ...] = ()) -> Any:
    """Forgives what cannot be misread: letter case, `-` for `_`, a lone item for a list, a blank value."""
    match shape:
        case types.UnionType() if not _is_null(value):
            options = [option for option in shape.types if not isinstance(option, types.NoneType)]
            if len(options) > 1 and isinstance(value, dict) and isinstance(options[0], types.StructType):
                return _tidy_tagged(value, [o for o in options if isinstance(o, types.StructType)])
            return _tidy(value, options[0]) if len(options) == 1 else _as_read(value)
        case types.StructType() if isinstance(value, dict):
            return _tidy_fields(value, shape)
        case types.DictType() if isinstance(value, dict):
            if isinstance(shape.value_type, types.AnyType):
                return _as_read(value, text_keys)
            return {str(key): _tidy(item, shape.value_type) for key, item in value.items()}
        case types.ListType() | types.VarTupleType() | types.FrozenSetType():
            items = value if isinstance(value, list | tuple | set | frozenset) else [value]
            return [_tidy(item, shape.item_type) for item in items]
        case types.StrType() if type(value) in (int, float, _Scalar):
            return str(value)
        case types.LiteralType() if isinstance(value, str):
            if choice := {_fold(option): option for option in shape.values}.get(_fold(value)):
                return choice
            raise BadInput(unknown("value", str(value), map(str, shape.values)))
    return _as_read(value)


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, _Scalar) and value.read is None)


def _tidy_tagged(mapping: dict[Any, Any], options: list[types.StructType]) -> dict[str, Any]:
    """One of its keys says which of the structs it is."""
    shapes, tag_field = {str(option.tag): option for option in options}, str(options[0].tag_field)
    if (key := next((key for key in mapping if _fold(key) == tag_field), None)) is None:
        raise BadInput(f"`{tag_field}` is missing beside {', '.join(map(str, mapping)) or 'nothing'}")
    tag = _tidy(str(mapping[key]), types.LiteralType(tuple(shapes)))
    return {tag_field: tag} | _tidy_fields({k: v for k, v in mapping.items() if k != key}, shapes[tag])


def _tidy_fields(mapping: dict[Any, Any], shape: types.StructType) -> dict[str, Any]:
    fields = {field.encode_name: field.type for field in shape.fields}
    tidy: dict[str, Any] = {}
    for key, value in mapping.items():
        name = _fold(key)
        if name not in fields:
            raise BadInput(unknown("key", str(key), fields))
        if name in tidy:
            raise BadInput(f"the key {name!r} is given twice")
        is_blank = _is_null(value) or not (value.strip() if isinstance(value, str) else value)
        if is_blank and name in getattr(shape.cls, "NEVER_BLANK", ()):
            raise BadInput(f"`{name}` is blank: fill it in, or leave the key out to match everything")
        if not _is_null(value) or (value and isinstance(fields[name], types.StrType)):
            tidy[name] = _tidy(value, fields[name], getattr(shape.cls, "TEXT_KEYS", ()))
    return tidy
