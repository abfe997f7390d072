"""Has Nomad's own parser read a job file. `nomad job run -output` needs no server."""

import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from drainproof.errors import BadInput, NomadError, unknown
from drainproof.nomad.command_line.cli import Command, CommandResult
from drainproof.support import durations

Parser = Callable[[str, str], dict[str, Any]]  # an agent's: it takes a job's text, and its variables as JSON

_UNDECLARED = re.compile(r'A "([^"]+)" variable was (?:passed in the command line|set but was not found)')

# Nomad has no command that lists a file's variables, but it quotes each text that `parseint` refuses.
_LIST_VARIABLES = """
locals { drainproof = [for k, v in var : [parseint("var ${k}=", 10), parseint("var ${k}=${v}", 10)]] }
"""


class _Group(msgspec.Struct):
    Tasks: list[dict[str, Any]] | None = None


class _Job(msgspec.Struct):
    """The parts that we walk through. Nomad checks the rest."""

    ID: Annotated[str, msgspec.Meta(min_length=1)] | int
    TaskGroups: Annotated[list[_Group], msgspec.Meta(min_length=1)]


def checked(path: Path, job: dict[str, Any]) -> dict[str, Any]:
    try:
        msgspec.convert(job, _Job)
    except msgspec.ValidationError as error:
        raise BadInput(f"the job file {path} holds no job with an id and a group: {error}") from None
    return job


def from_json(binary: str, path: Path, job: dict[str, Any]) -> dict[str, Any]:
    """What Nomad keeps of a job in the API's JSON."""
    return _job(path, _run(binary, path, json.dumps({"Job": job}), ["-json"]))


def set_by(binary: str, path: Path, text: str) -> list[str]:
    """The variables of a var file. To a job that declares nothing, Nomad names them all."""
    said = _run(binary, Path("job"), 'job "none" {}', var_files={path: text}).output
    if f"{path}:" in said:
        raise BadInput(f"Nomad cannot read the var file {path}:\n{said.strip().partition(chr(10))[2]}")
    return sorted(_UNDECLARED.findall(said))


def with_options(
    binary: str,
    path: Path,
    text: str,
    variables: Mapping[str, str],
    var_files: Mapping[Path, str],
    undeclared: set[str],
) -> dict[str, Any]:
    """As with `-var` and `-var-file`. Variables that the file lacks are only added to `undeclared`."""
    environment = {name: value for name, value in os.environ.items() if name.startswith("NOMAD_VAR_")}
    # `file()` reads from the current folder, which for most users is the job's own or the repository's.
    folders = [Path.cwd(), path.absolute().parent]
    while True:
        arguments = [f"-var={k}={v}" for k, v in variables.items() if k not in undeclared]
        arguments += ["-hcl2-strict=false"] if undeclared else []
        result = _run(binary, path, text, arguments, var_files, environment=environment, cwd=folders[0])
        if result.exit_code and (named := set(_UNDECLARED.findall(result.output)) - undeclared):
            undeclared |= named
        elif result.exit_code and "no file exists" in result.output and folders[1:]:
            del folders[0]
        else:
            said = [line for line in result.output.split("\n") if not _UNDECLARED.search(line)]
            return _job(path, CommandResult(result.exit_code, "\n".join(said)))


def with_values(binary: str, path: Path, text: str, variables: Mapping[str, object]) -> dict[str, Any]:
    """For scenarios. The variables have Python's types, and a number may be a duration's seconds."""
    others = json.dumps({k: v for k, v in variables.items() if not isinstance(v, int | float)}, default=str)

    def declared() -> dict[str, str]:
        # The first is remembered for every use of the file. The second is for locals that need a value.
        return _defaults(binary, path, text, "{}") or _defaults(binary, path, text, others)

    result = _with_json(binary, path, text, _as_json(variables, declared))
    # In a file with other faults, a variable may be undefined because of those.
    if (
        result.exit_code
        and f"{path.name}:" not in result.output.partition("\n")[2]
        and declared()
        and (undeclared := variables.keys() - declared().keys())
    ):
        raise BadInput(f"{path}: {unknown('variable', min(undeclared), declared())}")
    return _job(path, result)


def by_agent(ask: Parser, text: str, variables: Mapping[str, object]) -> dict[str, Any] | None:
    """As `with_values` for a bundled job, without starting a process. None leaves it to that to say why not.

    An agent ignores a variable that the file lacks, and cannot read the files that a user's job may name.
    """
    declared = dict(re.findall(r'^variable "([\w-]+)" \{(?: default = "([^"]*)")?', text, re.MULTILINE))
    with suppress(NomadError):
        return ask(text, _as_json(variables, lambda: declared)) if variables.keys() <= set(declared) else None
    return None


def _as_json(variables: Mapping[str, object], declared: Callable[[], Mapping[str, str]]) -> str:
    timed = {
        name: durations.for_nomad(value)
        for name, value in variables.items()
        if isinstance(value, int | float) and durations.is_duration(declared().get(name, ""))
    }
    return json.dumps({**variables, **timed}, default=str)


@cache
def _defaults(binary: str, path: Path, text: str, values: str) -> dict[str, str]:
    """The file's variables, each with its default if that is text. Empty if Nomad cannot read the file."""
    complaints = _with_json(binary, path, text + _LIST_VARIABLES, values).output
    return dict(re.findall(r'"var ([\w-]+)=([^"]*)"', complaints))


def _with_json(binary: str, path: Path, text: str, values: str) -> CommandResult:
    """`values` is JSON, in which a text stays plain text."""
    return _run(binary, path, text, var_files={Path("the variables"): values}, cwd=path.parent)


def _run(
    binary: str,
    path: Path,
    text: str,
    arguments: Sequence[str] = (),
    var_files: Mapping[Path, str] = {},
    *,
    environment: Mapping[str, str] = {},
    cwd: Path | None = None,
) -> CommandResult:
    """Has Nomad print a job as JSON. The paths are only for its messages.

    Jobs and variables hold secrets, so they go in files without a name, which not even SIGKILL leaves behind.
    """
    with ExitStack() as stack:

        def nameless(content: str) -> IO[bytes]:
            file = stack.enter_context(tempfile.TemporaryFile())
            # Nomad takes a file for JSON only if nothing but spaces comes before the brace.
            file.write(re.sub(r"\A\s+(?=\{)", "", content).encode())
            file.seek(0)
            return file

        paths = {nameless(content).fileno(): real for real, content in var_files.items()}
        words = ["job", "run", "-output", *arguments, *(f"-var-file=/dev/fd/{fd}" for fd in paths), "-"]
        result = Command(binary, words, environment, cwd, stdin=nameless(text), pass_fds=list(paths)).wait()
    if not result.exit_code:
        return result
    names = {"stdin": path, "from -": f"from {path}", **{f"/dev/fd/{fd}": real for fd, real in paths.items()}}
    said = re.sub(r"(stdin|from -|/dev/fd/\d+)(?=:)", lambda it: str(names.get(it[0], it[0])), result.output)
    return CommandResult(result.exit_code, said)


def _job(path: Path, result: CommandResult) -> dict[str, Any]:
    if result.exit_code:
        raise BadInput(f"Nomad cannot read the job file {path}:\n{result.output.strip()}")
    document, _ = json.JSONDecoder().raw_decode(result.output, result.output.find("{"))
    return checked(path, document["Job"])
