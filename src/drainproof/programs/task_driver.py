"""An external task driver for Nomad that needs no root. It takes `command` and `args`, and isolates nothing.

It does two things that raw_exec does not. It accepts volumes, as links in the task's folder. And it
reports a CSI plugin as started only once that listens, which saves 10 s of Nomad's probe retries.
"""

import os
import select
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from msgspec import msgpack

from drainproof.programs import mounts, wire
from drainproof.programs.wire import Fields

SERVICES = [
    "hashicorp.nomad.plugins.base.proto.BasePlugin",
    "hashicorp.nomad.plugins.drivers.proto.Driver",
    "plugin.GRPCController",
]

# Values of Nomad's enumerations.
_DRIVER_PLUGIN = 2
_HEALTHY = 2
_RUNNING = 1
_HOST_NETWORK = 0

_LISTEN_POLLS, _LISTEN_POLL = 1500, 0.02
# Nomad unmounts these in a task's folder when it cleans up, and would follow a link to the host's.
_NEVER_LINKED = ("dev", "proc")
# An absolute path that leads each task into its own folder, as a container's paths would.
_TASK_FOLDER = "/proc/self/cwd/"


class Process:
    """A task's process. `child` is None for one that an earlier driver started."""

    def __init__(self, pid: int, child: subprocess.Popen[bytes] | None = None) -> None:
        self.pid = pid
        self.status = 0
        self.ended = threading.Event()
        watched = child or os.pidfd_open(pid)
        threading.Thread(target=self._watch, args=[watched], daemon=True).start()

    def _watch(self, watched: subprocess.Popen[bytes] | int) -> None:
        if isinstance(watched, int):
            select.select([watched], [], [])
            os.close(watched)
        else:
            self.status = watched.wait()
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)  # what it left behind
        self.ended.set()

    def send(self, name: str) -> None:
        if not self.ended.is_set():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.Signals[name.upper()])


class Driver:
    """One method for each call of Nomad's."""

    def __init__(self) -> None:
        self.dismissed = threading.Event()
        self._tasks: dict[str, Process] = {}

    def answer(self, call: str, request: Any, context: grpc.ServicerContext) -> Any:
        if call in ("Fingerprint", "TaskStats", "TaskEvents"):
            healthy = [{"state": _HEALTHY, "description": "Healthy"}] if call == "Fingerprint" else []
            return _then_silence(healthy, context)
        if call != "RecoverTask" and hasattr(request, "task_id") and request.task_id not in self._tasks:
            context.abort(grpc.StatusCode.NOT_FOUND, "task not found for given id")  # Nomad knows these words
        return getattr(self, call)(request)

    def PluginInfo(self, _: Any) -> Fields:
        return {"type": _DRIVER_PLUGIN, "api_versions": ["v0.1.0"], "version": "v1.0.0", "name": "drainproof"}

    def ConfigSchema(self, _: Any) -> None:
        """It has no settings."""

    SetConfig = ConfigSchema

    def Shutdown(self, _: Any) -> None:
        self.dismissed.set()

    def TaskConfigSchema(self, _: Any) -> Fields:
        attributes = [
            {"name": "command", "type": "string", "required": True},
            {"name": "args", "type": "list(string)", "required": False},
        ]
        entries = [{"key": attribute["name"], "value": {"attribute": attribute}} for attribute in attributes]
        return {"spec": {"object": {"attributes": entries}}}

    def Capabilities(self, _: Any) -> Fields:
        return {"flags": {"send_signals": True, "network_modes": [_HOST_NETWORK]}}

    def StartTask(self, request: Any) -> Fields:
        task = request.task
        child = _spawn(task)
        process = self._tasks[task.id] = Process(child.pid, child)
        if path := task.env.get("CSI_ENDPOINT", "").removeprefix("unix://"):
            for _ in range(_LISTEN_POLLS):
                if wire.listens(path) or process.ended.wait(_LISTEN_POLL):
                    break
        return {"handle": {"version": 1, "task": task, "state": _RUNNING, "driver_state": b"%d" % child.pid}}

    def RecoverTask(self, request: Any) -> None:
        if (task_id := request.handle.task.id) not in self._tasks:
            self._tasks[task_id] = Process(int(request.handle.driver_state))

    def WaitTask(self, request: Any) -> Fields:
        process = self._tasks[request.task_id]
        process.ended.wait()
        if process.status < 0:
            return {"result": {"exit_code": 128 - process.status, "signal": -process.status}}
        return {"result": {"exit_code": process.status}}

    def SignalTask(self, request: Any) -> None:
        self._tasks[request.task_id].send(request.signal)

    def StopTask(self, request: Any) -> None:
        process = self._tasks[request.task_id]
        process.send(request.signal or "SIGINT")
        if not process.ended.wait(request.timeout.seconds + request.timeout.nanos / 1e9):
            process.send("SIGKILL")
            process.ended.wait()

    def DestroyTask(self, request: Any) -> None:
        self._tasks.pop(request.task_id).send("SIGKILL")


def _then_silence(first: list[Any], context: grpc.ServicerContext) -> Iterator[Fields]:
    """Nomad takes the end of a stream for a fault, so it stays open until Nomad hangs up."""
    hung_up = threading.Event()
    if context.add_callback(hung_up.set):
        yield from first
        hung_up.wait()


def _spawn(task: Any) -> subprocess.Popen[bytes]:
    config, folder = msgpack.decode(task.msgpack_config), Path(task.alloc_dir, task.name)
    for mount in task.mounts:
        inside = os.path.normpath(f"/{mount.task_path.removeprefix(_TASK_FOLDER)}").lstrip("/")
        if inside not in _NEVER_LINKED:
            link = folder / inside
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(mounts.resolve(Path(mount.host_path)))
    with Path(task.stdout_path).open("wb") as stdout, Path(task.stderr_path).open("wb") as stderr:
        return subprocess.Popen(
            [config["command"], *(config.get("args") or ())],
            cwd=folder,
            env=dict(task.env),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )


def main() -> None:
    driver = Driver()
    path = Path(tempfile.gettempdir(), f"driver-{os.getpid()}.sock")
    server = wire.serve(str(path), SERVICES, driver.answer)
    print(f"1|2|unix|{path}|grpc", flush=True)  # the handshake of Nomad's plugin library
    driver.dismissed.wait()
    server.stop(grace=0.2).wait(0.5)
    os._exit(0)  # tasks live on, for the next driver to recover


if __name__ == "__main__":
    main()
