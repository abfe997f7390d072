"""What a run reached of a Nomad that was built with `go build -cover`. Go's own tool reads its data."""

import re
import shutil
import subprocess
from pathlib import Path

from drainproof.support.builds import Build, Coverage

_PREFIX = "github.com/hashicorp/nomad/"
_ON_DRAINS = re.compile(
    r"^(nomad/drainer|nomad/volumewatcher|client/allocwatcher|client/allochealth|scheduler/reconciler)/"
    r"|/(drain|csi_hook|migrate_hook|health_hook|upstream_allocs_hook)\.go"
    r"| \S*([Dd]rain|Eligibility|Migrat|[Kk]illTask|ShutdownDelay)"
)


def folder_for(build: Build, artifacts: Path) -> Path:
    return artifacts / f"coverage-{build.sha256[:8]}"


def read(build: Build, artifacts: Path) -> Coverage:
    """Also merges the data, of which each process has left a file."""
    folder = folder_for(build, artifacts)
    merged = folder.with_suffix(".merged")
    try:
        merged.mkdir(exist_ok=True)
        _covdata("merge", folder, f"-o={merged}")
        shutil.rmtree(folder)
        merged.rename(folder)
        percentages, functions = _covdata("percent", folder), _covdata("func", folder)
    except (OSError, subprocess.CalledProcessError) as error:
        shutil.rmtree(merged, ignore_errors=True)
        said = getattr(error, "stderr", "").strip() or error
        return Coverage(
            version=build.version, folder=folder.name, problem=f"`go tool covdata` failed: {said}"
        )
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
    command = ["go", "tool", "covdata", verb, f"-i={folder}", *more]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
