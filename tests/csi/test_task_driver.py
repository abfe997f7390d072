"""drainproof's own task driver, with real processes."""

import os
import time
from types import SimpleNamespace as Message

import pytest
from msgspec import msgpack

from drainproof.programs import mounts
from drainproof.programs.task_driver import Driver

TASK = Message(task_id="t")


@pytest.fixture
def driver():
    driver = Driver()
    yield driver
    driver.DestroyTask(TASK)


@pytest.fixture
def start(driver, tmp_path):
    def start(script, **mounted):
        (tmp_path / "app").mkdir()
        task = Message(
            id="t",
            name="app",
            alloc_dir=tmp_path,
            env={"PATH": os.defpath},
            msgpack_config=msgpack.encode({"command": "/bin/sh", "args": ["-c", script]}),
            mounts=[Message(task_path=f"/{inside}", host_path=host) for inside, host in mounted.items()],
            stdout_path=tmp_path / "stdout",
            stderr_path=tmp_path / "stderr",
        )
        handle = driver.StartTask(Message(task=task))["handle"]
        while not (tmp_path / "stdout").read_text():
            time.sleep(0.01)
        return Message(**handle)

    return start


def stop(driver, seconds):
    timeout = Message(seconds=0, nanos=seconds * 1e9)
    driver.StopTask(Message(task_id="t", signal="SIGTERM", timeout=timeout))
    return driver.WaitTask(TASK)["result"]


def test_a_task_that_heeds_its_signal_exits_by_itself(driver, start):
    start("trap 'exit 3' TERM; echo up; sleep 600 & wait")
    assert stop(driver, 60) == {"exit_code": 3}


def test_a_task_that_ignores_its_signal_is_killed(driver, start):
    start("trap '' TERM; echo up; sleep 600")
    assert stop(driver, 0.1) == {"exit_code": 137, "signal": 9}


def test_a_task_writes_to_its_volume_and_gets_no_link_that_nomad_would_unmount(driver, start, tmp_path):
    volume, target = tmp_path / "volume", tmp_path / "target"
    volume.mkdir()
    mounts.mount(volume, target, bind=False)
    start("echo written >data/file; echo up", data=target, dev=volume)
    assert driver.WaitTask(TASK)["result"] == {"exit_code": 0}
    assert (volume / "file").read_text() == "written\n"
    assert [path.name for path in (tmp_path / "app").iterdir()] == ["data"]


def test_a_new_driver_takes_over_a_running_task(driver, start):
    handle = start("trap 'exit 3' TERM; echo up; sleep 600 & wait")
    successor = Driver()
    successor.RecoverTask(Message(handle=handle))
    stop(successor, 60)
    assert driver.WaitTask(TASK)["result"] == {"exit_code": 3}
