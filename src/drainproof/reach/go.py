"""The little that we need to know of Go source. It relies on gofmt's layout, so a part of a file will do."""

import re
import zlib

OUTSIDE = ""  # in place of a function's name: a type, a constant or a variable of the package

_FUNCTION = re.compile(r"func (?:\((?:\w+ )?\*?(\w+)[^)]*\) )?(\w+)")
_OTHER = re.compile(r"(type|var|const|import|package)\b")
_NO_CODE = re.compile(r"\s*([{}(),\s]*|(package|import) .*|([\w.]+ )?\"[\w./-]+\")\s*(//.*)?")


def is_product(path: str) -> bool:
    """Whether the file may be compiled into Nomad."""
    return path.endswith(".go") and not path.endswith("_test.go")


def is_code(line: str) -> bool:
    """As against a comment, an import, or a bracket alone."""
    return not _NO_CODE.fullmatch(line)


def declared(line: str) -> str | None:
    """The function that begins on this line, as `Type.Method` or `function`."""
    return ".".join(filter(None, found.groups())) if (found := _FUNCTION.match(line)) else None


def fingerprint(line: str) -> str:
    """Finds a line again within its function, wherever that has moved."""
    return f"{zlib.crc32(''.join(line.split()).encode(errors='replace')) & 0xFFFFF:x}"


class Reader:
    """Is given one line after another, and says which function each is in. None is for "cannot tell"."""

    def __init__(self) -> None:
        self.within: str | None = None

    def place(self, line: str) -> str | None:
        if name := declared(line):
            self.within = name
        elif _OTHER.match(line):
            self.within = OUTSIDE
        within = self.within
        if line.startswith(("}", "func ")) and line.partition("//")[0].rstrip().endswith("}"):
            self.within = OUTSIDE
        return within
