"""Reads a patch: a unified diff, or what a checkout has changed since its merge base."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.reach import go
from drainproof.support import places, userfiles

MAX_BYTES = 64 * 1024**2

# The branches that patches are made for, here or in any remote.
_TRUNKS = [f"refs/{at}/{name}" for at in ("heads", "remotes/*") for name in ("main", "master", "release/*")]
_DIFF = "diff --no-color --no-ext-diff --no-textconv --unified=3 --src-prefix=a/ --dst-prefix=b/"


class Line(Struct, frozen=True, array_like=True):
    kind: Literal["+", "-", " "]
    number: int  # in the patched file, or 0 if it was removed
    function: str | None  # None if the diff does not show it
    text: str


class File(Struct, frozen=True):
    path: str
    lines: list[Line]  # of code, in the order of the diff: those that changed, and those around them


class Patch(Struct, frozen=True, kw_only=True):
    origin: str  # in words
    files: list[File]  # the Go files whose code it changes
    others: list[str] = []  # the other files that it changes
    edited_at: float = 0.0  # of a checkout: when the last of `files` was saved


@cache  # standard input and a pipe can be read only once
def text_of(given: str) -> str:
    if given == "-":
        try:
            data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_BYTES + 1)
        except OSError:
            raise BadInput("pytest keeps standard input: name a file, or use `drainproof run`") from None
    else:
        data = userfiles.read_bytes(places.expand(given), MAX_BYTES)
    return data.decode(json.detect_encoding(data), errors="replace")


def is_checkout(given: str) -> bool:
    return given != "-" and os.path.isdir(places.expand(given))  # noqa: PTH112 (Path.is_dir may raise)


def read(given: str, base: str | None = None) -> Patch:
    """`given` is a folder in a checkout, a file, or `-`. A checkout is compared with where it left `base`."""
    if not given.strip():
        raise BadInput("--changed needs a checkout of Nomad, a diff, or - for standard input")
    if is_checkout(given):
        return _of_checkout(places.expand(given), base)
    if base:
        raise BadInput("--changed-base is for a checkout: a diff has its base already")
    if len(text := text_of(given)) > MAX_BYTES:
        raise BadInput(f"the diff is larger than the limit of {userfiles.size_in_words(MAX_BYTES)}")
    return parse(text, "standard input" if given == "-" else given)


def parse(text: str, origin: str) -> Patch:
    from unidiff.errors import UnidiffParseError
    from unidiff.patch import PatchSet

    try:
        patched = PatchSet(re.sub(r"\r*\n|\r", "\n", re.sub(r"\x1b\[[\d;]*m", "", text)))
    except UnidiffParseError as error:
        raise BadInput(f"{origin} is not a whole unified diff: {str(error).strip()}") from None
    if text.strip() and not patched:
        raise BadInput(f"{origin} is not a unified diff, such as `git diff` writes")
    files, others = [], []
    for one in patched:
        path = (one.source_file if one.target_file == "/dev/null" else one.target_file).strip('" ')
        path = re.sub(r"^[abciow]/", "", path.replace("\\", "/"))
        hunks = (
            (hunk.section_header, [(x.line_type, x.target_line_no, x.value) for x in hunk]) for hunk in one
        )
        sides = go.Reader(), go.Reader()
        lines = [line for hunk in hunks for line in _code_in(*hunk, *sides)] if go.is_product(path) else []
        if any(line.kind != " " for line in lines):
            files.append(File(path, lines))
        else:
            others.append(path)
    return Patch(origin=origin, files=files, others=others)


def _code_in(
    heading: str, lines: list[tuple[str, int | None, str]], old: go.Reader, new: go.Reader
) -> Iterator[Line]:
    """Git heads a hunk with the old side's last declaration. An earlier hunk may have split that function."""
    if old.within is None or go.declared(heading) != old.within:
        old.within = new.within = None
        old.place(heading), new.place(heading)
    for kind, number, text in lines:
        text = text.rstrip("\n")
        if kind == "-":
            line = Line("-", 0, old.place(text), text)
        elif kind == "+":
            line = Line("+", number or 0, new.place(text), text)
        elif kind == " ":
            old.place(text)
            line = Line(" ", number or 0, new.place(text), text)
        else:
            continue
        if go.is_code(text):
            yield line


def _of_checkout(folder: Path, base: str | None) -> Patch:
    top = Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))
    bases = [base] if base else _git(top, "for-each-ref", "--format=%(refname)", *_TRUNKS).split()
    own = _git(top, "rev-parse", "--symbolic-full-name", "HEAD").strip()
    bases = [
        name for name in bases if name != own
    ] or bases  # a trunk's own commits count, if it has a remote
    if not bases:
        raise BadInput(f"{top} has no branch main, master or release/*: name the base with --changed-base")
    since = _git(top, "merge-base", "--end-of-options", "HEAD", *bases).strip()  # of several, the nearest
    text = _git(top, *_DIFF.split(), since, "--")
    for name in _git(top, "ls-files", "-z", "--others", "--exclude-standard", "--", "*.go").split("\0")[:-1]:
        text += _git(top, *_DIFF.split(), "--no-index", "--", os.devnull, name, fine=1)
    patch = parse(text, f"{top} since {since[:10]}")
    saved = [(top / file.path).stat().st_mtime for file in patch.files if (top / file.path).exists()]
    return Patch(origin=patch.origin, files=patch.files, others=patch.others, edited_at=max(saved, default=0))


def _git(folder: Path, *arguments: str, fine: int = 0) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), "-c", "core.quotePath=false", *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise BadInput(f"reading the checkout {folder} needs git: {error.strerror}") from None
    if done.returncode not in (0, fine):
        said = done.stderr.decode(errors="replace").strip() or "it shares no history with its base"
        raise BadInput(f"cannot tell what has changed in {folder}: {said}")
    return done.stdout.decode(errors="replace")
