"""The Nomad binary under test, and the Consul binary beside it."""

import hashlib
import os
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from typing import Literal

from drainproof.errors import BadInput
from drainproof.support import places, versions
from drainproof.support.builds import Build

PINNED = "1.11.3"
PINNED_CONSUL = "1.7.3"  # the only one on conda-forge

Product = Literal["Nomad", "Consul"]

_PATIENCE = 10.0
_SIGNED = "hashicorp-signed"  # what the cache has under plain "hashicorp" came on a checksum alone


def default_spec(product: Product = "Nomad") -> str:
    return shutil.which(product.lower()) or _pinned(product)


def _pinned(product: Product) -> str:
    return PINNED if product == "Nomad" else PINNED_CONSUL


def resolve(spec: str, product: Product = "Nomad") -> Build:
    """Finds or fetches what `--nomad` or `--consul` names: a path, a version, or `hashicorp:VERSION`."""
    spec, path = locate(spec, product)
    return _inspect(spec, path, product)


def is_release(spec: str) -> bool:
    """Whether it has the form of something to download, as against a path."""
    return bool(re.fullmatch(r"(?i)hashicorp:.*|v?\d+(\.\d+)*([-+][\w.+-]+)?", spec.strip()))


def locate(spec: str, product: Product = "Nomad", *, linux: bool = False) -> tuple[str, Path]:
    """A spec that holds in any folder, and its file. With `linux`, a release is that for Linux."""
    spec = spec.strip()
    if spec.lower().startswith("hashicorp:"):
        version = spec.partition(":")[2].strip()
        versions.Release.of(version)
        return spec, _cached(_SIGNED, version.lstrip("vV"), product, linux)
    path = places.expand(spec)
    if is_release(spec) and not path.is_file():
        return spec, _cached("conda-forge", spec.lstrip("vV"), product, linux)
    if os.sep not in spec and not path.is_file() and (found := shutil.which(spec)):
        path = Path(found)
    return str(path.absolute()), path.absolute()


def nearest_to(release: versions.Release) -> str:
    """Of the releases on conda-forge, the first that is no older, or else the newest."""
    from drainproof.nomad.builds import downloads  # slow to import

    offered = sorted(downloads.conda_versions() or [PINNED], key=versions.Release.of)
    return next((version for version in offered if versions.Release.of(version) >= release), offered[-1])


def cached_releases(product: Product = "Nomad") -> list[str]:
    return sorted(binary.parent.name for binary in places.cache_dir().glob(f"{product}/*/{product}".lower()))


def _cached(source: str, version: str, product: Product, linux: bool) -> Path:
    """One process downloads while the others wait, and the binary appears whole or not at all."""
    folder = places.cache_dir() / product.lower() / f"{source}-{version}{'-linux' if linux else ''}"
    binary, scratch = folder / product.lower(), folder / "partial"
    if binary.exists():
        return binary
    from filelock import FileLock

    from drainproof.nomad.builds import downloads  # slow to import

    download = downloads.from_hashicorp if source == _SIGNED else downloads.from_conda_forge
    if source == _SIGNED and (old := folder.with_name(folder.name.replace(_SIGNED, "hashicorp"))).exists():
        print(f"Fetching {product} again: no signature was checked for the one in {old}", file=sys.stderr)
    try:
        with FileLock(f"{folder}.lock"):
            try:
                if not binary.exists():
                    shutil.rmtree(scratch, ignore_errors=True)  # of a download that was killed
                    scratch.mkdir(parents=True)
                    fetched = download(version, scratch, product, linux)
                    fetched.chmod(0o755)
                    fetched.replace(binary)
            finally:
                shutil.rmtree(scratch if binary.exists() else folder, ignore_errors=True)
    except OSError as error:
        raise BadInput(f"cannot store {product} in {folder}: {error.strerror}") from None
    return binary


def _inspect(spec: str, path: Path, product: Product) -> Build:
    version, said = _identify(path, product)
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Build(spec, version, str(path), sha256, covered="GOCOVERDIR not set" in said)


def version_at(path: Path) -> str:
    return _identify(path, "Nomad")[0]


def _identify(path: Path, product: Product) -> tuple[str, str]:
    """Its version, and all that it said when it was asked for that."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises in a folder that we may not enter)
        raise BadInput(
            f"there is no file at {path}: name a {product} binary or a version like {_pinned(product)}"
        )
    try:
        path.open("rb").close()  # for its checksum, it must be readable too
        said = _ask_for_version(path)
    except OSError as error:
        raise BadInput(f"{path} is not {product}: it cannot be run ({error.strerror})") from None
    return version_in(said, path, product), said


def version_in(said: str, path: Path, product: Product = "Nomad") -> str:
    """`said` is what the program at `path` printed for `version`."""
    if not (match := re.search(rf"^{product} v({versions.PATTERN})", said, re.MULTILINE)):
        first_line = said.strip().partition("\n")[0][:200]
        what = repr(first_line) if first_line else f"nothing within {_PATIENCE:g} s"
        raise BadInput(f"{path} is not {product}: `version` printed {what}")
    return match[1]


def _ask_for_version(path: Path) -> str:
    """The program may be anything, so it and its children are ended whatever they do."""
    environment = {name: value for name, value in os.environ.items() if name != "GOCOVERDIR"}
    process = Popen(
        [path, "version"], env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, start_new_session=True
    )
    with process, ThreadPoolExecutor() as pool:
        assert process.stdout
        try:
            wait([reading := pool.submit(process.stdout.read, 4096)], _PATIENCE)
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        return reading.result().decode(errors="replace")
