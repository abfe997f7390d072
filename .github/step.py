"""The main step of action.yml: makes a command of its inputs, and ends as that command does."""

import os
import secrets
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from drainproof.commands import Exit
from drainproof.errors import BadInput, unknown
from drainproof.report import markdown
from drainproof.support import places

# The inputs that each command takes, as options of the same names.
OPTIONS = {
    "run": ("nomad", "shard"),
    "gate": ("candidate", "baseline", "shard"),
    "explore": ("nomad", "baseline"),
    "rehearse": ("nomad",),
    "report": (),
}


def main() -> int:
    try:
        command, *arguments = command_line()
        name = line("artifact-name") or f"drainproof-{command}-{secrets.token_hex(4)}"
        folder = places.expand(line("artifacts") or Path(os.environ["RUNNER_TEMP"], name)).absolute()
    except BadInput as error:
        print(f"drainproof: {error}", file=sys.stderr)
        markdown.append(f"## drainproof did not run\n\n{markdown.escape(str(error))}")
        code = int(Exit.USAGE)
    else:
        output("artifacts", folder)  # now, so that a cancelled job still uploads
        output("artifact-name", name)
        code = run([command, f"--artifacts={folder}", *arguments])
        if code:  # for bad input, the command itself writes no summary
            markdown.append(f"`drainproof {command}` exited with {code}.")
    output("exit-code", code)
    return code


def command_line() -> list[str]:
    if (command := line("command").lower()) not in OPTIONS:
        raise BadInput(unknown("command", command, OPTIONS))
    given = {name: line(name) for names in OPTIONS.values() for name in names if line(name)}
    if idle := [name for name in given if name not in OPTIONS[command]]:
        raise BadInput(f"the command {command} does not take the input `{idle[0]}`")
    try:
        words = shlex.split(os.environ["INPUT_ARGUMENTS"].replace("\\\n", ""))
    except ValueError as error:
        raise BadInput(f"the input `arguments` cannot be split into words: {error}") from None
    if any(word.partition("=")[0] == "--artifacts" for word in words):
        raise BadInput("give the input `artifacts` in place of --artifacts, so that the folder is uploaded")
    return [command, *(f"--{name}={value}" for name, value in given.items()), *words]


def line(name: str) -> str:
    text = os.environ[f"INPUT_{name.upper().replace('-', '_')}"].strip()
    if len(text.splitlines()) > 1:
        raise BadInput(f"the input `{name}` must be one line")
    return text


def output(name: str, value: object) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a", encoding="utf-8") as file:
        file.write(f"{name}={value}\n")


def run(arguments: list[str]) -> int:
    """A cancelled job signals only this process, and the command has yet to save and tear down."""
    child = subprocess.Popen([sys.executable, "-P", "-m", "drainproof", *arguments])
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: child.terminate())
    code = child.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
