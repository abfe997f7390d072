"""Says what this machine can run, and why not. It starts a small cluster to find out."""

import os
import platform
import time
from collections.abc import Callable

import psutil

from drainproof import places
from drainproof.backends import host
from drainproof.backends.ledger import Ledger
from drainproof.backends.local import LocalBackend
from drainproof.commands import Exit, parser_for
from drainproof.errors import DrainproofError
from drainproof.nomad import build, downloads
from drainproof.nomad.build import Build
from drainproof.plugin import launch
from drainproof.profile import Profile


def main(arguments: list[str]) -> int:
    parser = parser_for("doctor", __doc__)
    parser.add_argument("--nomad", metavar="VERSION|PATH", help="the build to try (default: as for `run`)")
    nomad = build.resolve(parser.parse_args(arguments).nomad or build.default_spec())

    print(f"machine:  {_machine()}")
    print(f"build:    {nomad}")
    print(f"cache:    {places.cache_dir()} holds {', '.join(downloads.cached_releases()) or 'no release'}")
    works = _try("local", lambda: _local(nomad))
    if left := sum(1 for _ in Ledger.abandoned()):
        print(f"left:     {left} kept or killed cluster(s); `drainproof clean` removes them")
    return Exit.GOOD if works else Exit.INCONCLUSIVE


def _try(name: str, attempt: Callable[[], str]) -> bool:
    try:
        print(f"{name + ':':<9} yes, {attempt()}", flush=True)
    except DrainproofError as error:
        print(f"{name + ':':<9} no, {error}", flush=True)
        return False
    return True


def _machine() -> str:
    return (
        f"{platform.system()}{'' if host.LINUX else ' (best effort; Linux is tested)'}, "
        f"{host.usable_cores()} cores, {psutil.virtual_memory().available / 2**30:.1f} GiB free, "
        f"{'root' if os.geteuid() == 0 else 'unprivileged'}; "
        f"up to {launch.workers_for([1] * 1000)} scenarios at once"
    )


def _local(nomad: Build) -> str:
    backend, began = LocalBackend(nomad, Profile(clients=1)), time.monotonic()
    try:
        backend.start(timeout=30)
        return f"a server and a client were ready in {time.monotonic() - began:.1f} s"
    finally:
        backend.close(keep=False)
