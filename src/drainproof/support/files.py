"""Writes a file, whole or not at all, and without tokens."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from drainproof.errors import BadInput
from drainproof.support import redaction, userfiles


def as_json(value: object) -> str:
    """msgspec's own encoder refuses a lone surrogate, which any message of a user's may hold."""
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"))


def can_write_in(folder: Path) -> bool:
    """It need not exist yet."""
    existing = next(filter(os.path.exists, (folder, *folder.parents)))
    return existing.is_dir() and os.access(existing, os.W_OK)


def may_replace(path: Path, beginning: str) -> bool:
    """Whether it is absent, empty, or of the kind whose beginning matches this pattern."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a folder that we may not enter)
        return True
    if not path.is_file():
        return False
    text = userfiles.beginning_of(path, 16 * 1024)
    return not text or bool(re.match(beginning, text, re.DOTALL))


def write(path: Path, parts: Iterable[str], mode: int = 0o666) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)  # of a killed process with our id, and perhaps with another mode
        with open(partial, "x", encoding="utf-8", opener=lambda at, how: os.open(at, how, mode)) as file:
            file.writelines(map(redaction.scrub, parts))
        partial.replace(path)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
