"""Downloads a release of Nomad or Consul into a scratch folder, and returns its binary."""

import asyncio
import os
import platform
import re
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pooch
import rattler
import requests
from rattler.package_streaming import extract

from drainproof.errors import BadInput
from drainproof.support import versions

HASHICORP_MIRROR = "https://releases.hashicorp.com/nomad"
HASHICORP_KEY = "https://www.hashicorp.com/.well-known/pgp-key.txt"


def from_conda_forge(version: str, scratch: Path, product: str, linux: bool = False) -> Path:
    packages = _conda_packages(scratch, product, linux)
    if version not in packages:
        have = ", ".join(sorted(packages, key=rattler.Version)) or "none for this platform"
        raise BadInput(
            f"conda-forge has no {product} {version}. It has: {have}. "
            f"For any official release, use --{product.lower()} hashicorp:VERSION."
        )
    extract(_download(*packages[version], scratch), scratch / "package")
    return scratch / "package" / "bin" / product.lower()


def from_hashicorp(version: str, scratch: Path, product: str, linux: bool = False) -> Path:
    program = product.lower()
    mirror = os.environ.get("DRAINPROOF_HASHICORP_MIRROR", HASHICORP_MIRROR).rstrip("/")
    releases = mirror if program == "nomad" else f"{mirror.removesuffix('/nomad')}/{program}"
    folder = f"{releases}/{quote(version, safe='+')}"
    name = f"{program}_{version}_{'linux' if linux else platform.system().lower()}_{_architecture()}.zip"
    sums = _download_signed(f"{folder}/{program}_{version}_SHA256SUMS", mirror, scratch)
    expected = re.findall(rf"^([0-9a-fA-F]{{64}}) [ *]{re.escape(name)}$", sums, re.MULTILINE)
    if not expected:
        raise BadInput(f"the checksums of {product} {version} list no {name}")
    try:
        with zipfile.ZipFile(_download(f"{folder}/{name}", expected[0], scratch)) as archive:
            return Path(archive.extract(program, scratch))
    except (zipfile.BadZipFile, KeyError):
        raise BadInput(f"{name} is not a zip file with a {program} binary in it") from None


def _download_signed(url: str, mirror: str, scratch: Path) -> str:
    file = _download(url, None, scratch)
    signature = _download(f"{url}.sig", None, scratch, missing="nothing is run without HashiCorp's signature")
    from drainproof.nomad.builds import signatures  # a large library, which no other source needs

    signatures.verify(file, signature, _download_key(mirror, scratch))
    return file.read_text(errors="replace")


def _download_key(mirror: str, scratch: Path) -> Path:
    if mirror != HASHICORP_MIRROR:
        with suppress(BadInput):  # one that only passes on HashiCorp's releases has no key
            return _download(f"{mirror}/pgp-key.txt", None, scratch)
    try:
        return _download(HASHICORP_KEY, None, scratch, missing="has it moved?")
    except BadInput as error:
        raise BadInput(
            f"the signature cannot be checked without HashiCorp's key. A mirror can serve a copy of "
            f"{HASHICORP_KEY} as $DRAINPROOF_HASHICORP_MIRROR/pgp-key.txt ({error})"
        ) from None


def conda_versions() -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        offered = _conda_packages(Path(scratch), "Nomad")
    return [version for version in offered if re.fullmatch(versions.PATTERN, version)]


def _architecture() -> str:
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)


def _conda_packages(scratch: Path, product: str, linux: bool = False) -> dict[str, tuple[str, str | None]]:
    """The address and checksum of each version's newest build."""
    channel = os.environ.get("DRAINPROOF_CONDA_CHANNEL", "conda-forge")
    print(f"Looking up the releases of {product} on conda-forge", file=sys.stderr, flush=True)
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    for_linux = rattler.Subdir("linux-aarch64" if _architecture() == "arm64" else "linux-64")
    subdirs = [for_linux if linux else rattler.Subdir.current()]
    try:
        found = asyncio.run(gateway.query([channel], subdirs, [product.lower()], recursive=False))
    except Exception as error:  # rattler's exceptions share no base class
        raise BadInput(f"cannot reach {channel}, and this version is not in the cache: {error}") from None
    records = sorted((record for subdir in found for record in subdir), key=lambda r: r.build_number)
    return {str(r.version): (r.url, r.sha256.hex() if r.sha256 else None) for r in records}


def _download(url: str, sha256: str | None, folder: Path, missing: str = "is there such a release?") -> Path:
    name = url.rpartition("/")[2]
    pooch.get_logger().setLevel("WARNING")  # it would print the address, which may hold a password
    downloader = pooch.HTTPDownloader(sha256 and _Progress(name), chunk_size=1 << 20, timeout=(10, 60))
    try:
        return Path(pooch.retrieve(url, sha256, name, folder, downloader=downloader))
    except requests.HTTPError as error:
        status = error.response.status_code
        hint = f": {missing}" if status == 404 else ""
        raise BadInput(f"cannot download {name}: the server answered {status}{hint}") from None
    except (requests.RequestException, ValueError) as error:  # the latter for a wrong checksum
        raise BadInput(f"cannot download {name}: {error}") from None


class _Progress:
    """A progress bar for pooch that prints a line for each quarter, as suits a CI log."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.done, self.shown = name, 0, 0, 0

    def update(self, size: int) -> None:
        self.done = min(self.done + size, self.total)
        if self.total and (percent := 4 * self.done // self.total * 25) > self.shown:
            self.shown = percent
            print(f"Downloading {self.name}: {percent}% of {self.total / 1e6:.0f} MB", file=sys.stderr)

    reset = close = lambda self: None
