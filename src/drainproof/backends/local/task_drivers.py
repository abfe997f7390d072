"""What a local client needs for drivers other than raw_exec: `exec` with root, and our own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from drainproof.backends.profile import Config

OWN = "drainproof"
CHOICES = ("raw_exec", "exec", "docker")  # those that can run the bundled jobs

_CHROOT_PROGRAMS = ("sh", "date", "sleep", "head", "mkdir")


def install_own(folder: Path) -> Config:
    """Puts drainproof's driver into the cluster's folder. Returns the settings that load it."""
    launcher = folder / "plugins" / OWN
    if not launcher.exists():
        launcher.parent.mkdir()
        command = shlex.join([sys.executable, "-P", "-m", "drainproof.programs.task_driver"])
        launcher.write_text(f"#!/bin/sh\nexec {command}\n")
        launcher.chmod(0o700)
    return {"plugin_dir": str(launcher.parent), "plugin": {OWN: {}}}


def python_environment() -> dict[str, str]:
    """What the driver and the CSI plugin need to find the same packages as this process."""
    return {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}


@cache
def small_chroot() -> Config:
    """A shell and little else. By default, `exec` copies most of the machine for every task."""
    programs = {f"/bin/{name}": shutil.which(name, path=os.defpath) for name in _CHROOT_PROGRAMS}
    files = {inside: path for inside, path in programs.items() if path}
    files |= {library: library for library in _libraries(list(files.values()))}
    files |= {name: name for name in ("/etc/passwd", "/etc/group")}  # to look up `nobody`
    # Sources are keys, and one file may serve under several names, so each gets a spelling of its own.
    sources = {"/." * n + os.path.realpath(path): inside for n, (inside, path) in enumerate(files.items())}
    return {"client": {"chroot_env": sources}}


def _libraries(programs: Sequence[str]) -> list[str]:
    if not shutil.which("ldd"):
        return []
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    return re.findall(r"(/\S+) \(0x", listing)
