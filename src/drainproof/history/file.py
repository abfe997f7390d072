"""history.jsonl: a header line, one line for each record in order of time, and an end line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from drainproof.errors import BadInput
from drainproof.history import migration
from drainproof.history.records import AnyRecord, End, Header, Record
from drainproof.support import files, userfiles, versions

VERSION = 4
NAME = "history.jsonl"
MAX_BYTES = 1024**3
MAX_LINE_BYTES = 64 * 1024**2

_decoder = msgspec.json.Decoder(AnyRecord)


@dataclass(frozen=True)
class History:
    header: Header
    records: Sequence[Record]
    end: End

    def save(self, path: Path) -> None:
        files.write(path, (f"{files.as_json(record)}\n" for record in (self.header, *self.records, self.end)))

    @classmethod
    def load(cls, path: Path) -> "History":
        records = _read(path)
        if not records:
            raise BadInput(f"{path} is empty")
        header, end = records[0], records[-1]
        if not isinstance(header, Header):
            raise BadInput(f"{path} is not a history: its first line is not a header")
        if not isinstance(end, End):
            raise BadInput(f"{path} is truncated: its last line is not an end record")
        if any(isinstance(record, Header | End) for record in records[1:-1]):
            raise BadInput(f"{path} holds more than one history")
        if not re.fullmatch(versions.PATTERN, header.nomad_version):
            raise BadInput(f"{path} is damaged: {header.nomad_version!r} is not a Nomad version")
        records = sorted(records[1:-1], key=lambda record: record.at)
        if header.version < VERSION:
            header, records, end = migration.upgrade(header, records, end)
        return cls(replace(header, version=VERSION), records, end)


def found_in(place: Path) -> list[Path]:
    """The histories in or below a folder. Anything else is taken for one history."""
    found = sorted(place.rglob(NAME)) if place.is_dir() else [place]
    if not found:
        raise BadInput(f"there is no {NAME} in or below {place}")
    return found


class _Versioned(msgspec.Struct):
    version: int


def _lines(path: Path) -> Iterator[str]:
    size, stated = 0, path.stat().st_size  # a pipe states none
    with path.open(encoding="utf-8-sig") as file:
        while line := file.readline(MAX_LINE_BYTES + 1):
            size += len(line)
            if max(size, stated) > MAX_BYTES:
                raise BadInput(f"{path} is larger than the limit of {userfiles.size_in_words(MAX_BYTES)}")
            if len(line) > MAX_LINE_BYTES:
                limit = userfiles.size_in_words(MAX_LINE_BYTES)
                raise BadInput(f"{path} is not a history: a line is longer than the limit of {limit}")
            yield line


def _read(path: Path) -> list[Record]:
    records: list[Record] = []
    number, line, decoder = 0, "", _decoder
    try:
        for number, line in enumerate(_lines(path), 1):  # noqa: B007
            if not line.strip():
                continue
            if not records:
                if (version := msgspec.json.decode(line, type=_Versioned).version) > VERSION:
                    raise BadInput(f"{path} has format version {version}: read it with a newer drainproof")
                decoder = _decoder if version == VERSION else migration.decoder
            records.append(decoder.decode(line))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not a history: it is not UTF-8 text") from None
    except (msgspec.DecodeError, RecursionError) as error:
        problem = (
            "is not a history" if not records else "is damaged" if line.endswith("\n") else "is truncated"
        )
        raise BadInput(f"{path} {problem}: line {number}: {error}") from None
    return records
