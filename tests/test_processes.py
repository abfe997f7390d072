"""The watch on a cluster's processes, with this process as the keeper and a shell as the executor."""

import os
import signal
import subprocess

import psutil
import pytest

from drainproof import eventually
from drainproof.backends.housekeeping import cgroups, host
from drainproof.backends.local.processes import ProcessWatch

pytestmark = pytest.mark.skipif(not host.LINUX, reason="macOS hides the environment of its own programs")

TASK = "NOMAD_ALLOC_ID=a NOMAD_TASK_NAME=t sh -c 'sleep 60 & echo $!; wait' & wait"


def test_it_follows_a_task_past_its_executor_and_a_child_past_its_task(monkeypatch, tmp_path):
    changing_cgroup = set()
    monkeypatch.setattr(cgroups, "members", lambda _: set(psutil.pids()) - changing_cgroup)
    watch = ProcessWatch(os.getpid(), cgroup=tmp_path)
    with subprocess.Popen(["sh", "-c", TASK], stdout=subprocess.PIPE, start_new_session=True) as executor:
        try:
            child = int(executor.stdout.readline())
            (task,) = eventually(watch.records)
            assert (task.allocation_id, task.task, task.launcher) == ("a", "t", executor.pid)
            changing_cgroup |= {task.pid, executor.pid}
            assert [(seen.orphaned, seen.gone_at) for seen in watch.records()] == [(False, None)]

            executor.kill()
            executor.wait()
            assert [(seen.orphaned, seen.gone_at) for seen in watch.records()] == [(True, None)]

            os.kill(task.pid, signal.SIGKILL)
            task, left = eventually(lambda: len(seen := watch.records()) == 2 and seen)
            assert task.at < task.until < task.gone_at
            assert (left.pid, left.launcher, left.gone_at) == (child, 0, None)
        finally:
            os.killpg(executor.pid, signal.SIGKILL)
            watch.stop()
