"""The file that describes someone else's CSI plugin."""

from pathlib import Path

from msgspec import Struct

from drainproof.support import userfiles


class Description(Struct, frozen=True, kw_only=True):
    version: int = 1
    command: tuple[str, ...]


def load(path: Path) -> Description:
    return userfiles.load_yaml(path, Description)
