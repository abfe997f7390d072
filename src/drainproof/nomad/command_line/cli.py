"""Nomad's own command line."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from drainproof.errors import NomadError
from drainproof.nomad.api.drain_request import DrainRequest
from drainproof.nomad.api.endpoint import quiet_environment
from drainproof.support import durations, redaction

# Collecting garbage while it starts is a quarter of what a command costs.
_SHORT_LIVED = {"GOGC": "800"}


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    output: str


class Command:
    """A running `nomad` process."""

    def __init__(
        self,
        binary: str,
        args: Sequence[str],
        variables: Mapping[str, str],
        cwd: Path | None = None,
        *,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        on_end: Callable[[CommandResult], None] | None = None,
    ):
        self._on_end = on_end
        self._words = " ".join(["nomad", *args])
        self._process = subprocess.Popen(
            [binary, *args],
            stdin=stdin,
            pass_fds=pass_fds,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**quiet_environment(), **_SHORT_LIVED, **variables},
            cwd=cwd,
            text=True,
            errors="replace",
        )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def has_printed(self, text: str) -> bool:
        """So far. A command can take seconds to start, and this tells when it has."""
        try:
            return text in self._process.communicate(timeout=0.01)[0]
        except subprocess.TimeoutExpired as so_far:
            return text.encode() in (so_far.output or b"")

    def signal(self, number: int) -> None:
        """Sends it a signal: `signal.SIGINT` is Ctrl-C."""
        self._process.send_signal(number)

    def wait(self, timeout: float = 60) -> CommandResult:
        """Waits for its end, and returns its `exit_code` and `output`, which is stdout and stderr together.

        After `timeout` seconds it is killed, and NomadError is raised.
        """
        try:
            output, _ = self._process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            self._process.kill()
            output, _ = self._process.communicate()
            raise NomadError(
                redaction.scrub(f"`{self._words}` still ran after {timeout:g} s:\n{output}")
            ) from None
        result = CommandResult(self._process.returncode, redaction.scrub(output))
        if on_end := self._on_end:
            self._on_end = None
            on_end(result)
        return result

    def check(self, timeout: float = 60) -> str:
        """As `wait`, but returns just the output, as a string, and raises NomadError unless it exits with 0.

        Example: `assert node.name in cluster.cli("node", "status").check()`
        """
        result = self.wait(timeout)
        if result.exit_code:
            raise NomadError(f"`{self._words}` exited with {result.exit_code}: {result.output.strip()}")
        return result.output

    def abandon(self) -> None:
        if self.running:
            self._process.kill()
            self._process.communicate()


def drain_arguments(node_id: str, request: DrainRequest) -> list[str]:
    if request.force:
        timing = ["-force"]
    elif request.deadline is None:
        timing = ["-no-deadline"]
    else:
        timing = [f"-deadline={durations.for_nomad(request.deadline)}"]
    flags = (["-ignore-system"] if request.ignore_system else []) + [
        f"-meta={k}={v}" for k, v in request.meta.items()
    ]
    return ["node", "drain", "-enable", "-yes", "-detach", *timing, *flags, node_id]


def cancel_arguments(node_id: str, *, keep_ineligible: bool) -> list[str]:
    return ["node", "drain", "-disable", "-yes", *(["-keep-ineligible"] if keep_ineligible else []), node_id]


def eligibility_arguments(node_id: str, eligible: bool) -> list[str]:
    return ["node", "eligibility", "-enable" if eligible else "-disable", node_id]
