"""What is really there: the process table, the mount table, and the marks that tasks leave."""

import glob
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Mark(NamedTuple):
    at: float
    node: str
    job: str
    allocation: str
    task: str
    what: str
    details: tuple[str, ...] = ()


class Process(NamedTuple):
    node: str
    job: str
    allocation: str
    task: str


class Mount(NamedTuple):
    node: str
    allocation: str


class Machine:
    def __init__(self, cluster_folder, marks):
        self._folder, self._marks = cluster_folder, marks
        self._inside = re.escape(str(cluster_folder)) + r"/(client-\d+)/"
        # Root's agents have a mount table of their own.
        config = f"-config={cluster_folder}/client-1.hcl"
        (agent,) = (process for process, words in _ours("cmdline") if config in words)
        self._mount_table = Path(f"/proc/{agent.pid}/mountinfo")

    def marks(self):
        lines = (line.split() for line in self._marks.read_text().split("\n")[:-1])
        return [Mark(float(words[0]), *words[1:6], tuple(words[6:])) for words in lines]

    def processes(self):
        """Those of tasks. One that has exited has no environment."""
        found = set()
        for _, env in _ours("environ"):
            if place := re.match(self._inside, env.get("NOMAD_ALLOC_DIR", "")):
                job = f"{env['NOMAD_NAMESPACE']}/{env['NOMAD_JOB_ID'].partition('/')[0]}"
                found.add(Process(place[1], job, env["NOMAD_ALLOC_ID"], env["NOMAD_TASK_NAME"]))
        return found

    def mounts(self):
        """Published CSI volumes. Without root, the plugin leaves a link in place of a mount."""
        # Path.glob would raise if a folder went away meanwhile.
        links = glob.glob(f"{self._folder}/client-*/client/csi/*/*/per-alloc/*/*/*/.*")  # noqa: PTH207
        text = "\n".join([self._mount_table.read_text(), *links])
        return {Mount(*found) for found in re.findall(self._inside + r"\S*/per-alloc/([\w-]+)/", text)}


def _ours(detail):
    """A cluster's keeper adopts orphans, so every task descends from this process."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            yield process, getattr(process, detail)()
