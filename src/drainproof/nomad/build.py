"""The Nomad binary under test."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from drainproof.errors import BadInput
from drainproof.support import places, versions

PINNED = "1.11.3"

_PATIENCE = 10.0


class Build(Struct, frozen=True):
    spec: str  # what `--nomad` takes to get this build again
    version: str
    path: str
    sha256: str

    @property
    def release(self) -> versions.Release:
        return versions.Release.of(self.version)

    def __str__(self) -> str:
        return f"Nomad {self.version} at {self.path} (SHA-256 {self.sha256})"


def default_spec() -> str:
    return shutil.which("nomad") or PINNED


def resolve(spec: str) -> Build:
    """Finds or fetches what `--nomad` names: a path, a version, or `hashicorp:VERSION`."""
    from drainproof.nomad import downloads

    spec = spec.strip()
    if spec.lower().startswith("hashicorp:"):
        return _inspect(spec, downloads.from_hashicorp(_version(spec.partition(":")[2])))
    path = places.expand(spec)
    if re.fullmatch(r"[vV]?\d+(\.\d+)*([-+][\w.+-]+)?", spec) and not path.is_file():
        return _inspect(spec, downloads.from_conda_forge(spec.lstrip("vV")))
    if os.sep not in spec and not path.is_file() and (found := shutil.which(spec)):
        path = Path(found)
    return _inspect(str(path.absolute()), path.absolute())


def _version(text: str) -> str:
    versions.Release.of(text)
    return text.strip().lstrip("vV")


def _inspect(spec: str, path: Path) -> Build:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder that we may not enter)
        raise BadInput(f"there is no file at {path}: name a Nomad binary or a version like {PINNED}")
    try:
        with path.open("rb") as file, _asked_for_version(path) as answer:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            said = answer.read(4096).decode(errors="replace")
    except OSError as error:
        raise BadInput(f"{path} is not Nomad: it cannot be run ({error.strerror})") from None
    if not (match := re.search(rf"^Nomad v({versions.PATTERN})", said, re.MULTILINE)):
        first_line = said.strip().partition("\n")[0][:200]
        what = repr(first_line) if first_line else f"nothing within {_PATIENCE:g} s"
        raise BadInput(f"{path} is not Nomad: `version` printed {what}")
    return Build(spec, match[1], str(path), sha256)


@contextmanager
def _asked_for_version(path: Path) -> Iterator[IO[bytes]]:
    """The program's output. It may be anything, so it and its children are ended whatever they do."""
    with subprocess.Popen(
        [path, "version"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:

        def end() -> None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)

        timer = threading.Timer(_PATIENCE, end)
        timer.start()
        try:
            assert process.stdout
            yield process.stdout
        finally:
            timer.cancel()
            timer.join()
            end()
