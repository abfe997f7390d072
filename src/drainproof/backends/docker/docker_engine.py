"""The Docker engine: reaching it, the image that agents run in, and removing a cluster by its label."""

import hashlib
import io
import logging
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import tenacity
from docker import errors
from docker.credentials import StoreError
from testcontainers.core.docker_client import DockerClient

from drainproof.backends.housekeeping import host
from drainproof.backends.housekeeping.host import NOBODY
from drainproof.backends.housekeeping.ledger import LABEL, Ledger
from drainproof.errors import BadInput, Inconclusive
from drainproof.nomad.builds.build import locate, nearest_to, version_in
from drainproof.support import places
from drainproof.support.builds import Build
from drainproof.support.versions import Release

FOLDER = "/cluster"  # a volume that all of a cluster's containers share
BINARY = "/usr/local/bin/nomad"

_FAILURES = (errors.DockerException, StoreError, OSError)
_DOCKERFILE = f"""\
FROM {{base}}
COPY nomad {BINARY}
COPY --chown={NOBODY}:{NOBODY} cluster {FOLDER}
LABEL drainproof.image=nomad
"""


def connect() -> Any:
    """testcontainers' client, which finds the engine and labels what it starts. `.client` is Docker's own."""
    logging.getLogger("testcontainers.core.docker_client").setLevel(logging.WARNING)
    try:
        return DockerClient(timeout=120)
    except _FAILURES as error:
        raise Inconclusive(
            f"no Docker engine answers ({_cause(error)}): start one, set DOCKER_HOST, or do without Docker"
        ) from None


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise Inconclusive(f"Docker could not {doing}: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    while not isinstance(error, errors.APIError) and (deeper := error.__cause__ or error.__context__):
        error = deeper
    return str(getattr(error, "explanation", None) or error)


def base_image(client: Any, name: str) -> str:
    """Its id. It is pulled if the engine lacks it."""
    try:
        with suppress(errors.ImageNotFound):
            return str(client.images.get(name).id)
        return str(client.images.pull(name).id)
    except _FAILURES as error:
        raise BadInput(
            f"cannot get the image {name!r} ({_cause(error)}): name another with --docker-base"
        ) from None


def require_precise_clock(image: str) -> None:
    """Tasks date their notes with `date`, and a note in whole seconds is of no use."""
    with closing(connect().client) as client:
        image_id = base_image(client, image)
        with explained(f"run /bin/sh in {image}"):
            script = ["/bin/sh", "-c", "date +%s.%N"]
            said = client.containers.run(image_id, script, network_mode="none", remove=True)
    if not re.fullmatch(rb"\d+\.\d+\s*", said):
        raise BadInput(f"the `date` of {image} lacks %N, so tasks could leave no notes: see --docker-base")


def resolve(spec: str, base: str) -> Build:
    """Where Linux binaries cannot run: a container reads the version, and a release is the command line."""
    spec, path = locate(spec, linux=True)
    try:
        with path.open("rb") as program:
            agent = Build(spec, "", str(path), hashlib.file_digest(program, "sha256").hexdigest())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    engine = connect()
    with closing(engine.client) as client, explained(f"run {path}"):
        tag = image(engine, agent, base)
        said = client.containers.run(
            tag, ["version"], entrypoint=[BINARY], user=str(NOBODY), network_mode="none", remove=True
        )
    version = version_in(said.decode(errors="replace"), path)
    _, command_line = locate(nearest_to(Release.of(version)) if spec == str(path) else spec)
    return Build(spec, version, str(command_line), agent.sha256)


def linux_binary(build: Build) -> Path:
    path = Path(build.path) if host.LINUX else locate(build.spec, linux=True)[1]
    with path.open("rb") as program:
        if program.read(4) != b"\x7fELF":
            raise BadInput(f"{path} cannot run in a container: give --nomad a version, or a Linux binary")
    return path


def image(engine: Any, build: Build, base: str) -> str:
    """The tag of `base` with this build in it. The same content gives the same tag, and is built once."""
    binary = linux_binary(build)
    dockerfile = _DOCKERFILE.format(base=base_image(engine.client, base))
    tag = f"drainproof-nomad:{hashlib.sha256((dockerfile + build.sha256).encode()).hexdigest()[:24]}"
    lock = filelock.FileLock(places.cache_dir() / f"{tag.replace(':', '-')}.lock")
    with lock, explained(f"build an image on {base}"):
        if not engine.client.images.list(tag):
            files = {"Dockerfile": dockerfile.encode(), "cluster/journal": b""}
            with archive({**files, "nomad": binary}) as context:
                engine.client.images.build(fileobj=context, custom_context=True, tag=tag, forcerm=True)
    return tag


@contextmanager
def archive(files: dict[str, bytes | Path]) -> Iterator[Any]:
    """A tar file of these, by name, owned by the user that agents run as."""
    with tempfile.TemporaryFile() as spool:
        with tarfile.open(fileobj=spool, mode="w") as tar:
            for name, content in files.items():
                with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
                    entry = tarfile.TarInfo(name)
                    entry.size, entry.mode = source.seek(0, io.SEEK_END), 0o755
                    entry.uid = entry.gid = NOBODY
                    source.seek(0)
                    tar.addfile(entry, source)
        spool.seek(0)
        yield spool


def undo(ledger: Ledger) -> str:
    folder, client = ledger.cluster_folder(), connect().client
    with explained(f"remove the cluster {folder.name}"):
        if client.info()["ID"] != ledger.read()[0]["engine"]:
            raise Inconclusive(
                f"the Docker cluster {folder.name} is on another engine: set DOCKER_HOST as it was "
                f"for that run, or delete {ledger.path} if that engine is gone"
            )
        _remove(client.api, {"label": f"{LABEL}={folder.name}"})
    shutil.rmtree(folder, ignore_errors=True)
    return f"the Docker cluster {folder.name}"


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(errors.APIError) | tenacity.retry_if_result(bool),
    stop=tenacity.stop_after_delay(60),
    wait=tenacity.wait_fixed(0.2),
    retry_error_callback=lambda state: state.outcome and state.outcome.result(),
)
def _remove(api: Any, ours: dict[str, str]) -> bool:
    """Goes on until nothing is left: the engine may still be making what a killed harness asked for."""
    for container in (containers := api.containers(all=True, filters=ours)):
        api.remove_container(container["Id"], force=True, v=True)
    for network in (networks := api.networks(filters=ours)):
        api.remove_network(network["Id"])
    for volume in (volumes := api.volumes(filters=ours)["Volumes"] or []):
        api.remove_volume(volume["Name"])
    return bool(containers or networks or volumes)
