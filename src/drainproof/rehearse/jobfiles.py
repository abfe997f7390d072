"""Reads the job files that users have: HCL2, JSON, `nomad job inspect` output and rendered packs."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from drainproof.errors import BadInput
from drainproof.nomad import jobspec
from drainproof.nomad.cli import Command
from drainproof.nomad.decode import Json
from drainproof.nomad.survey import in_parallel
from drainproof.support import userfiles

_IN_FOLDERS = (".nomad", ".nomad.hcl", ".nomad.json")
# `nomad-pack render` heads each template with its name.
_PACK_HEADING = re.compile(r"^[\w./-]+/[\w.-]+:[ \t]*$", re.MULTILINE)
_UNDECLARED = re.compile(r'A "([^"]+)" variable was passed in the command line')


class JobFile(NamedTuple):
    path: Path
    job: Json


def read(
    binary: str, paths: Sequence[Path], variables: Sequence[str], var_files: Sequence[Path]
) -> list[JobFile]:
    """A variable has to be declared by one of the files, but not by each."""
    for variable in variables:
        if "=" not in variable:
            raise BadInput(f"--var takes NAME=VALUE, not {variable!r}")
    given = dict(variable.split("=", 1) for variable in variables)
    texts = [(path, text) for top in paths for path in _files_in(top) for text in _jobs_in(path)]
    with tempfile.TemporaryDirectory(prefix="drainproof-job-") as scratch:
        copies = {
            _copy(scratch, path, userfiles.read_text(path, jobspec.MAX_BYTES)): path for path in var_files
        }
        parsed = in_parallel(lambda text: _parse(binary, *text, given, copies, scratch), texts)
    if unused := given.keys() - {name for _, used in parsed for name in used}:
        raise BadInput(f"no job file has the variable {min(unused)!r}")
    seen: dict[object, Path] = {}
    for file, _ in parsed:
        key = file.job.get("Namespace") or "default", file.job["ID"]
        if key in seen:
            raise BadInput(f"{seen[key]} and {file.path} both hold the job {file.job['ID']}")
        seen[key] = file.path
    return [file for file, _ in parsed]


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(file for file in path.rglob("*") if file.name.lower().endswith(_IN_FOLDERS)):
        return found
    raise BadInput(f"the folder {path} has no file that ends in {' or '.join(_IN_FOLDERS)}")


def _jobs_in(path: Path) -> Iterator[str]:
    """Each keeps its line numbers."""
    text = userfiles.read_text(path, jobspec.MAX_BYTES)
    if not _PACK_HEADING.match(text.lstrip()):
        yield text
        return
    headings = list(_PACK_HEADING.finditer(text))
    jobs = [heading for heading in headings if ".nomad" in Path(heading[0]).name]
    if not jobs:
        raise BadInput(f"the rendered pack in {path} has no job")
    for heading in jobs:
        end = next((later.start() for later in headings if later.start() > heading.start()), len(text))
        yield "\n" * text.count("\n", 0, heading.end()) + text[heading.end() : end]


def _copy(scratch: str, path: Path, text: str) -> Path:
    copy = Path(tempfile.mkdtemp(dir=scratch), path.name)
    copy.write_text(text, encoding="utf-8")
    return copy


def _parse(
    binary: str, path: Path, text: str, given: dict[str, str], var_files: dict[Path, Path], scratch: str
) -> tuple[JobFile, list[str]]:
    """Also gives the variables that it took."""
    if text.lstrip().startswith("{"):
        return JobFile(path, jobspec.job_in(path, text)), []
    copy, used = _copy(scratch, path, text), dict(given)
    environment = {name: value for name, value in os.environ.items() if name.startswith("NOMAD_VAR_")}
    # `file()` reads from the current folder, which for most users is the job's own or the repository's.
    folders = [Path.cwd(), path.absolute().parent]
    while True:
        arguments = [f"-var-file={file}" for file in var_files] + [f"-var={k}={v}" for k, v in used.items()]
        arguments += ["-hcl2-strict=false"] * bool(var_files)
        result = Command(
            binary, ["job", "run", "-output", *arguments, str(copy)], environment, folders[0]
        ).wait()
        if not result.exit_code:
            return JobFile(path, jobspec.job_in(path, result.output[result.output.find("{") :])), list(used)
        if undeclared := used.keys() & set(_UNDECLARED.findall(result.output)):
            used = {name: value for name, value in used.items() if name not in undeclared}
        elif "no file exists" in result.output and folders[1:]:
            del folders[0]
        else:
            said = result.output.strip()
            for temporary, real in {copy: path, **var_files}.items():
                said = said.replace(str(temporary), str(real))
            raise BadInput(f"Nomad cannot read the job file {path}:\n{said}")
