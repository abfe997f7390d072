"""Fetches Nomad releases into the per-user cache."""

import hashlib
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from drainproof.errors import BadInput
from drainproof.support import places

HASHICORP_MIRROR = "https://releases.hashicorp.com/nomad"


def from_conda_forge(version: str) -> Path:
    def fetch(scratch: Path) -> Path:
        from rattler.package_streaming import extract

        packages = _conda_packages(scratch)
        if version not in packages:
            have = ", ".join(sorted(packages, key=_numbers)) or "none for this platform"
            raise BadInput(
                f"conda-forge has no Nomad {version}. It has: {have}. "
                "For any official release, use --nomad hashicorp:VERSION."
            )
        extract(_download(*packages[version], scratch), scratch / "package")
        return scratch / "package" / "bin" / "nomad"

    return _cached(f"conda-forge-{version}", fetch)


def from_hashicorp(version: str) -> Path:
    def fetch(scratch: Path) -> Path:
        import zipfile

        mirror = os.environ.get("DRAINPROOF_HASHICORP_MIRROR", HASHICORP_MIRROR).rstrip("/")
        machine = platform.machine().lower()
        arch = {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
        folder = f"{mirror}/{quote(version, safe='+')}"
        name = f"nomad_{version}_{platform.system().lower()}_{arch}.zip"
        sums = _download(f"{folder}/nomad_{version}_SHA256SUMS", None, scratch).read_text(errors="replace")
        expected = re.findall(rf"^([0-9a-fA-F]{{64}}) [ *]{re.escape(name)}$", sums, re.MULTILINE)
        if not expected:
            raise BadInput(f"the checksums of Nomad {version} list no {name}")
        try:
            with zipfile.ZipFile(_download(f"{folder}/{name}", expected[0], scratch)) as archive:
                return Path(archive.extract("nomad", scratch))
        except (zipfile.BadZipFile, KeyError):
            raise BadInput(f"{name} is not a zip file with a nomad binary in it") from None

    return _cached(f"hashicorp-{version}", fetch)


def cached_releases() -> list[str]:
    return sorted(binary.parent.name for binary in places.cache_dir().glob("nomad/*/nomad"))


def _cached(name: str, fetch: Callable[[Path], Path]) -> Path:
    """One process fetches while the others wait, and the binary appears whole or not at all."""
    binary = places.cache_dir() / "nomad" / name / "nomad"
    if binary.exists():
        return binary
    from filelock import FileLock

    scratch = binary.with_name("partial")
    try:
        binary.parent.parent.mkdir(exist_ok=True)
        with FileLock(binary.parent.with_name(f"{name}.lock")):
            if not binary.exists():
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True)
                try:
                    fetched = fetch(scratch)
                    fetched.chmod(0o755)
                    fetched.replace(binary)
                finally:
                    shutil.rmtree(scratch if binary.exists() else binary.parent, ignore_errors=True)
    except OSError as error:
        raise BadInput(f"cannot store Nomad in {binary.parent}: {error.strerror}") from None
    return binary


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _conda_packages(scratch: Path) -> dict[str, tuple[str, str | None]]:
    """The address and checksum of each version's newest build."""
    import asyncio

    import rattler

    channel = os.environ.get("DRAINPROOF_CONDA_CHANNEL", "conda-forge")
    print("Looking up the releases of Nomad on conda-forge", file=sys.stderr, flush=True)
    gateway = rattler.Gateway(cache_dir=scratch / "index")
    try:
        found = asyncio.run(gateway.query([channel], [rattler.Subdir.current()], ["nomad"], recursive=False))
    except Exception as error:  # rattler's exceptions share no base class
        raise BadInput(f"cannot reach {channel}, and this version is not in the cache: {error}") from None
    records = sorted((record for subdir in found for record in subdir), key=lambda r: r.build_number)
    return {str(r.version): (r.url, r.sha256.hex() if r.sha256 else None) for r in records}


def _download(url: str, sha256: str | None, folder: Path) -> Path:
    import requests

    target = folder / url.rpartition("/")[2]
    digest, shown = hashlib.sha256(), 0
    try:
        with requests.get(url, stream=True, timeout=(10, 60)) as response, target.open("wb") as file:
            if response.status_code == 404:
                raise BadInput(f"the server has no {target.name}: is there such a release?")
            if not response.ok:
                raise BadInput(f"cannot download {target.name}: the server answered {response.status_code}")
            total = int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(1 << 20):
                file.write(chunk)
                digest.update(chunk)
                if sha256 and total and (quarters := 4 * file.tell() // total) > shown:
                    shown = quarters
                    progress = f"{25 * shown}% of {total / 1e6:.0f} MB"
                    print(f"Downloading {target.name}: {progress}", file=sys.stderr, flush=True)
    except requests.RequestException as error:
        raise BadInput(f"cannot download {target.name}: {error}") from None
    if sha256 and digest.hexdigest() != sha256.lower():
        raise BadInput(f"{target.name} has the checksum {digest.hexdigest()}, not the published {sha256}")
    return target
