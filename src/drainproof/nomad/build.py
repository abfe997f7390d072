"""The Nomad binary under test."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from msgspec import Struct

from drainproof import versions
from drainproof.errors import BadInput

PINNED = "1.11.3"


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
    path = Path(spec).expanduser()
    if re.fullmatch(r"[vV]?\d+(\.\d+)*([-+][\w.+-]+)?", spec) and not path.is_file():
        return _inspect(spec, downloads.from_conda_forge(spec.lstrip("vV")))
    if not path.exists() and os.sep not in spec and (found := shutil.which(spec)):
        path = Path(found)
    return _inspect(str(path.absolute()), path.absolute())


def _version(text: str) -> str:
    versions.Release.of(text)
    return text.strip().lstrip("vV")


def _inspect(spec: str, path: Path) -> Build:
    if not path.is_file():
        raise BadInput(f"there is no file at {path}: --nomad takes a Nomad binary or a version like {PINNED}")
    try:
        answer = subprocess.run(
            [path, "version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=10,
        )
    except OSError as error:
        raise BadInput(f"{path} is not Nomad: it cannot be run ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise BadInput(f"{path} is not Nomad: `version` did not answer within 10 s") from None
    if not (match := re.search(rf"^Nomad v({versions.PATTERN})", answer.stdout, re.MULTILINE)):
        said = (answer.stdout + answer.stderr).strip().partition("\n")[0][:200]
        raise BadInput(f"{path} is not Nomad: `version` printed {said!r}")
    with path.open("rb") as file:
        return Build(spec, match[1], str(path), hashlib.file_digest(file, "sha256").hexdigest())
