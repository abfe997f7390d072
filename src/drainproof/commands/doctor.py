"""Says what this machine can run, and why not. It starts a small cluster to find out."""

import os
import platform
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import psutil

from drainproof.backends.attached.attachment import Attachment
from drainproof.backends.base import Backend
from drainproof.backends.housekeeping import cgroups, host, limits
from drainproof.backends.housekeeping.ledger import Ledger
from drainproof.backends.local import task_drivers
from drainproof.backends.local.backend import LocalBackend
from drainproof.backends.local.isolated_tasks import why_no_exec
from drainproof.backends.profile import Profile
from drainproof.backends.settings import BACKENDS, Settings, default_docker_base
from drainproof.commands import Exit, parser_for
from drainproof.errors import DrainproofError
from drainproof.nomad.builds import build
from drainproof.plugin import launch
from drainproof.support import places, redaction
from drainproof.support.builds import Build


def main(arguments: list[str]) -> int:
    parser = parser_for("doctor", __doc__)
    parser.add_argument("--nomad", metavar="VERSION|PATH", help="the build to try (default: as for `run`)")
    parser.add_argument("--consul", metavar="VERSION|PATH", help="fetch and try this Consul too")
    parser.add_argument("--driver", choices=task_drivers.CHOICES, type=str.lower, help="one that must work")
    parser.add_argument("--backend", choices=BACKENDS, type=str.lower, help="default: local")
    parser.add_argument("--docker-base", metavar="IMAGE", default=default_docker_base(), help="as for `run`")
    parser.add_argument("--attach", metavar="URL", help="check that cluster instead, and change nothing")
    parser.add_argument("--drain-nodes", metavar="KEY=VALUE[,VALUE]", action="append", help="as for `run`")
    parser.add_argument("--evict-others", action="store_true", help="as for `run`")
    given = parser.parse_args(arguments)
    attachment = Attachment.of(given.attach, given.drain_nodes, given.evict_others)
    if attachment and given.backend:
        parser.error("--backend is for clusters that drainproof starts, not for --attach")
    settings = Settings(
        backend=given.backend or "local",
        docker_base=given.docker_base,
        attachment=attachment,
        consul=given.consul,
        driver=given.driver,
    )
    nomad = settings.resolve(given.nomad or build.default_spec())

    print(f"machine:  {_machine()}")
    print(f"limits:   {_limits()}")
    print(f"build:    {nomad}")
    print(f"cache:    {places.cache_dir()} holds {', '.join(build.cached_releases()) or 'no release'}")
    print(f"files:    {places.BUNDLE} holds e2e/, jobs/ and fixtures/")
    if attachment:
        works = _try("attached", lambda: _attached(attachment, given.driver))
    else:
        works = _try_cluster(settings, nomad)
        if settings.backend == "local":
            works = works and _try_consul(replace(settings, driver=None), nomad)
        if settings.backend == "local" and settings.driver != "docker":
            _say("docker", "not tried, since it may pull an image; give --backend docker or --driver docker")
    if left := sum(1 for _ in Ledger.abandoned()):
        print(f"left:     {left} kept or killed cluster(s); `drainproof clean` removes them")
    return Exit.GOOD if works else Exit.INCONCLUSIVE


def _try(name: str, attempt: Callable[[], str]) -> bool:
    try:
        _say(name, f"yes, {attempt()}")
    except DrainproofError as error:
        _say(name, f"no, {redaction.scrub(str(error))}")
        return False
    return True


def _say(name: str, text: str) -> None:
    print(f"{name + ':':<9} {text}", flush=True)


def _machine() -> str:
    return (
        f"{platform.system()}{'' if host.LINUX else ' (best effort; Linux is tested)'}, "
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.1f} GiB, "
        f"{'root' if os.geteuid() == 0 else 'unprivileged'}"
    )


def _limits() -> str:
    return (
        f"{limits.cores():g} core(s) and {limits.free_memory() / 2**30:.1f} GiB are ours to use; "
        f"up to {launch.workers_for([1] * 1000)} scenarios at once"
    )


def _cgroups(backend: LocalBackend) -> str:
    found = cgroups.hierarchies()
    version = "v1" if any(hierarchy.controllers for hierarchy in found) else "v2" if found else "none"
    return f"{version}; {backend.isolation}"


def _attached(attachment: Attachment, driver: str | None) -> str:
    version, nodes = attachment.check(), attachment.usable_nodes()
    if driver:
        attachment.require_driver(driver)
    drivers = [name for name in task_drivers.CHOICES if all(name in node.drivers for node in nodes)]
    too_few = ", but most scenarios need two ready, eligible nodes" if len(nodes) < 2 else ""
    return (
        f"Nomad {version}; a run may drain {', '.join(node.name for node in nodes)}{too_few}\n"
        f"drivers:  {', '.join(drivers) or 'none that the bundled jobs can use'} on all of those nodes"
    )


def _try_cluster(settings: Settings, nomad: Build) -> bool:
    facts = {}

    def start() -> str:
        settings.check([nomad])
        drivers = ("raw_exec", "exec") if settings.backend == "local" else ("raw_exec",)
        began = time.monotonic()
        with _running(settings, nomad, Profile(clients=1, drivers=drivers)) as backend:
            took = time.monotonic() - began
            if isinstance(backend, LocalBackend):
                why = why_no_exec(backend)
                working = [
                    "raw_exec",
                    *([] if why else ["exec"]),
                    *(["docker"] if settings.driver == "docker" else []),
                ]
                facts["cgroups"] = _cgroups(backend)
                facts["drivers"] = ", ".join(working) + (f"; not exec: {why}" if why else "")
        return f"a server and a client were ready in {took:.1f} s"

    works = _try(settings.backend, start)
    for name, text in facts.items():
        _say(name, text)
    return works


def _try_consul(settings: Settings, nomad: Build) -> bool:
    """Only one that was asked for must work, as without Consul its scenarios are skipped."""
    cached = f"conda-forge-{build.PINNED_CONSUL}" in build.cached_releases("Consul")
    if not (settings.consul or shutil.which("consul") or cached):
        _say("consul", f"not tried, since that would download it; give --consul {build.PINNED_CONSUL}")
        return True

    def start() -> str:
        consul = settings.consul_build
        with _running(settings, nomad, Profile(clients=1, consul=True)):
            return f"Consul {consul.version} at {consul.path} started beside a cluster"

    return _try("consul", start) or not settings.consul


@contextmanager
def _running(settings: Settings, nomad: Build, profile: Profile) -> Iterator[Backend]:
    backend = settings.make_backend(nomad, profile)
    try:
        backend.start(timeout=30)
        yield backend
    finally:
        backend.close(keep=False)
