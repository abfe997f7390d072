"""What a run reached of a Nomad that was built with `go build -cover`. Go's own tool reads its data."""

import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from drainproof.errors import Inconclusive
from drainproof.support.builds import Build, Coverage

_PREFIX = "github.com/hashicorp/nomad/"
_ON_DRAINS = re.compile(
    r"^(nomad/drainer|nomad/volumewatcher|client/allocwatcher|client/allochealth|scheduler/reconciler)/"
    r"|/(drain|csi_hook|migrate_hook|health_hook|upstream_allocs_hook)\.go"
    r"| \S*([Dd]rain|Eligibility|Migrat|[Kk]illTask|ShutdownDelay)"
)


OWN = "coverage"  # the folder of one scenario's counters, beside its history


class Block(NamedTuple):
    """Statements that always run together."""

    path: str
    span: str  # LINE.COLUMN,LINE.COLUMN

    @property
    def lines(self) -> range:
        first, last = (int(place.partition(".")[0]) for place in self.span.split(","))
        return range(first, last + 1)


class Program(NamedTuple):
    """What a build counts, by file."""

    blocks: dict[str, list[Block]]
    functions: dict[str, dict[int, str]]  # by the line on which the body opens, and without a method's type


def folder_for(build: Build, artifacts: Path) -> Path:
    return artifacts / f"coverage-{build.sha256[:8]}"


def clear(folder: Path) -> None:
    """What an earlier run has left there would count as run by this one."""
    with suppress(OSError):
        for path in folder.glob("covcounters.*"):
            path.unlink()


def gather(own: Path, whole: Path) -> None:
    """Adds a scenario's data to the run's. The large description of the program is kept only there."""
    with suppress(OSError):  # on a full disk, the scenario has said so
        whole.mkdir(exist_ok=True)
        for path in own.glob("covmeta.*"):
            path.replace(whole / path.name)
        for path in own.glob("covcounters.*"):
            shutil.copyfile(path, whole / path.name)


def program_in(whole: Path) -> Program:
    blocks, functions = defaultdict(list), defaultdict[str, dict[int, str]](dict)
    with _explained():
        for block in _blocks(whole, r"\d"):
            blocks[block.path].append(block)
        listed = _covdata("func", whole).replace(_PREFIX, "")
    for path, line, name in re.findall(r"^(\S+):(\d+):\s+(?:.*\.)?(\w+)\s+[\d.]+%$", listed, re.MULTILINE):
        functions[path][int(line)] = name
    return Program(dict(blocks), dict(functions))


def blocks_run(whole: Path, own: Path | None = None) -> list[Block]:
    """By the whole run, or by the scenario whose counters are in `own`."""
    with _explained(), tempfile.TemporaryDirectory() as scratch:
        for path in (*whole.glob("covmeta.*"), *(own or whole).glob("covcounters.*")):
            Path(scratch, path.name).symlink_to(path.absolute())
        return _blocks(Path(scratch), "[1-9]")


def _blocks(folder: Path, count: str) -> list[Block]:
    profile = _covdata("textfmt", folder, "-o=/dev/stdout")
    return list(map(Block._make, re.findall(rf"^{_PREFIX}([^:]+):(\S+) \d+ {count}", profile, re.MULTILINE)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.CalledProcessError) as error:
        raise Inconclusive(
            f"`go tool covdata` failed: {getattr(error, 'stderr', '').strip() or error}"
        ) from None


def read(build: Build, artifacts: Path) -> Coverage:
    """Also merges the data, of which each process has left a file."""
    folder = folder_for(build, artifacts)
    merged = folder.with_suffix(".merged")
    try:
        with _explained():
            merged.mkdir(exist_ok=True)
            _covdata("merge", folder, f"-o={merged}")
            shutil.rmtree(folder)
            merged.rename(folder)
            percentages, functions = _covdata("percent", folder), _covdata("func", folder)
    except Inconclusive as error:
        shutil.rmtree(merged, ignore_errors=True)
        return Coverage(version=build.version, folder=folder.name, problem=str(error))
    return summarize(build.version, folder.name, percentages, functions)


def summarize(version: str, folder: str, percentages: str, functions: str) -> Coverage:
    packages = re.findall(r"(\S+)\s+coverage: ([\d.]+)%", percentages.replace(_PREFIX, ""))
    idle = re.findall(r"^(\S+:\d+):\s+(\S+)\s+0\.0%$", functions.replace(_PREFIX, ""), re.MULTILINE)
    unreached = (f"{place} {name}" for place, name in idle if not re.search(r"mock|testing\.go", place))
    return Coverage(
        version=version,
        folder=folder,
        packages={name: float(share) for name, share in packages},
        unreached=tuple(filter(_ON_DRAINS.search, unreached)),
    )


def _covdata(verb: str, folder: Path, *more: str) -> str:
    command = ["go", "tool", "covdata", verb, "-i=.", *more]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
