"""Says what this machine can run, and why not. It starts a small cluster to find out."""

import os
import platform
import time
from collections.abc import Callable

import psutil

from drainproof.backends import host
from drainproof.backends.attachment import Attachment
from drainproof.backends.ledger import Ledger
from drainproof.backends.profile import Profile
from drainproof.backends.settings import BACKENDS, Settings, default_docker_base
from drainproof.commands import Exit, parser_for
from drainproof.errors import DrainproofError
from drainproof.nomad import build
from drainproof.nomad.build import Build
from drainproof.plugin import launch
from drainproof.support import places, redaction


def main(arguments: list[str]) -> int:
    parser = parser_for("doctor", __doc__)
    parser.add_argument("--nomad", metavar="VERSION|PATH", help="the build to try (default: as for `run`)")
    parser.add_argument("--backend", choices=BACKENDS, type=str.lower, help="default: local")
    parser.add_argument("--docker-base", metavar="IMAGE", default=default_docker_base(), help="as for `run`")
    parser.add_argument("--attach", metavar="URL", help="check that cluster instead, and change nothing")
    parser.add_argument("--drain-nodes", metavar="KEY=VALUE[,VALUE]", action="append", help="as for `run`")
    parser.add_argument("--evict-others", action="store_true", help="as for `run`")
    given = parser.parse_args(arguments)
    attachment = Attachment.of(given.attach, given.drain_nodes, given.evict_others)
    if attachment and given.backend:
        parser.error("--backend is for clusters that drainproof starts, not for --attach")
    settings = Settings(backend=given.backend or "local", docker_base=given.docker_base)
    nomad = build.resolve(given.nomad or build.default_spec())

    print(f"machine:  {_machine()}")
    print(f"build:    {nomad}")
    print(f"cache:    {places.cache_dir()} holds {', '.join(build.cached_releases()) or 'no release'}")
    print(f"files:    {places.BUNDLE} holds e2e/, jobs/ and fixtures/")
    if attachment:
        works = _try("attached", lambda: _attached(attachment))
    else:
        works = _try(settings.backend, lambda: _start(settings, nomad))
        if settings.backend != "docker":
            print("docker:   not tried, since it may pull an image; give --backend docker")
    if left := sum(1 for _ in Ledger.abandoned()):
        print(f"left:     {left} kept or killed cluster(s); `drainproof clean` removes them")
    return Exit.GOOD if works else Exit.INCONCLUSIVE


def _try(name: str, attempt: Callable[[], str]) -> bool:
    try:
        print(f"{name + ':':<9} yes, {attempt()}", flush=True)
    except DrainproofError as error:
        print(f"{name + ':':<9} no, {redaction.scrub(str(error))}", flush=True)
        return False
    return True


def _machine() -> str:
    return (
        f"{platform.system()}{'' if host.LINUX else ' (best effort; Linux is tested)'}, "
        f"{host.usable_cores()} cores, {psutil.virtual_memory().available / 2**30:.1f} GiB free, "
        f"{'root' if os.geteuid() == 0 else 'unprivileged'}; "
        f"up to {launch.workers_for([1] * 1000)} scenarios at once"
    )


def _attached(attachment: Attachment) -> str:
    version, names = attachment.check(), [node.name for node in attachment.usable_nodes()]
    too_few = ", but most scenarios need two ready, eligible nodes" * (len(names) < 2)
    return f"Nomad {version}; a run may drain {', '.join(names)}{too_few}"


def _start(settings: Settings, nomad: Build) -> str:
    settings.check([nomad])
    backend, began = settings.make_backend(nomad, Profile(clients=1)), time.monotonic()
    try:
        backend.start(timeout=30)
        return f"a server and a client were ready in {time.monotonic() - began:.1f} s"
    finally:
        backend.close(keep=False)
